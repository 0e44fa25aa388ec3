// Removes from a cached directory on backing storage what the job has removed from the cache, or
// renamed. Only the shards' former sources are candidates, and a file that somebody else has
// changed stays.
#pragma once

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "stage/copy/problems.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::lazy {

/// Gives a directory's owner write permission, as the job has had in the cache. Does nothing if
/// there is no such directory.
Async<> make_writable(stage::FileSystem& tree, const Location& directory);

/// Each write-back pass makes one.
class Removals {
 public:
  Removals(const stage::Context& staging, fabric::Rpc& rpc, const Location& top)
      : staging_(staging), rpc_(rpc), top_(top) {}

  /// Finds the former sources whose paths the cache no longer has, or has as another kind of file.
  /// It also has the shards forget those that have been replaced by a write-back.
  Async<> gather();
  /// Removes what gather() found: everything if `all`, and otherwise only what is in the way of
  /// something else. Errors go to `problems`. Returns true if any removal was settled.
  Task<bool> carry_out(bool all, stage::Problems& problems);

  /// Returns and clears the warnings about files that stay because somebody else has changed them.
  std::vector<std::string> take_notices() { return std::exchange(notices_, {}); }

 private:
  struct Removal {
    /// The shard that has `source` as a former source.
    NodeId shard{};
    metadata::Source source;
    /// True if the cache has another kind of file at this path, or a non-directory above it.
    bool in_the_way = false;
  };

  Async<> gather_from(NodeId shard);
  /// Looks a path up in the buffer without following links. ENOTDIR if it leads through one.
  Async<stage::Info> find_in_cache(const Location& path);
  /// Returns true if the former source can be forgotten, and false for a non-empty directory.
  Async<bool> remove(const metadata::Source& source);

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  const Location& top_;
  /// The last path in the buffer that was found to be a directory, with no link on the way to it.
  Location checked_directory_ = Location::job_files();
  std::vector<Removal> removals_;
  std::vector<std::string> notices_;
};

}  // namespace cistern::lazy
