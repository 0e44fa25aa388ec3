// A worker's storage, wired together over the clock, disk and transport that it is given.
#pragma once

#include "bbd/access/authoriser.hpp"
#include "bbd/checkpoint/committer.hpp"
#include "bbd/checkpoint/intake.hpp"
#include "bbd/early/drainer.hpp"
#include "bbd/early/herald.hpp"
#include "bbd/fs/buffer_tree.hpp"
#include "bbd/fs/census.hpp"
#include "bbd/fs/sweeper.hpp"
#include "bbd/fs/view.hpp"
#include "bbd/lazy/lazy.hpp"
#include "bbd/meta/requests.hpp"
#include "bbd/meta/transactions.hpp"
#include "bbd/meta/writers.hpp"
#include "bbd/protect/keeper.hpp"
#include "bbd/protect/scrubber.hpp"
#include "bbd/protect/striper.hpp"
#include "bbd/protect/stripes.hpp"
#include "bbd/store/store_requests.hpp"
#include "bbd/worker/crew.hpp"
#include "bbd/worker/transfers.hpp"

namespace cistern::worker {

class Engine final {
 public:
  Engine(const store::Device& device, fabric::Transport& transport, stage::Backing backing,
         Assignment assignment, const std::string& mount_point, store::Past past,
         meta::Limits limits = {});

  /// Reads back what an earlier process left on the device. Blocks, and comes first. ENODEV if
  /// its journals are gone or damaged.
  Status recover();
  /// Enters an epoch, and sets about what an earlier one left unfinished.
  Status join(const Membership& membership);
  /// For a persistent buffer. It comes before the first join, whose roll call they must answer.
  void admit(const GuestList& guests);

  /// Serves libckpt, and tells the meter of its waits.
  void serve(Service& applications, report::Meter* meter = nullptr);

  /// Returns once all that this node's applications handed over is on the devices.
  Async<> quiesce();

  /// Comes with each order while the job runs.
  void follow_job();

  // For the leader alone.
  Task<Outcome> stage_in();
  /// The last checkpoints first, then the stage-out. See Orders for `redirect`.
  Task<Outcome> drain(const std::string& redirect);

  [[nodiscard]] Usage usage() const;
  [[nodiscard]] const report::SaveLog& saves() const { return committer_.saves(); }

  fabric::Rpc& rpc() { return rpc_; }
  const stage::Context& staging() { return staging_; }
  fs::View& mount() { return mount_; }
  // These four are the mount's.
  fs::Client& client() { return mount_.client; }
  fs::Names& names() { return mount_.names; }
  fs::Contents& contents() { return mount_.contents; }
  /// Null unless the job has a stage-out or a cache.
  early::Herald* herald() { return herald_.get(); }
  [[nodiscard]] const store::Store& store() const { return store_; }
  protect::Keeper& keeper() { return keeper_; }
  protect::Mirror& mirror() { return mirror_; }
  protect::Scrubber& scrubber() { return scrubber_; }
  Allowance& allowance() { return crew_.allowance(); }
  stage::Tree& buffer() { return *buffer_; }

 private:
  Async<> drain_closed(const std::string& redirect);
  Task<Outcome> stage_out_once(size_t index, const std::string& redirect);
  Task<Outcome> see_to_leftovers(const std::string& redirect);

  Assignment assignment_;
  /// Its stage-ins and stage-outs, with their wildcards expanded.
  std::vector<Staging> directives_;
  store::Past past_;
  fabric::Rpc rpc_;
  store::Store store_;
  store::StoreRequests store_requests_;
  protect::Keeper keeper_;
  fs::Cleaner cleaner_;
  fs::Stores stores_;
  fs::Census census_;
  fs::Sweeper sweeper_;
  meta::Shard shard_;
  protect::Mirror mirror_;
  protect::Stripes stripes_;
  protect::Striper striper_;
  protect::Scrubber scrubber_;
  meta::Writers writers_{shard_, rpc_.service()};
  meta::NameRequests name_requests_{shard_, writers_, rpc_.service()};
  meta::InodeRequests inode_requests_{shard_, rpc_.service()};
  meta::ContentRequests content_requests_{shard_, rpc_};
  meta::LockRequests lock_requests_;
  meta::Transactions transactions_;
  access::Authoriser authoriser_{rpc_, shard_, store_};
  fs::View mount_;
  fs::View unleased_;
  fs::Planter planter_;
  std::unique_ptr<stage::Tree> buffer_;
  Crew crew_;
  stage::Context staging_;
  checkpoint::Intake intake_;
  checkpoint::Committer committer_;
  Transfers transfers_;
  lazy::Lazy lazy_{staging_, rpc_, shard_, stores_, assignment_};
  std::unique_ptr<early::Herald> herald_;
  std::unique_ptr<early::Drainer> drainer_;
};

}  // namespace cistern::worker
