// Small operations on text and on paths held as text.
#pragma once

#include <ctime>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/result.hpp"

namespace cistern {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Escapes control characters, so that a user's text cannot forge a log line or drive a terminal.
std::string printable(std::string_view text);
/// Printable, and in single quotes.
std::string quote(std::string_view text);

/// Each line of `text`, printable, after `prefix` and before a newline.
std::string prefixed(std::string_view prefix, std::string_view text);

/// A text file's contents with Unix line ends and no marks, or why it cannot be read as UTF-8.
Result<std::string> plain_text(std::string_view saved);

std::string lowercase(std::string_view text);
std::string_view trim(std::string_view text);
/// Every piece between separators, the empty ones too.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);

/// What to write instead of `word`: the nearest choice if one is near, else the list.
std::string suggest(std::string_view word, std::span<const std::string_view> choices);

std::string join_path(std::string_view directory, std::string_view name);
/// Whether a path is a directory or lies under it, going by their text alone.
bool is_within(std::string_view path, std::string_view directory);
/// Empty for a path of one component.
std::string parent_of(std::string_view path);
std::string name_of(std::string_view path);

/// Seconds since 1970 in this machine's time zone, for formats such as "{:%F %R}".
std::tm local_time(std::time_t seconds);

}  // namespace cistern
