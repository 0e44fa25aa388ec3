#include "common/base/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace cistern {
namespace {

constexpr std::string_view kBlanks = " \t\r";

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (c == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    // UTF-8 has more controls, from U+0080 to U+009F.
    if (byte >= 0x80 && byte < 0xa0 && safe.ends_with('\xc2')) {
      safe.pop_back();
      safe += fmt::format("\\xc2\\x{:02x}", byte);
    } else if (byte < 0x20 || byte == 0x7f) {
      safe += fmt::format("\\x{:02x}", byte);
    } else {
      safe += c;
    }
  }
  return safe;
}

std::string quote(std::string_view text) { return fmt::format("'{}'", printable(text)); }

std::string prefixed(std::string_view prefix, std::string_view text) {
  std::string lines;
  for (const auto line : split(text, '\n')) lines += fmt::format("{}{}\n", prefix, printable(line));
  return lines;
}

Result<std::string> plain_text(std::string_view saved) {
  if (saved.starts_with(kByteOrderMark)) saved.remove_prefix(kByteOrderMark.size());
  if (saved.ends_with('\x1A')) saved.remove_suffix(1);  // DOS's end of file.
  if (saved.find('\0') != std::string_view::npos)
    return fail(EINVAL, "it is in UTF-16, or is not text; save it as UTF-8");
  std::string text;
  for (size_t at = 0; at < saved.size(); ++at) {
    if (saved.substr(at, 2) != "\r\n") text += saved[at] == '\r' ? '\n' : saved[at];
  }
  return text;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string_view trim(std::string_view text) {
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = text.find(separator); end != std::string_view::npos;
       end = text.find(separator)) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string whole;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) whole += separator;
    whole += piece;
  }
  return whole;
}

std::string suggest(std::string_view word, std::span<const std::string_view> choices) {
  const std::string lower = lowercase(word);
  const auto distance = [&](std::string_view choice) {
    return edit_distance(lower, lowercase(choice));
  };
  const auto nearest = std::ranges::min_element(choices, {}, distance);
  if (nearest != choices.end() && distance(*nearest) <= std::max<size_t>(2, word.size() / 4)) {
    return fmt::format("did you mean {}?", quote(*nearest));
  }
  const std::vector<std::string> all(choices.begin(), choices.end());
  return "use one of: " + join(all, ", ");
}

std::string join_path(std::string_view directory, std::string_view name) {
  return fmt::format("{}{}{}", directory, directory.ends_with('/') ? "" : "/", name);
}

bool is_within(std::string_view path, std::string_view directory) {
  return join_path(path, "").starts_with(join_path(directory, ""));
}

std::string parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos || path == "/") return {};
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string name_of(std::string_view path) { return std::string(path.substr(path.rfind('/') + 1)); }

std::tm local_time(std::time_t seconds) {
  std::tm parts{};
  ::localtime_r(&seconds, &parts);
  return parts;
}

}  // namespace cistern
