// A job's worker as a client of a persistent buffer. It has no shard and no store there, and
// otherwise does what a member's mount does.
#pragma once

#include "bbd/early/herald.hpp"
#include "bbd/fs/buffer_tree.hpp"
#include "bbd/fs/view.hpp"

namespace cistern::worker {

class Guest {
 public:
  /// `mount_point` is where the job sees the buffer.
  Guest(Clock& clock, fabric::Transport& transport, const Visit& visit, const Pass& pass,
        Owner owner, const std::string& mount_point, bool writes);

  Status join(const Membership& membership) { return rpc_.join(membership); }
  /// Returns once every member has answered.
  Async<> reach();
  /// Returns once all that was written here is on the members' devices, and protected.
  Async<> quiesce();

  early::Herald& herald() { return herald_; }
  fs::View& mount() { return mount_; }
  /// For staging, or to be sealed.
  stage::Tree& tree() { return *tree_; }

 private:
  Async<> finish_writes(const meta::FinishWrites& request);

  fabric::Rpc rpc_;
  fs::Stores stores_;
  fs::View mount_;
  fs::View unleased_;
  fs::Planter planter_;
  early::Herald herald_;
  std::unique_ptr<stage::Tree> tree_;
  /// The first in which it could write.
  Epoch since_;
};

}  // namespace cistern::worker
