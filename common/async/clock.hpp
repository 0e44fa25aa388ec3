// The interface through which code reads the time, sets timers and defers work.
//
// common/runtime/loop.hpp has the real implementation. Tests replace it with a fake.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace cistern {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::steady_clock::time_point;
using namespace std::chrono_literals;

enum class TimerId : uint64_t {};

/// Use it only on the event loop, which is also where the actions run.
class Clock {
 public:
  virtual ~Clock() = default;

  /// The monotonic time, for deadlines and durations.
  [[nodiscard]] virtual Instant now() const = 0;
  /// Nanoseconds since 1970, for file times and records. This clock may jump, so do not order
  /// events by it.
  [[nodiscard]] virtual int64_t wall_ns() const = 0;

  /// Runs `action` as soon as the event loop is free, and never inside this call.
  virtual void post(std::function<void()> action) = 0;
  /// Runs `action` once `delay` has passed. The id is never TimerId{}, which can therefore mean "no
  /// timer".
  virtual TimerId after(Duration delay, std::function<void()> action) = 0;
  /// Stops a timer, so that its action does not run. Does nothing for a timer that has fired, or
  /// for TimerId{}.
  virtual void cancel(TimerId timer) = 0;
};

}  // namespace cistern
