// Helpers for the C functions of the SCR and VELOC layers. Those APIs give a caller no way to ask
// why a call failed, so errors are printed on standard error.
#pragma once

#include <algorithm>
#include <cstdio>
#include <exception>

#include "common/base/text.hpp"

namespace cistern::ckpt::compat {

inline void report(const char* function, const Error& error) {
  std::fputs(prefixed(fmt::format("ckpt: {}: ", function), error.message).c_str(), stderr);
}

/// Runs `body`, which returns a Status, and returns whether it succeeded. It prints the error
/// unless `quiet` is set, as it is on all ranks but one when they get the same error. `quiet` is
/// read after the body has run.
template <class Body>
bool succeeds(const char* function, const bool& quiet, Body body) noexcept {
  try {
    const Status outcome = body();
    if (!outcome && !quiet) report(function, outcome.error());
    return static_cast<bool>(outcome);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "ckpt: %s: %s\n", function, error.what());
    return false;
  }
}

inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }

/// Copies `text` as a C string into the `room` bytes at `into`. After a failure, they hold an empty
/// string.
inline Status copy_out(const Result<std::string>& text, char* into, size_t room) {
  if (into == nullptr) return fail(EINVAL, "the place for the answer is NULL");
  *into = '\0';
  TRY(text);
  if (text->size() >= room)
    return fail(ENAMETOOLONG, "{} is longer than {} bytes", quote(*text), room - 1);
  *std::ranges::copy(*text, into).out = '\0';
  return kDone;
}

}  // namespace cistern::ckpt::compat
