// The bytes of a rank's part, an HDF5 file that exists only as its frame and the regions' memory.
#pragma once

#include <optional>
#include <span>

#include "libckpt/format/regions.hpp"

namespace cistern::ckpt {

class PartImage {
 public:
  /// Has HDF5 lay the file out for these regions, unless it has already. True if it had not.
  Result<bool> lay_out(std::span<const Region> regions);
  /// Copies a range of the file. The regions must have the layouts that were last laid out.
  void copy(std::span<const Region> regions, uint64_t offset, ByteSpan into) const;

  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] const std::vector<Layout>& layouts() const { return layouts_; }
  /// Of each region in the file.
  [[nodiscard]] const std::vector<uint64_t>& offsets() const { return offsets_; }

 private:
  /// The file is made of these, in order.
  struct Section {
    uint64_t end = 0;
    uint64_t length = 0;
    /// An index into the regions; without one, the bytes are in the frame.
    std::optional<size_t> region;
    size_t frame_offset = 0;
  };

  Status add_frame(int skeleton, uint64_t end);

  uint64_t size_ = 0;
  std::vector<Layout> layouts_;
  std::vector<uint64_t> offsets_;
  std::vector<Section> sections_;
  /// HDF5's own bytes: whatever lies between the regions.
  Bytes frame_;
};

}  // namespace cistern::ckpt
