// The regions of one rank: the named pieces of memory that it has registered for saving.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "common/base/bytes.hpp"
#include "common/checkpoint/manifest.hpp"
#include "libckpt/format/box.hpp"

namespace cistern::ckpt {

inline constexpr size_t kMaxDimensions = 16;

struct ElementType {
  std::string_view name;
  size_t bytes;
};

/// The element types, in the order of ckpt_type_t. The first is for a rank's own bytes, which are
/// not part of a global array.
inline constexpr auto kElementTypes = std::to_array<ElementType>({{"bytes", 1},
                                                                  {"int8", 1},
                                                                  {"int16", 2},
                                                                  {"int32", 4},
                                                                  {"int64", 8},
                                                                  {"uint8", 1},
                                                                  {"uint16", 2},
                                                                  {"uint32", 4},
                                                                  {"uint64", 8},
                                                                  {"float32", 4},
                                                                  {"float64", 8},
                                                                  {"float16", 2},
                                                                  {"complex64", 8},
                                                                  {"complex128", 16},
                                                                  {"bool", 1}});

/// A region's name, type and shape: everything but its address.
struct Layout {
  std::string name;
  /// An index into kElementTypes.
  uint32_t type = 0;
  /// The shape of the global array. Empty for a rank's own bytes.
  Extents shape;
  /// This rank's block of the array. For a rank's own bytes, it has one dimension, their length.
  Box block;

  [[nodiscard]] bool is_array() const { return type != 0; }
  [[nodiscard]] const ElementType& element() const { return kElementTypes.at(type); }
  [[nodiscard]] uint64_t bytes() const { return block.volume() * element().bytes; }
  bool operator==(const Layout&) const = default;
};

/// Formats a type and shape for a message, as in "float64[512, 512]" or "bytes".
std::string describe(std::string_view type, const Extents& shape);

/// Returns the layout of what `rank` saved of a region. Its block is empty if there was no such
/// rank.
Result<Layout> layout_of(const SavedRegion& saved, uint32_t rank);

struct Region {
  Layout layout;
  std::byte* data = nullptr;
  /// The box that `data` holds, in the array's coordinates, if that is more than the block, as it
  /// is with ghost cells.
  std::optional<Box> memory{};
};

/// One rank's regions, by name. A Checkpoint owns one.
class Regions {
 public:
  /// Adds a region, or replaces the one that has its name. An invalid region is refused, as below.
  Status protect(Region region);
  /// Records that a name was registered wrongly, and returns the error. Until the name is
  /// registered again or unprotected, all() fails: its old address may be stale, and a save without
  /// it would be incomplete.
  Error refuse(const std::string& name, const Error& why);
  /// Sets or clears a region's `memory`, from the arguments of ckpt_set_layout.
  Status set_layout(const std::string& name, const int64_t* extent, const int64_t* start);
  Status unprotect(const std::string& name);

  /// Returns the regions in order of name. Fails if one was refused, or if there are none.
  [[nodiscard]] Result<std::vector<Region>> all() const;
  [[nodiscard]] uint64_t bytes() const;

 private:
  std::map<std::string, Result<Region>> regions_;
};

}  // namespace cistern::ckpt
