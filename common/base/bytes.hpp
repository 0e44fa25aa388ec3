// Types for sequences of bytes. Bytes owns its memory. ByteView (read-only) and ByteSpan (writable)
// refer to memory that something else owns.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace cistern {

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;
using ByteSpan = std::span<std::byte>;

inline ByteView bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }

inline std::string_view text_of(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Copies `from` to the start of `to`, which must be long enough. Use it in place of
/// std::ranges::copy, which GCC 12 compiles for bytes to a loop that is ten times slower.
inline void copy_bytes(ByteView from, ByteSpan to) {
  if (!from.empty()) std::memcpy(to.first(from.size()).data(), from.data(), from.size());
}

inline Bytes copy_of(ByteView bytes) { return {bytes.begin(), bytes.end()}; }

}  // namespace cistern
