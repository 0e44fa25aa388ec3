// Helpers for strings, and for paths held as strings. None of them touches a file system.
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
/// Returns printable(text) in single quotes. Use it for user-supplied text in a message.
std::string quote(std::string_view text);

/// Returns each line of `text` made printable, with `prefix` before it and a newline after it.
std::string prefixed(std::string_view prefix, std::string_view text);

/// Normalises a text file's contents: gives them Unix line ends, and drops a byte order mark and
/// DOS's end-of-file character. EINVAL if they have a NUL byte, as UTF-16 does.
Result<std::string> plain_text(std::string_view saved);

std::string lowercase(std::string_view text);
/// Drops spaces, tabs and carriage returns from both ends.
std::string_view trim(std::string_view text);
/// Returns every piece between separators, including empty ones, so there is always at least one.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);

/// Returns a hint for a mistyped `word`: "did you mean 'X'?" if one of `choices` is close, and
/// otherwise "use one of: ...".
std::string suggest(std::string_view word, std::span<const std::string_view> choices);

std::string join_path(std::string_view directory, std::string_view name);
/// True if `path` is `directory` or lies under it, going by their text alone.
bool is_within(std::string_view path, std::string_view directory);
/// Returns the path without its last component. Empty for "/", and for a path with no slash.
std::string parent_of(std::string_view path);
/// Returns the path's last component.
std::string name_of(std::string_view path);

/// Converts seconds since 1970 to this machine's time zone, for formats such as "{:%F %R}".
std::tm local_time(std::time_t seconds);

}  // namespace cistern
