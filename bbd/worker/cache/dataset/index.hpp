// The index of a read-only volume: all of its names and attributes, compact enough for every node
// to hold in memory.
//
// Items are in breadth-first order, with a directory's entries together and sorted by name. The
// *pack* is the contents of all the files, laid end to end in that order. Reads address a volume's
// bytes by their offset in the pack.
#pragma once

#include <sys/stat.h>

#include "common/async/clock.hpp"
#include "stage/tree.hpp"

namespace cistern::dataset {

/// A position in Index::items. The top directory is 0.
using ItemId = uint32_t;

/// A file, a directory or a symbolic link.
struct Item {
  /// The length in bytes of a file or of a link's target, or the number of a directory's entries.
  uint64_t size = 0;
  /// The offset of a file in the pack. Other items take no space there, and have the offset at
  /// which the previous item ends.
  uint64_t start = 0;
  int64_t mtime_ns = 0;
  /// A file's stage::Info::exact_version(), by which a read detects that the source has changed.
  uint64_t version = 0;
  /// The offset of the item's name in Index::text. A link's target follows its name.
  uint32_t name = 0;
  ItemId parent = 0;
  /// A directory's first entry.
  ItemId first = 0;
  uint32_t mode = 0;

  /// The offset in the pack at which the item ends.
  [[nodiscard]] uint64_t end() const { return S_ISREG(mode) ? start + size : start; }
};

struct Index {
  std::vector<Item> items;
  /// The names and the links' targets, each ending in a NUL.
  std::string text;
  /// Identifies this version of the tree. It differs if any name, file or link does.
  uint64_t digest = 0;

  [[nodiscard]] uint64_t pack_bytes() const { return items.back().end(); }
  [[nodiscard]] const char* name(ItemId id) const { return &text[items[id].name]; }
  [[nodiscard]] const char* target(ItemId link) const;
  /// Looks a name up in a directory. Returns nothing if it is absent, or `directory` is not one.
  [[nodiscard]] std::optional<ItemId> find(ItemId directory, std::string_view wanted) const;
  /// Returns the file that has the byte at `offset` in the pack.
  [[nodiscard]] ItemId file_at(uint64_t offset) const;
  /// Returns the item's path, given the path of the top directory.
  [[nodiscard]] Location path(ItemId id, const Location& top) const;
};

/// Walks the directory `top` and returns its index. Anything but files, directories and links is
/// left out. A relative link that leads out of `top` is followed. ENOTDIR if `top` is not a
/// directory, and EOVERFLOW if its names take over 4 GiB.
Async<Index> scan(Clock& clock, stage::ReadableTree& tree, const Location& top);

}  // namespace cistern::dataset
