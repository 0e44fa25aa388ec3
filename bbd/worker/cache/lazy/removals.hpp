// Removes from a cache's directory what the job has removed from the cache, or moved away.
#pragma once

#include "bbd/worker/cache/lazy/protocol.hpp"
#include "stage/copy/findings.hpp"
#include "stage/copy/transfer.hpp"

namespace cistern::lazy {

/// Lets its owner write in a directory, as the job has in the cache.
Async<> let_write(stage::FileSystem& tree, const Location& directory);

class Removals {
 public:
  Removals(const stage::Context& staging, fabric::Rpc& rpc, const Location& top)
      : staging_(staging), rpc_(rpc), top_(top) {}

  /// Finds what the job has removed so far.
  Async<> gather();
  /// Unless `all`, only what is in the way of something else. True if it has removed any.
  Task<bool> carry_out(bool all, stage::Findings& findings);

  std::vector<std::string> take_forgone() { return std::exchange(forgone_, {}); }

 private:
  struct Gone {
    NodeId shard{};
    metadata::Source source;
    bool in_the_way = false;
  };

  Async<> gather_from(NodeId shard);
  /// ENOTDIR where the way leads through a link.
  Async<stage::Info> find_in_cache(const Location& path);
  /// False for a directory that still holds something.
  Async<bool> remove(const metadata::Source& source);

  const stage::Context& staging_;
  fabric::Rpc& rpc_;
  const Location& top_;
  /// The last that has been found to be a directory, with no link on its way.
  Location plain_directory_ = Location::job_files();
  std::vector<Gone> gone_;
  std::vector<std::string> forgone_;
};

}  // namespace cistern::lazy
