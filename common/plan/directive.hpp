// Finds the #BB and #DW lines of a script and cuts them into words. It knows no verb or key.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace cistern {

/// The largest script that is read. Slurm's own default limit is 4 MiB.
inline constexpr size_t kMaxScriptBytes = 64 * kMiB;

struct Setting {
  std::string key;  // In lower case.
  std::string value;
};

struct Directive {
  /// Where it was written, for messages: "line 3", or an option.
  std::string place;
  std::string verb;  // In lower case.
  std::vector<Setting> settings;
};

/// Whether a script has any line that is meant as a directive, right or wrong.
bool mentions_directives(std::string_view script);

/// Those of a script, and of the options that it carries. Errors start with their place.
Result<std::vector<Directive>> read_directives(std::string_view script);
/// Those of a text that has nothing else, and where the prefix may be left out.
Result<std::vector<Directive>> read_plan(const std::string& name, std::string_view text);

/// Cuts text at blanks, minding quotes and a trailing comment.
Result<std::vector<std::string>> read_words(std::string_view text);
/// Reads words that are all `key=value`.
Result<std::vector<Setting>> read_settings(std::string_view text);

}  // namespace cistern
