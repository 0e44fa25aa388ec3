// The seam through which code tells the time and waits for it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

namespace cistern {

using Duration = std::chrono::nanoseconds;
using Instant = std::chrono::steady_clock::time_point;
using namespace std::chrono_literals;

enum class TimerId : uint64_t {};

class Clock {
 public:
  virtual ~Clock() = default;

  [[nodiscard]] virtual Instant now() const = 0;
  /// Nanoseconds since 1970. For file times and records; it orders nothing.
  [[nodiscard]] virtual int64_t wall_ns() const = 0;

  /// Runs `action` soon, after the caller has returned.
  virtual void post(std::function<void()> action) = 0;
  /// Never returns TimerId{}.
  virtual TimerId after(Duration delay, std::function<void()> action) = 0;
  /// The action will not run. An id that has fired, or TimerId{}, is ignored.
  virtual void cancel(TimerId timer) = 0;
};

}  // namespace cistern
