// The clock of a program that has no loop.
#pragma once

#include "common/async/clock.hpp"
#include "common/base/result.hpp"

namespace cistern {

/// It tells the time. Where every wait blocks the thread (see InlinePool), a task has ended before
/// the next starts, so none ever waits on this.
class BlockingClock final : public Clock {
 public:
  [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }
  [[nodiscard]] int64_t wall_ns() const override {
    return Duration(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  void post(std::function<void()> /*action*/) override { refuse(); }
  TimerId after(Duration /*delay*/, std::function<void()> /*action*/) override {
    refuse();
    return {};
  }
  void cancel(TimerId /*timer*/) override {}

 private:
  static void refuse() { invariant(false, "a blocking task waits for no other"); }
};

}  // namespace cistern
