// Describes the changes in the buffer that a stage_out with when=closed has yet to make at its
// destination, and finds the files that such a directive covers. replay.hpp applies the changes.
#pragma once

#include "common/plan/plan.hpp"
#include "stage/tree.hpp"

namespace cistern::stage {

/// A file, a symbolic link or a directory in the buffer, as it was at one instant.
struct Item {
  Location path;
  Info info;
  /// Where a file's bytes are read from: its path, or that of a snapshot of it.
  Location source{};
  std::string link_target{};
};

/// Says that a file, link or directory has appeared at `path`, by a close, a link or a rename.
struct Change {
  /// The directive whose source includes `path`.
  const Staging* directive = nullptr;
  Location path;
  /// The file or link itself or, for a renamed directory, all that is in it, the oldest first.
  std::vector<Item> items{};
  /// The old path, after a rename. Otherwise empty.
  Location from{};
  /// When the rename happened. The times of what is in a renamed directory do not show that.
  int64_t renamed_ns = 0;
};

/// True if a directive has when=closed, and selects `path` or may select something under it.
bool covers(const Staging& directive, const Location& path, bool is_directory);

struct FoundItems {
  /// The files and links, in the order of their last changes, the oldest first.
  std::vector<Item> items;
  std::vector<Item> directories;
};

/// Walks the buffer at and under `path`, and returns all that the directive covers. Unfinished
/// files are left out.
Async<FoundItems> find_items(ReadableTree& buffer, const Staging& directive, const Location& path);

}  // namespace cistern::stage
