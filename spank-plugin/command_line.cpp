// Reads Slurm's own options from the command line, since SPANK shows a plugin only the plugin's.
//
// An argument of the user's program may be mistaken for an option, so each use must be harmless
// when it is wrong.
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/posix.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {

std::vector<std::string> command_line() {
  const auto text = read_file("/proc/self/cmdline", 16 * kMiB);
  if (!text) return {};
  const std::vector<std::string_view> words = split(*text, '\0');
  return {words.begin(), words.end()};
}

std::string value_of_option(std::string_view option) {
  const std::string joined = std::string(option) + (option.starts_with("--") ? "=" : "");
  const std::vector<std::string> words = command_line();
  for (size_t at = 1; at + 1 < words.size(); ++at) {  // The last word is empty.
    if (words[at] == option) return words[at + 1];
    if (words[at].starts_with(joined)) return words[at].substr(joined.size());
  }
  return {};
}

bool is_program(std::string_view name) { return program_invocation_short_name == name; }

}  // namespace cistern::spank
