// What workers ask of each other's stores.
#pragma once

#include <string_view>
#include <vector>

#include "common/bytes.hpp"
#include "common/ids.hpp"
#include "common/result.hpp"

namespace cistern::store {

/// A run of stored bytes, which never change. It names a segment, not a node.
struct Extent {
  SegmentId segment{};
  uint64_t offset = 0;
  uint64_t length = 0;

  [[nodiscard]] Extent slice(uint64_t skip, uint64_t count) const {
    return {segment, offset + skip, count};
  }
  bool operator==(const Extent&) const = default;
};

/// The node whose store has a segment.
inline NodeId holder_of(SegmentId segment) { return home_of(segment); }

struct Space {
  uint64_t capacity_bytes = 0;
  uint64_t used_bytes = 0;
};

/// Stores as many of the bytes as fit in one extent. ENOSPC if none does.
struct Append {
  static constexpr std::string_view kName = "store.append";
  using Reply = Extent;
  ByteView bytes;
};

/// ESTALE if the extent has been released, and EIO if it fails its checksum.
struct Read {
  static constexpr std::string_view kName = "store.read";
  using Reply = Bytes;
  Extent extent;
};

/// Says that no file refers to these bytes any more. Saying so twice is harmless.
struct Release {
  static constexpr std::string_view kName = "store.release";
  using Reply = Done;
  std::vector<Extent> extents;
};

struct Sync {
  static constexpr std::string_view kName = "store.sync";
  using Reply = Done;
};

struct GetSpace {
  static constexpr std::string_view kName = "store.space";
  using Reply = Space;
};

}  // namespace cistern::store
