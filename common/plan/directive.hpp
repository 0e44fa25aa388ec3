// The first step of parsing a job's script: finds its directives and cuts them into words.
//
// A *directive* is a line such as "#BB stage_in source=/a destination=$BB_JOB": the prefix #BB (or
// DataWarp's #DW), a *verb*, and key=value *settings*. parser.hpp gives those their meaning.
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
  /// Where the directive was written, for messages: "line 3", or an option such as "--bb-cores".
  std::string written_at;
  std::string verb;  // In lower case.
  std::vector<Setting> settings;
};

/// True if a script has any line that is meant as a directive or an option, even a mistyped one.
bool mentions_directives(std::string_view script);

/// Returns the directives of a script, and those of the options that it carries (see options.hpp).
/// An error's message starts with where the mistake was written.
Result<std::vector<Directive>> read_directives(std::string_view script);
/// Returns the directives of a text that holds nothing else, such as the file of --bb-plan. The #BB
/// prefix is optional there. `name` names the text in messages.
Result<std::vector<Directive>> read_plan(const std::string& name, std::string_view text);

/// Cuts text into words at spaces and tabs. Quotes keep a word together, and a word that starts
/// with '#' begins a comment.
Result<std::vector<std::string>> read_words(std::string_view text);
/// Reads text whose words are all `key=value`.
Result<std::vector<Setting>> read_settings(std::string_view text);

}  // namespace cistern
