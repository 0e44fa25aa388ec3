// Connects a job's worker to a persistent buffer, as an *external client*. Such a client has no
// shard and no store in that buffer. Otherwise it reads and writes just as a member's mount does.
#pragma once

#include "bbd/worker/client/buffer_tree.hpp"
#include "bbd/worker/client/view.hpp"
#include "bbd/worker/metadata/mount_protocol.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"

namespace cistern::worker {

/// Volumes owns one for each persistent buffer that the job has attached.
class PersistentClient {
 public:
  /// `mount_point` is where the job sees the persistent buffer. `writes` is false if the job has
  /// attached it read-only.
  PersistentClient(Clock& clock, ThreadPool& lanes, fabric::Transport& transport,
                   const Attachment& attachment, const ClientCredential& credential, Owner owner,
                   const std::string& mount_point, bool writes);

  /// Enters an epoch of the persistent buffer. Call it before any I/O, and with each new
  /// membership.
  Status join(const Membership& membership) { return rpc_.join(membership); }
  /// Returns once every member of the persistent buffer has answered a request, or fails if one
  /// does not.
  Async<> reach();
  /// Returns once all that was written through this client is on the members' devices, and
  /// protected. EIO if a member has lost unsynced data since the client was made.
  Async<> quiesce();

  writeback::ChangeNotifier& change_notifier() { return change_notifier_; }
  /// The persistent buffer by inode, as FUSE serves it to a job that writes.
  client::View& mount() { return mount_; }
  /// The persistent buffer by path, for staging, or as the source of a read-only volume.
  stage::BufferFileSystem& tree() { return *tree_; }

 private:
  Async<> finish_writes(const metadata::FinishWrites& request);

  fabric::Rpc rpc_;
  client::Stores stores_;
  client::View mount_;
  /// A view that caches nothing, which `tree_` uses if the job writes.
  client::View unleased_;
  client::BatchCreator batch_creator_;
  writeback::ChangeNotifier change_notifier_;
  std::unique_ptr<stage::BufferFileSystem> tree_;
  /// The first epoch in which this client could write.
  Epoch since_;
};

}  // namespace cistern::worker
