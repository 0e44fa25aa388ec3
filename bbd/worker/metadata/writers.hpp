// Tracks who is writing one shard's files, so that a drain can tell which were left unfinished.
//
// A file is *unfinished* from when it is opened for writing until all of its writers have closed
// it. That flag is journaled, so a file whose writer dies with its node stays unfinished. The list
// of writers is not journaled: after a restart, the nodes report them again.
#pragma once

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {

/// Serves BeginWriting, EndWriting and TakeSnapshot. The MetadataServer owns one.
class Writers {
 public:
  Writers(Shard& shard, Service& service);

  /// Makes `node` the first writer of a file that it is creating and opening, which saves a
  /// BeginWriting. Call it before the attributes are recorded, since it changes them.
  void note_creator(Attributes& file, NodeId node);
  /// Treats the writers on a node whose process is gone as killed.
  void forget(NodeId node);

 private:
  /// The time for which a file has at least one writer.
  struct Session {
    /// The writers, each as a node and its file handle.
    std::set<std::pair<NodeId, uint64_t>> handles;
    /// The file's attributes when the first writer opened it. Empty if that writer created it, or
    /// opened it before the shard restarted.
    std::optional<Attributes> before;
    /// True if any writer of the session was killed.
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
