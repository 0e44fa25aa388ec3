// Parses and formats sizes, counts and durations as users write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "common/base/result.hpp"

namespace cistern {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

/// Reads "400GiB" or "1.5TB" exactly, rounding up to a whole byte. K, M, G, T, P and KiB... are
/// powers of 1024, KB... of 1000. A number with no unit is refused as ambiguous.
Result<uint64_t> parse_size(std::string_view text);

/// Reads a whole decimal number, with nothing before or after it.
Result<uint32_t> parse_count(std::string_view text);

/// Reads "90s", "10min" or "1.5h". A number with no unit is refused as ambiguous.
Result<double> parse_seconds(std::string_view text);

/// Formats a size in powers of 1024, as in "1.5 GiB".
std::string format_size(uint64_t bytes);

/// Divides, rounding up.
constexpr uint64_t divide_up(uint64_t amount, uint64_t divisor) {
  return (amount / divisor) + (amount % divisor != 0 ? 1 : 0);
}

}  // namespace cistern
