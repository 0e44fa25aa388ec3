#include "common/base/result.hpp"

#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace cistern {

Error Error::within(std::string_view context) const {
  return {code, fmt::format("{}: {}", context, message)};
}

Error fail(int code) { return {code, std::generic_category().message(code)}; }

void invariant(bool holds, const char* rule) {
  if (holds) return;
  fmt::print(stderr, "cistern: internal error, please report it: {}\n", rule);
  std::abort();
}

}  // namespace cistern
