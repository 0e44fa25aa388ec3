// What the C functions of both layers share. Their callers have no way to ask why one failed.
#pragma once

#include <algorithm>
#include <cstdio>
#include <exception>

#include "common/base/text.hpp"

namespace cistern::ckpt::compat {

inline void report(const char* function, const Error& error) {
  std::fputs(prefixed(fmt::format("ckpt: {}: ", function), error.message).c_str(), stderr);
}

/// Whether `body`, which returns a Status, succeeded. `quiet` is for all ranks but one, where they
/// get the same error; it is read when the body has run.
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

/// Into `room` bytes, which hold an empty string after a failure.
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
