// The map from the offsets of one file to the extents that hold its bytes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

/// Extents that no file refers to any more, and that their stores should be told to release.
using Garbage = std::vector<store::Extent>;

/// Returns the part of `mapping` that lies in the file range [begin, end). They must overlap.
Mapping clip(const Mapping& mapping, uint64_t begin, uint64_t end);
/// Lengthens `mapping` by `next`, if that continues it both in the file and in the segment. Returns
/// whether it did.
bool extend(Mapping& mapping, const Mapping& next);
/// Removes `length` bytes from the front of `extents`, and returns them. There must be that many.
std::vector<store::Extent> take_front(std::span<store::Extent>& extents, uint64_t length);

/// A set of mappings that do not overlap. Each Inode has one, and so has a client's cached copy of
/// an inode. All ranges are file offsets, from `begin` up to but not including `end`.
class ExtentMap {
 public:
  /// Inserts a mapping, and adds the extents that it replaces to `garbage`. It is merged with the
  /// mapping before it if it continues that one.
  void put(const Mapping& mapping, Garbage& garbage);
  /// Makes a range a hole, and adds the extents that were there to `garbage`.
  void erase(uint64_t begin, uint64_t end, Garbage& garbage);

  /// Calls `visitor` with each mapping in a range, in order and clipped to the range, until it
  /// returns false.
  void visit(uint64_t begin, uint64_t end,
             const std::function<bool(const Mapping&)>& visitor) const;
  /// Returns the first `limit` mappings in a range, clipped to it.
  [[nodiscard]] Located locate(uint64_t begin, uint64_t end, size_t limit) const;
  /// Returns the parts of `mapping` that fall into holes, and adds its other parts to `rest`.
  [[nodiscard]] std::vector<Mapping> fit_into_holes(const Mapping& mapping, Garbage& rest) const;

  /// The number of mappings.
  [[nodiscard]] size_t size() const;
  [[nodiscard]] uint64_t stored_bytes() const { return many_ ? many_->bytes : only_.extent.length; }

 private:
  /// The form for two or more mappings: the extents by file offset, and their total length.
  struct Many {
    std::map<uint64_t, store::Extent> extents;
    uint64_t bytes = 0;

    /// Finds the first extent that ends after `offset`.
    [[nodiscard]] auto first_reaching(uint64_t offset) const -> decltype(extents)::const_iterator;
    void erase(uint64_t begin, uint64_t end, Garbage& garbage);
  };

  /// Switches to `many_`, if the map does not use it already.
  Many& unpack();
  /// Switches back to `only_`, if at most one mapping is left.
  void pack();

  /// Most files have one extent, which is kept here and costs no allocation.
  Mapping only_;
  std::unique_ptr<Many> many_;
};

}  // namespace cistern::metadata
