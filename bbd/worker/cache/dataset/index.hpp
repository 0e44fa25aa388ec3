// All the names of a tree that no longer changes, in a form that every node can hold.
//
// Items are in breadth-first order, with a directory's entries together and sorted by name. The
// files' bytes, one after another in that order, are the tree's pack.
#pragma once

#include <sys/stat.h>

#include "common/async/clock.hpp"
#include "stage/tree.hpp"

namespace cistern::dataset {

/// A place in the index. The top is 0.
using ItemId = uint32_t;

struct Item {
  /// Of a file or a link's target, in bytes; of a directory, in entries.
  uint64_t size = 0;
  /// Where it is in the pack, or would be.
  uint64_t start = 0;
  int64_t mtime_ns = 0;
  /// See stage::Info::exact_version.
  uint64_t version = 0;
  /// Where its name is in the index's text. A link's target follows that.
  uint32_t name = 0;
  ItemId parent = 0;
  /// A directory's first entry.
  ItemId first = 0;
  uint32_t mode = 0;

  [[nodiscard]] uint64_t end() const { return S_ISREG(mode) ? start + size : start; }
};

struct Index {
  std::vector<Item> items;
  /// Each name and target ends in a NUL.
  std::string text;
  /// Differs if any name, file or link does.
  uint64_t digest = 0;

  [[nodiscard]] uint64_t pack_bytes() const { return items.back().end(); }
  [[nodiscard]] const char* name(ItemId id) const { return &text[items[id].name]; }
  [[nodiscard]] const char* target(ItemId link) const;
  [[nodiscard]] std::optional<ItemId> find(ItemId directory, std::string_view wanted) const;
  /// The file that has a byte of the pack.
  [[nodiscard]] ItemId file_at(uint64_t offset) const;
  [[nodiscard]] Location path(ItemId id, const Location& top) const;
};

/// Looks at every name under `top`. What is no file, directory or link is left out. A relative
/// link that leads out of `top` is followed.
Async<Index> scan(Clock& clock, stage::ReadableTree& tree, const Location& top);

}  // namespace cistern::dataset
