// The memory that one rank has registered.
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

/// The first is for a rank's own bytes. The others are in the order of ckpt_type_t.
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

/// What a region is, as against where it is.
struct Layout {
  std::string name;
  /// An index into kElementTypes.
  uint32_t type = 0;
  /// Of the global array. Empty for a rank's own bytes.
  Extents shape;
  Box block;

  [[nodiscard]] bool is_array() const { return type != 0; }
  [[nodiscard]] const ElementType& element() const { return kElementTypes.at(type); }
  [[nodiscard]] uint64_t bytes() const { return block.volume() * element().bytes; }
  bool operator==(const Layout&) const = default;
};

/// "float64[512, 512]", or "bytes".
std::string describe(std::string_view type, const Extents& shape);

/// What `rank` saved of a region; an empty block if there was no such rank.
Result<Layout> layout_of(const SavedRegion& saved, uint32_t rank);

struct Region {
  Layout layout;
  std::byte* data = nullptr;
  /// What `data` holds, in the array's coordinates, if that is more than the block.
  std::optional<Box> memory{};
};

class Regions {
 public:
  /// Adds a region, or replaces the one of its name.
  Status protect(Region region);
  /// Records that a name was registered wrongly. Until it is registered again, all() fails: the
  /// address that it had may be stale, and a save without it would be incomplete.
  Error refuse(const std::string& name, const Error& why);
  /// See ckpt_set_layout.
  Status set_layout(const std::string& name, const int64_t* extent, const int64_t* start);
  Status unprotect(const std::string& name);

  /// In order of name.
  [[nodiscard]] Result<std::vector<Region>> all() const;
  [[nodiscard]] uint64_t bytes() const;

 private:
  std::map<std::string, Result<Region>> regions_;
};

}  // namespace cistern::ckpt
