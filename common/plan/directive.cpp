#include "common/plan/directive.hpp"

#include <algorithm>
#include <optional>

#include "common/text.hpp"

namespace cistern {
namespace {

constexpr size_t kMaxDirectives = 10'000;
constexpr size_t kMaxDirectiveBytes = 16 * kKiB;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_blank(char c) { return c == ' ' || c == '\t'; }

std::vector<std::string_view> lines_of(std::string_view script) {
  if (script.starts_with(kByteOrderMark)) script.remove_prefix(kByteOrderMark.size());
  std::vector<std::string_view> lines = split(script, '\n');
  std::ranges::transform(lines, lines.begin(), trim);
  return lines;
}

/// What follows the prefix, if the line is a directive.
std::optional<std::string_view> body_of(std::string_view line) {
  if (!line.starts_with("#BB") && !line.starts_with("#DW")) return {};
  line.remove_prefix(3);
  if (!line.empty() && !is_blank(line.front())) return {};
  return trim(line);
}

Result<std::vector<Setting>> to_settings(std::span<const std::string> words) {
  std::vector<Setting> settings;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || equals == 0) {
      return fail(
          EINVAL,
          "{} is not key=value; put no spaces around '=', and quote a value that has spaces",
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

/// Reads the directive that starts at `lines[index]`, and leaves `index` on its last line.
Result<Directive> read_directive(std::span<const std::string_view> lines, size_t& index) {
  const auto line = static_cast<uint32_t>(index + 1);
  std::string text(body_of(lines[index]).value_or(""));
  while (text.ends_with('\\') && text.size() <= kMaxDirectiveBytes) {
    const auto next = ++index < lines.size() ? body_of(lines[index]) : std::nullopt;
    if (!next) return fail(EINVAL, "it ends in '\\', so start the next line with #BB too");
    text.back() = ' ';
    text += *next;
  }
  if (text.size() > kMaxDirectiveBytes) {
    return fail(EINVAL, "it is longer than {}; shorten it", format_size(kMaxDirectiveBytes));
  }
  TRY_LET(words, read_words(text));
  if (words.empty()) return fail(EINVAL, "it has no verb; add one, as in 'buffer', or remove it");
  TRY_LET(settings, to_settings(std::span(words).subspan(1)));
  return Directive{line, lowercase(words.front()), std::move(settings)};
}

}  // namespace

bool mentions_directives(std::string_view script) {
  return std::ranges::any_of(lines_of(script), [](auto line) { return body_of(line).has_value(); });
}

Result<std::vector<Directive>> read_directives(std::string_view script) {
  if (script.find("\r#BB") != std::string::npos || script.find("\r#DW") != std::string::npos) {
    return fail(EINVAL,
                "line 1: its lines end in a bare carriage return; save it with Unix line ends");
  }
  const std::vector<std::string_view> lines = lines_of(script);
  std::vector<Directive> directives;
  size_t first_command = 0;
  for (size_t index = 0; index < lines.size(); ++index) {
    const size_t line = index + 1;
    if (!body_of(lines[index])) {
      const bool command = !lines[index].empty() && !lines[index].starts_with('#');
      if (command && first_command == 0) first_command = line;
      continue;
    }
    if (first_command != 0) {
      return fail(EINVAL,
                  "line {}: a directive below the first command; move it above line {}, or write "
                  "##BB to make it a comment",
                  line, first_command);
    }
    if (directives.size() == kMaxDirectives) {
      return fail(EINVAL, "line {}: more than {} directives; stage whole directories instead", line,
                  kMaxDirectives);
    }
    auto directive = read_directive(lines, index);
    if (!directive) return directive.error().within(fmt::format("line {}", line));
    directives.push_back(std::move(*directive));
  }
  return directives;
}

Result<std::vector<std::string>> read_words(std::string_view text) {
  std::vector<std::string> words;
  for (text = trim(text); !text.empty() && text.front() != '#'; text = trim(text)) {
    std::string& word = words.emplace_back();
    while (!text.empty() && !is_blank(text.front())) {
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
