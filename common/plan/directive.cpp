#include "common/plan/directive.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "common/base/text.hpp"
#include "common/plan/options.hpp"

namespace cistern {
namespace {

constexpr size_t kMaxDirectives = 10'000;
constexpr size_t kMaxLineBytes = 16 * kKiB;
constexpr std::string_view kNoBreakSpace = "\u00A0";

bool is_blank(char c) { return c == ' ' || c == '\t'; }

std::vector<std::string_view> lines_of(std::string_view script) {
  std::vector<std::string_view> lines = split(script, '\n');
  for (std::string_view& line : lines) {
    // sbatch puts the file of --bbf below the script's first line, with its byte order mark.
    line = trim(line.substr(line.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  }
  return lines;
}

/// Returns what follows the prefix, if the line is a directive.
std::optional<std::string_view> body_of(std::string_view line) {
  if (!line.starts_with("#BB") && !line.starts_with("#DW")) return {};
  line.remove_prefix(3);
  if (!line.empty() && !is_blank(line.front()) && !line.starts_with(kNoBreakSpace)) return {};
  return trim(line);
}

/// True for lines such as "#bb buffer capacity=1G" and "#BB: buffer capacity=1G".
bool has_mistyped_prefix(std::string_view line) {
  const std::string start = lowercase(line.substr(0, 24));
  if (body_of(line) || !(start.starts_with("#bb") || start.starts_with("#dw"))) return false;
  const std::string_view rest = trim(std::string_view(start).substr(
      start.starts_with("#bb:") || start.starts_with("#dw:") ? 4 : 3));
  return line.find('=') != std::string_view::npos &&
         std::ranges::any_of(std::array{"buffer ", "jobdw ", "stage_", "checkpoint ", "dataset ",
                                        "persistentdw", "create_pers", "destroy_pers"},
                             [&](const char* verb) { return rest.starts_with(verb); });
}

Result<std::vector<Setting>> to_settings(std::span<const std::string> words) {
  std::vector<Setting> settings;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || equals == 0) {
      return fail(EINVAL,
                  "{} is not key=value; put no spaces around '=' or before a unit, and quote a "
                  "value that has spaces",
                  quote(word));
    }
    Setting setting{lowercase(word.substr(0, equals)), word.substr(equals + 1)};
    if (setting.value.empty()) {
      return fail(EINVAL, "{} has no value; write one straight after the '='", quote(word));
    }
    settings.push_back(std::move(setting));
  }
  return settings;
}

/// Like body_of(), for the text of read_plan(), in which a line with no prefix is a directive too.
std::optional<std::string_view> body_in_plan(std::string_view line) {
  if (line.empty() || line.starts_with('#')) return body_of(line);
  return line;
}

using BodyFinder = std::optional<std::string_view> (*)(std::string_view);

/// Reads the directive that starts at `lines[index]`, and leaves `index` on its last line.
Result<Directive> read_directive(std::span<const std::string_view> lines, size_t& index,
                                 BodyFinder find_body) {
  std::string text(find_body(lines[index]).value_or(""));
  while (text.ends_with('\\') && text.size() <= kMaxLineBytes) {
    const auto next = ++index < lines.size() ? find_body(lines[index]) : std::nullopt;
    if (!next) return fail(EINVAL, "it ends in '\\', so start the next line with #BB too");
    text.back() = ' ';
    text += *next;
  }
  TRY_LET(words, read_words(text));
  if (words.empty()) return fail(EINVAL, "it has no verb; add one, as in 'buffer', or remove it");
  // As in DataWarp's --bb="capacity=1T access=striped".
  if (find_body == body_in_plan && words.front().find('=') != std::string::npos)
    words.insert(words.begin(), "buffer");
  if (lowercase(words.front()) == "swap") words.resize(1);  // DataWarp's size there has no key.
  TRY_LET(settings, to_settings(std::span(words).subspan(1)));
  return Directive{"", lowercase(words.front()), std::move(settings)};
}

Result<std::vector<Directive>> read_lines(std::span<const std::string_view> lines,
                                          std::string_view name, BodyFinder find_body) {
  std::vector<Directive> directives;
  size_t first_command = 0;
  for (size_t index = 0; index < lines.size(); ++index) {
    const bool mistyped = has_mistyped_prefix(lines[index]);
    if (!find_body(lines[index]) && !mistyped) {
      const bool command = !lines[index].empty() && !lines[index].starts_with('#');
      if (command && first_command == 0) first_command = index + 1;
      continue;
    }
    const std::string written_at =
        fmt::format("{}{}line {}", name, name.empty() ? "" : ", ", index + 1);
    if (mistyped) {
      return fail(EINVAL, "{}: start a directive with '#BB ', or a comment with '##'", written_at);
    }
    if (first_command != 0) {
      return fail(EINVAL,
                  "{}: a directive below the first command; move it above line {}, or write "
                  "##BB to make it a comment",
                  written_at, first_command);
    }
    if (directives.size() == kMaxDirectives) {
      return fail(EINVAL, "{}: more than {} directives; stage whole directories instead",
                  written_at, kMaxDirectives);
    }
    auto directive = read_directive(lines, index, find_body);
    if (!directive) return directive.error().within(written_at);
    directives.emplace_back(std::move(*directive)).written_at = written_at;
  }
  return directives;
}

bool is_carried(std::string_view line) { return line.starts_with(kCarriedPrefix); }

/// Refuses the characters that word processors and web pages put for spaces and quotes, if `rest`
/// starts with one. `word` is the part of the word before it.
Status check_typography(std::string_view word, std::string_view rest) {
  if (rest.starts_with(kNoBreakSpace) || rest.starts_with("\u200B")) {
    return fail(EINVAL, "a no-break or zero-width space; type a plain one, or quote the value");
  }
  const bool curly = rest.starts_with("\u201C") || rest.starts_with("\u2018");
  if (!curly || !(word.empty() || word.ends_with('='))) return kDone;
  return fail(EINVAL, "a curly quote; type a straight one");
}

}  // namespace

bool mentions_directives(std::string_view script) {
  const auto is_option = [](auto line) {
    return is_carried(line) && !line.starts_with(kSlurmDirective);
  };
  return std::ranges::any_of(
             lines_of(script),
             [](auto line) { return body_of(line) || has_mistyped_prefix(line); }) ||
         std::ranges::any_of(split(script, '\n'), is_option);
}

Result<std::vector<Directive>> read_directives(std::string_view script) {
  if (script.find("\r#BB") != std::string::npos || script.find("\r#DW") != std::string::npos) {
    return fail(EINVAL,
                "line 1: its lines end in a bare carriage return; save it with Unix line ends");
  }
  std::vector<std::string_view> lines = lines_of(script);
  std::vector<std::string_view> carried;
  std::ranges::copy_if(split(script, '\n'), std::back_inserter(carried), is_carried);
  std::erase_if(lines, is_carried);
  TRY_LET(directives, read_lines(lines, "", body_of));
  TRY(add_options(carried, directives));
  return std::move(directives);
}

Result<std::vector<Directive>> read_plan(const std::string& name, std::string_view text) {
  TRY_LET(directives, read_lines(lines_of(text), name, body_in_plan));
  if (directives.empty()) return fail(EINVAL, "{}: it has no directive; add one", name);
  return std::move(directives);
}

Result<std::vector<std::string>> read_words(std::string_view text) {
  if (text.size() > kMaxLineBytes) {
    return fail(EINVAL, "it is longer than {}; shorten it", format_size(kMaxLineBytes));
  }
  std::vector<std::string> words;
  for (text = trim(text); !text.empty() && text.front() != '#'; text = trim(text)) {
    std::string& word = words.emplace_back();
    while (!text.empty() && !is_blank(text.front())) {
      TRY(check_typography(word, text));
      const char c = text.front();
      text.remove_prefix(1);
      if (c != '"' && c != '\'') {
        word += c;
        continue;
      }
      const size_t end = text.find(c);
      if (end == std::string_view::npos) {
        return fail(EINVAL, "a quote is never closed; add the closing {}", c);
      }
      word += text.substr(0, end);
      text.remove_prefix(end + 1);
    }
    if (word.find('\0') != std::string::npos) return fail(EINVAL, "a NUL byte; remove it");
  }
  return words;
}

Result<std::vector<Setting>> read_settings(std::string_view text) {
  TRY_LET(words, read_words(text));
  return to_settings(words);
}

}  // namespace cistern
