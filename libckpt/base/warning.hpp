// Prints the library's warnings on standard error.
#pragma once

#include <cstdio>

#include "common/base/text.hpp"

namespace cistern::ckpt {

inline void warn(std::string_view text) {
  std::fputs(prefixed("ckpt: warning: ", text).c_str(), stderr);
}

}  // namespace cistern::ckpt
