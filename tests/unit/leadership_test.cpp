// Which of two coordinators is active.
#include "bbd/coordinator/leadership.hpp"

#include <thread>

#include "common/system/posix.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::coordinator::leading {
namespace {

using fakes::must;

struct Pair {
  bool tries(Leadership& one) const { return must(one.try_to_lead(now, Leadership::kTakeover)); }
  [[nodiscard]] Status record(const Leadership& one, std::string_view text) const {
    return replace_file(shared / "record", bytes_of(text), Durability::kUnsynced, one.scratch());
  }

  fakes::Scratch shared;
  Leadership first{shared / "", "first"};
  Leadership second{shared / "", "second"};
  Instant now{1h};
};

TEST_CASE_METHOD(Pair, "A standby takes over only from a coordinator that has fallen silent") {
  REQUIRE(tries(first));
  for (int beat = 0; beat < 5; ++beat, now += 9s) {
    std::this_thread::sleep_for(15ms);  // A file system's clock is coarse.
    must(first.renew());
    CHECK_FALSE(tries(second));
  }
  CHECK_FALSE(tries(second));
  now += 1s;
  CHECK(tries(second));
}

TEST_CASE_METHOD(Pair, "A coordinator that has been replaced can record nothing") {
  REQUIRE(tries(first));
  must(record(first, "before"));
  REQUIRE_FALSE(tries(second));
  now += Leadership::kTakeover;
  REQUIRE(tries(second));
  CHECK(record(first, "after").code() == ENOENT);
  CHECK(first.renew().code() == ESTALE);
  CHECK(shared.get("record") == "before");
  CHECK(record(second, "after"));
}

TEST_CASE_METHOD(Pair, "A coordinator that restarts on its machine is active again at once") {
  REQUIRE(tries(first));
  Leadership again(shared / "", "first");
  CHECK(tries(again));
  CHECK(first.renew().code() == ESTALE);
}

TEST_CASE_METHOD(Pair, "Of coordinators that take over at once, at most one stays active") {
  for (int round = 0; round < 100; ++round) {
    Result<bool> other = false;
    std::thread rival([&] { other = second.try_to_lead(now, 0s); });
    const Result<bool> own = first.try_to_lead(now, 0s);
    rival.join();
    REQUIRE_FALSE((own && *own && first.renew() && other && *other && second.renew()));
  }
}

}  // namespace
}  // namespace cistern::coordinator::leading
