// Where the bytes of one file are.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "bbd/worker/metadata/types.hpp"

namespace cistern::metadata {

/// Extents that no file refers to any more.
using Garbage = std::vector<store::Extent>;

/// The part of a mapping that lies within a range which it reaches.
Mapping clip(const Mapping& mapping, uint64_t begin, uint64_t end);
/// Lengthens `mapping` by `next`, if that continues it both in the file and in the segment.
bool extend(Mapping& mapping, const Mapping& next);
/// Takes `length` bytes off the front of `extents`.
std::vector<store::Extent> take_front(std::span<store::Extent>& extents, uint64_t length);

class ExtentMap {
 public:
  /// Replaces whatever was there, and joins an extent to the one before it if it continues it.
  void put(const Mapping& mapping, Garbage& garbage);
  /// Makes a hole.
  void erase(uint64_t begin, uint64_t end, Garbage& garbage);

  /// Shows `see` the mappings within a range, cut to fit it, until it returns false.
  void visit(uint64_t begin, uint64_t end, const std::function<bool(const Mapping&)>& see) const;
  /// The first `limit` of those.
  [[nodiscard]] Located locate(uint64_t begin, uint64_t end, size_t limit) const;
  /// The parts of `mapping` that fall into holes. The others are added to `rest`.
  [[nodiscard]] std::vector<Mapping> fit_into_holes(const Mapping& mapping, Garbage& rest) const;

  [[nodiscard]] size_t size() const;
  [[nodiscard]] uint64_t stored_bytes() const { return many_ ? many_->bytes : only_.extent.length; }

 private:
  struct Many {
    std::map<uint64_t, store::Extent> extents;
    uint64_t bytes = 0;

    [[nodiscard]] auto first_reaching(uint64_t offset) const -> decltype(extents)::const_iterator;
    void erase(uint64_t begin, uint64_t end, Garbage& garbage);
  };

  Many& unpack();
  void pack();

  /// Most files have one extent, which is kept here and costs no allocation.
  Mapping only_;
  std::unique_ptr<Many> many_;
};

}  // namespace cistern::metadata
