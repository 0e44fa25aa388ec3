#define CATCH_CONFIG_RUNNER
#include <mpi.h>

#include <iostream>
#include "tests/catch.hpp"

namespace {

/// A rank that a REQUIRE or an exception has taken out of a test would leave the others waiting.
struct EndAllRanksOnFailure : Catch::TestEventListenerBase {
  using Base = Catch::TestEventListenerBase;
  using Base::Base;

  void testCaseEnded(const Catch::TestCaseStats& test) override {
    if (test.totals.assertions.allOk()) return;
    std::cout.flush();
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
};

CATCH_REGISTER_LISTENER(EndAllRanksOnFailure)

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an abort ends all ranks, and fails the test.
int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int failures = Catch::Session().run(argc, argv);
  MPI_Finalize();
  return failures;
}
