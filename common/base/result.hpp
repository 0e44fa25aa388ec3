// How functions report failure. A function that can fail returns a Result<T>, or a Status if it has
// no value to return. The TRY macros at the end pass an error on to the caller.
#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace cistern {

/// An errno for programs, and a message for people.
struct Error {
  int code = EIO;
  std::string message;

  /// Returns this error with "`context`: " before its message. `context` says what was attempted.
  [[nodiscard]] Error within(std::string_view context) const;
};

/// Makes an error whose message is the errno's standard text.
Error fail(int code);

/// Makes an error with a formatted message.
template <class... Args>
Error fail(int code, fmt::format_string<const Args&...> format, const Args&... args) {
  return {code, fmt::format(format, args...)};
}

/// Makes an error from the current `errno`. Its standard text follows the formatted message.
template <class... Args>
Error fail_errno(fmt::format_string<const Args&...> format, const Args&... args) {
  const Error cause = fail(errno);
  return cause.within(fmt::format(format, args...));
}

/// The value of a successful operation that has nothing to return.
struct Done {};
inline constexpr Done kDone;

/// Holds either a value or an Error, and converts to true if it is a value. Check that before using
/// `*`, `->` or error().
template <class T>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }

  [[nodiscard]] const Error& error() const { return std::get<1>(state_); }
  /// Returns the errno, or 0 on success.
  [[nodiscard]] int code() const { return *this ? 0 : error().code; }

 private:
  std::variant<T, Error> state_;
};

using Status = Result<Done>;

/// Drops a result's value and keeps its error.
template <class T>
Status status_of(const Result<T>& result) {
  return result ? Status(kDone) : Status(result.error());
}

/// Aborts the process with the message `rule` unless `holds` is true. It is for bugs, and is active
/// in every build, since going on could corrupt data.
void invariant(bool holds, const char* rule);

}  // namespace cistern

// TRY(expression) passes an error on to the caller. TRY_LET(name, expression) also names the value.
// The CO_ forms do the same in a coroutine.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a keyword and a new name.
#define CISTERN_TRY(leave, ...)                                            \
  do {                                                                     \
    if (const auto& tried_ = (__VA_ARGS__); !tried_) leave tried_.error(); \
  } while (false)
#define CISTERN_TRY_LET(leave, name, ...)        \
  auto name##_tried = (__VA_ARGS__);             \
  if (!name##_tried) leave name##_tried.error(); \
  auto& name = *name##_tried
// NOLINTEND(bugprone-macro-parentheses)
#define TRY(...) CISTERN_TRY(return, __VA_ARGS__)
#define CO_TRY(...) CISTERN_TRY(co_return, __VA_ARGS__)
#define TRY_LET(name, ...) CISTERN_TRY_LET(return, name, __VA_ARGS__)
#define CO_TRY_LET(name, ...) CISTERN_TRY_LET(co_return, name, __VA_ARGS__)
