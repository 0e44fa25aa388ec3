#include "common/base/units.hpp"

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <optional>

#include "common/base/text.hpp"

namespace cistern {
namespace {

__extension__ using Wide = unsigned __int128;

constexpr std::string_view kPrefixes = "kmgtp";
constexpr size_t kMaxDigits = 20;  // Twenty digits times the largest unit fit in 128 bits.

std::optional<uint64_t> bytes_per(std::string_view unit) {
  if (unit == "b") return 1;
  const size_t power = kPrefixes.find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "ib" || rest == "b")) return {};
  uint64_t bytes = 1;
  for (size_t i = 0; i <= power; ++i) bytes *= rest == "b" ? 1000 : kKiB;
  return bytes;
}

}  // namespace

Result<uint64_t> parse_size(std::string_view text) {
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string unit = lowercase(trim(text.substr(number.size())));
  const auto points = static_cast<size_t>(std::ranges::count(number, '.'));
  if (points > 1 || number.size() == points) {
    return fail(EINVAL, "{} is not a size; write a number and a unit, as in 400GiB", quote(text));
  }
  if (unit.empty()) return fail(EINVAL, "{} has no unit; add one, as in {}GiB", quote(text), text);
  if (unit.starts_with(','))
    return fail(EINVAL, "{} has a comma; write 1.5GB or 1500MB", quote(text));
  const auto scale = bytes_per(unit);
  if (!scale) {
    return fail(EINVAL, "unknown unit in {}; use KiB, MiB, GiB or TiB, or KB, MB, GB or TB",
                quote(text));
  }
  if (number.size() > kMaxDigits) return fail(EINVAL, "{} has too many digits", quote(text));

  Wide digits = 0;
  Wide divisor = 1;
  bool fraction = false;
  for (const char c : number) {
    if (c == '.') {
      fraction = true;
      continue;
    }
    digits = (digits * 10) + static_cast<Wide>(c - '0');
    if (fraction) divisor *= 10;
  }
  const Wide bytes = ((digits * *scale) + divisor - 1) / divisor;
  if (bytes > static_cast<Wide>(std::numeric_limits<int64_t>::max())) {
    return fail(EINVAL, "{} is too large; sizes end below 8192PiB", quote(text));
  }
  return static_cast<uint64_t>(bytes);
}

Result<uint32_t> parse_count(std::string_view text) {
  uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc{} || end != text.end()) {
    return fail(EINVAL, "{} is not a count; write a whole number, as in 2", quote(text));
  }
  return count;
}

Result<double> parse_seconds(std::string_view text) {
  const std::map<std::string, double> units{{"ms", 1e-3}, {"s", 1},    {"sec", 1},  {"m", 60},
                                            {"min", 60},  {"h", 3600}, {"d", 86400}};
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto unit = units.find(lowercase(trim(text.substr(number.size()))));
  double amount = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), amount);
  if (error != std::errc{} || end != number.end() || unit == units.end()) {
    return fail(EINVAL, "{} is not a time; write a number and one of ms, s, min, h and d",
                quote(text));
  }
  return amount * unit->second;
}

std::string format_size(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / kKiB;
  size_t power = 0;
  for (; amount >= kKiB && power + 1 < kPrefixes.size(); ++power) amount /= kKiB;
  return fmt::format("{:.4g} {}iB", amount, std::string_view("KMGTP")[power]);
}

}  // namespace cistern
