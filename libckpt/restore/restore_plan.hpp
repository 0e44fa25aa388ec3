// Works out which ranges of which parts fill one rank's regions, and then reads them. Planning is a
// step of its own so that a mismatch is found before any memory changes.
#pragma once

#include <map>
#include <span>

#include "common/checkpoint/manifest.hpp"
#include "libckpt/format/regions.hpp"
#include "libckpt/restore/part_reader.hpp"

namespace cistern::ckpt {

/// The Restorer makes one for each version that it tries. The regions and the manifest must outlive
/// the plan.
class RestorePlan {
 public:
  /// Plans the restore of `rank`, which is one of `rank_count`. Fails with EINVAL if the regions do
  /// not match what was saved.
  static Result<RestorePlan> make(const Manifest& manifest, std::span<const Region> regions,
                                  uint32_t rank, uint32_t rank_count);

  /// Reads the version in `directory` into the regions. EIO or ENOENT if one of its files is
  /// damaged or missing, and the regions may then be partly overwritten. If `open_segment` is
  /// given, bytes on this node are read through it, straight from the device.
  [[nodiscard]] Status carry_out(const std::string& directory,
                                 const SegmentOpener& open_segment = {}) const;

 private:
  /// One box of elements, to be read from a saved block into a region.
  struct Copy {
    const SavedBlock* from;
    const Region* to;
    Box box;
  };

  explicit RestorePlan(const Manifest& manifest) : manifest_(&manifest) {}
  Status add_own_bytes(const SavedRegion& saved, const Region& region, uint32_t rank,
                       uint32_t rank_count);
  Status add_array(const SavedRegion& saved, const Region& region);

  const Manifest* manifest_;
  /// The copies, grouped by the rank whose part they read, so that one part is open at a time.
  std::map<uint32_t, std::vector<Copy>> copies_;
};

}  // namespace cistern::ckpt
