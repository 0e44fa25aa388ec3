// A job's worker as a client of a persistent buffer. It has no shard and no store there, and
// otherwise does what a member's mount does.
#pragma once

#include "bbd/worker/client/buffer_tree.hpp"
#include "bbd/worker/client/view.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"

namespace cistern::worker {

class PersistentClient {
 public:
  /// `mount_point` is where the job sees the buffer.
  PersistentClient(Clock& clock, fabric::Transport& transport, const Attachment& attachment,
                   const ClientCredential& credential, Owner owner, const std::string& mount_point,
                   bool writes);

  Status join(const Membership& membership) { return rpc_.join(membership); }
  /// Returns once every member has answered.
  Async<> reach();
  /// Returns once all that was written here is on the members' devices, and protected.
  Async<> quiesce();

  writeback::ChangeNotifier& change_notifier() { return change_notifier_; }
  client::View& mount() { return mount_; }
  /// For staging, or to be sealed.
  stage::BufferFileSystem& tree() { return *tree_; }

 private:
  Async<> finish_writes(const metadata::FinishWrites& request);

  fabric::Rpc rpc_;
  client::Stores stores_;
  client::View mount_;
  client::View unleased_;
  client::BatchCreator batch_creator_;
  writeback::ChangeNotifier change_notifier_;
  std::unique_ptr<stage::BufferFileSystem> tree_;
  /// The first in which it could write.
  Epoch since_;
};

}  // namespace cistern::worker
