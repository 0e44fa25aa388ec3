// Produces the bytes of a rank's part, an HDF5 file, without writing that file anywhere.
//
// The file consists of the regions' bytes, which stay in the application's memory, and the frame:
// HDF5's own bytes around them, which are kept here.
#pragma once

#include <optional>
#include <span>

#include "libckpt/format/regions.hpp"

namespace cistern::ckpt {

/// A Saver owns one, and reuses it for as long as the regions' layouts stay the same.
class PartImage {
 public:
  /// Has HDF5 lay the file out for these regions. Returns false, and does nothing, if their layouts
  /// are the same as last time.
  Result<bool> lay_out(std::span<const Region> regions);
  /// Copies the file's bytes from `offset` into `into`. The regions must have the layouts that were
  /// last passed to lay_out().
  void copy(std::span<const Region> regions, uint64_t offset, ByteSpan into) const;

  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] const std::vector<Layout>& layouts() const { return layouts_; }
  /// Where each region's bytes start in the file.
  [[nodiscard]] const std::vector<uint64_t>& offsets() const { return offsets_; }

 private:
  /// A range of the file that comes from one region, or from the frame.
  struct Section {
    uint64_t end = 0;
    uint64_t length = 0;
    /// An index into the regions; without one, the bytes are in the frame.
    std::optional<size_t> region;
    size_t frame_offset = 0;
  };

  /// Extends the image up to the offset `end`, with bytes read from the skeleton file.
  Status add_frame(int skeleton, uint64_t end);

  uint64_t size_ = 0;
  std::vector<Layout> layouts_;
  std::vector<uint64_t> offsets_;
  std::vector<Section> sections_;
  /// HDF5's own bytes: whatever lies between the regions.
  Bytes frame_;
};

}  // namespace cistern::ckpt
