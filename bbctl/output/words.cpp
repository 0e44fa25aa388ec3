#include "bbctl/output/words.hpp"

#include <fmt/chrono.h>

#include "common/base/text.hpp"
#include "common/system/account.hpp"

namespace cistern::bbctl {

std::string user_of(uint32_t uid) {
  const auto account = find_account(uid);
  return account ? account->name : std::to_string(uid);
}

std::string format_time(int64_t seconds) { return fmt::format("{:%F %R}", local_time(seconds)); }

std::string_view state_of(Phase phase, const std::string& failure) {
  if (phase != Phase::kReleased) return to_string(phase);
  return failure.empty() ? "drained" : "failed";
}

void print_note(std::string_view text) {
  fmt::print(stderr, "{}", prefixed("cistern: note: ", text));
}

void print_warning(std::string_view text) {
  fmt::print(stderr, "{}", prefixed("cistern: warning: ", text));
}

}  // namespace cistern::bbctl
