// Where the bytes of one file are.
#pragma once

#include <map>
#include <vector>

#include "bbd/meta/protocol.hpp"

namespace cistern::meta {

/// Extents that no file refers to any more.
using Garbage = std::vector<store::Extent>;

class ExtentMap {
 public:
  /// Replaces whatever was there, and joins an extent to the one before it if it continues it.
  void put(const Mapping& mapping, Garbage& garbage);
  /// Makes a hole.
  void erase(uint64_t begin, uint64_t end, Garbage& garbage);

  /// The first `limit` mappings within a range, cut to fit it.
  [[nodiscard]] Located locate(uint64_t begin, uint64_t end, size_t limit) const;
  [[nodiscard]] uint64_t stored_bytes() const { return stored_bytes_; }

 private:
  using Extents = std::map<uint64_t, store::Extent>;

  [[nodiscard]] Extents::const_iterator first_reaching(uint64_t offset) const;

  Extents extents_;
  uint64_t stored_bytes_ = 0;
};

}  // namespace cistern::meta
