// What a stage_out with when=closed has yet to show at its destination.
#pragma once

#include "common/plan/plan.hpp"
#include "stage/tree.hpp"

namespace cistern::stage {

/// A file or a symbolic link in the buffer, as it was at some moment.
struct Item {
  Location path;
  Info info;
  /// Where a file's bytes are read from, which is its path unless they are a snapshot's.
  Location source{};
  std::string link_target{};
};

/// Something has come to be at a path.
struct Change {
  /// The directive whose source has that path.
  const Staging* directive = nullptr;
  Location path;
  /// Itself or, for a directory that has been renamed, all that is in it, the oldest first.
  std::vector<Item> items{};
  /// Where it was, if it has been renamed.
  Location from{};
  /// When that was. A rename leaves the times of what is in a directory alone.
  int64_t renamed_ns = 0;
};

/// Whether a directive wants a path, or something under it.
bool covers(const Staging& directive, const Location& path, bool is_directory);

struct Survey {
  /// The oldest first, by their last change.
  std::vector<Item> items;
  std::vector<Item> directories;
};

/// All that a directive wants at and under a path that it covers, but for files that are
/// unfinished.
Async<Survey> survey(ReadableTree& buffer, const Staging& directive, const Location& path);

}  // namespace cistern::stage
