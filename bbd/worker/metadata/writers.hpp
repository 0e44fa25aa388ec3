// Who is writing one shard's files, so that a drain can tell which were left unfinished.
//
// A file is unfinished from when it is opened to be written until all its writers have closed it.
// That is journaled, so one whose writer dies with its node stays so. Who the writers are is not:
// after a restart, they say so again.
#pragma once

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {

class Writers {
 public:
  Writers(Shard& shard, Service& service);

  /// For a file that `node` is making and opening, before it is recorded. That saves a
  /// BeginWriting.
  void note_maker(Attributes& file, NodeId node);
  /// For a node whose worker has been replaced.
  void forget(NodeId node);

 private:
  struct Session {
    std::set<std::pair<NodeId, uint64_t>> handles;
    /// As the first of them found the file, unless it made it.
    std::optional<Attributes> before;
    bool killed = false;
  };

  Async<> begin(const BeginWriting& request);
  Async<std::optional<Snapshot>> end(const EndWriting& request);
  Async<Snapshot> take_snapshot(const TakeSnapshot& request);
  Async<> set_unfinished(const Inode& file, bool unfinished);
  Snapshot snapshot_of(const Inode& file);

  Shard& shard_;
  std::map<InodeId, Session> sessions_;
};

}  // namespace cistern::metadata
