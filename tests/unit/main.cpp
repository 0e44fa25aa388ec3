#define CATCH_CONFIG_RUNNER
#include "tests/catch.hpp"

// NOLINTNEXTLINE(bugprone-exception-escape): an abort fails the test.
int main(int argc, char** argv) { return Catch::Session().run(argc, argv); }
