// Types for sequences of bytes. Bytes owns its memory. ByteView (read-only) and ByteSpan (writable)
// refer to memory that something else owns.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace cistern {

using Bytes = std::vector<std::byte>;
using ByteView = std::span<const std::byte>;
using ByteSpan = std::span<std::byte>;

/// A view that may share the ownership of its bytes. With an `owner`, the bytes stay in place and
/// unchanged for as long as a copy of the view exists, so a device can write them after the call
/// that gave them has returned. Any thread may destroy that copy. Without one it is a plain view.
struct SharedBytes : ByteView {
  std::shared_ptr<const void> owner;

  SharedBytes() = default;
  template <std::convertible_to<ByteView> View>
  SharedBytes(const View& bytes, std::shared_ptr<const void> bytes_owner = {})
      : ByteView(bytes), owner(std::move(bytes_owner)) {}

  [[nodiscard]] SharedBytes slice(size_t skip, size_t count = std::dynamic_extent) const {
    return {subspan(skip, count), owner};
  }
};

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
