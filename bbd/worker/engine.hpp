// A worker's storage, wired together over the clock, disk and transport that it is given.
#pragma once

#include "bbd/worker/access/authoriser.hpp"
#include "bbd/worker/cache/lazy/lazy.hpp"
#include "bbd/worker/checkpoint/committer.hpp"
#include "bbd/worker/checkpoint/ingest.hpp"
#include "bbd/worker/client/buffer_tree.hpp"
#include "bbd/worker/client/sweeper.hpp"
#include "bbd/worker/client/usage_totals.hpp"
#include "bbd/worker/client/view.hpp"
#include "bbd/worker/metadata/requests.hpp"
#include "bbd/worker/metadata/transactions.hpp"
#include "bbd/worker/metadata/writers.hpp"
#include "bbd/worker/replication/replica_store.hpp"
#include "bbd/worker/replication/scrubber.hpp"
#include "bbd/worker/replication/stripe_planner.hpp"
#include "bbd/worker/replication/stripes.hpp"
#include "bbd/worker/staging/copy_pool.hpp"
#include "bbd/worker/staging/transfers.hpp"
#include "bbd/worker/store/store_requests.hpp"
#include "bbd/worker/writeback/change_notifier.hpp"
#include "bbd/worker/writeback/close_drainer.hpp"

namespace cistern::worker {

class Engine final {
 public:
  Engine(const store::Device& device, fabric::Transport& transport, stage::Backing backing,
         Assignment assignment, const std::string& mount_point, store::RecoveryMode recovery_mode,
         metadata::Limits limits = {});

  /// Reads back what an earlier process left on the device. Blocks, and comes first. ENODEV if
  /// its journals are gone or damaged.
  Status recover();
  /// Enters an epoch, and sets about what an earlier one left unfinished.
  Status join(const Membership& membership);
  /// For a persistent buffer. It comes before the first join, whose roll call they must answer.
  void admit(const ExternalClientList& external_clients);

  /// Serves libckpt, and tells the meter of its waits.
  void serve(Service& applications, report::Meter* meter = nullptr);

  /// Returns once all that this node's applications handed over is on the devices.
  Async<> quiesce();

  /// Comes with each order while the job runs.
  void follow_job();

  // For the leader alone.
  Task<Outcome> stage_in();
  /// The last checkpoints first, then the stage-out. See DesiredState for `redirect`.
  Task<Outcome> drain(const std::string& redirect);

  [[nodiscard]] Usage usage() const;
  [[nodiscard]] const report::SaveLog& saves() const { return committer_.saves(); }

  fabric::Rpc& rpc() { return rpc_; }
  const stage::Context& staging() { return staging_; }
  client::View& mount() { return mount_; }
  // These four are the mount's.
  client::MetadataClient& client() { return mount_.client; }
  client::Names& names() { return mount_.names; }
  client::Contents& contents() { return mount_.contents; }
  /// Null unless the job has a stage-out or a cache.
  writeback::ChangeNotifier* change_notifier() { return change_notifier_.get(); }
  [[nodiscard]] const store::Store& store() const { return store_; }
  replication::ReplicaStore& replica_store() { return replica_store_; }
  replication::Mirror& mirror() { return mirror_; }
  replication::Scrubber& scrubber() { return scrubber_; }
  StagingLimiter& limiter() { return copy_pool_.limiter(); }
  stage::Tree& buffer() { return *buffer_; }

 private:
  Async<> drain_closed(const std::string& redirect);
  Task<Outcome> stage_out_once(size_t index, const std::string& redirect);
  Task<Outcome> see_to_leftovers(const std::string& redirect);

  Assignment assignment_;
  /// Its stage-ins and stage-outs, with their wildcards expanded.
  std::vector<Staging> directives_;
  store::RecoveryMode recovery_mode_;
  fabric::Rpc rpc_;
  store::Store store_;
  store::StoreRequests store_requests_;
  replication::ReplicaStore replica_store_;
  client::Cleaner cleaner_;
  client::Stores stores_;
  client::UsageTotals usage_totals_;
  client::Sweeper sweeper_;
  metadata::Shard shard_;
  replication::Mirror mirror_;
  replication::Stripes stripes_;
  replication::StripePlanner stripe_planner_;
  replication::Scrubber scrubber_;
  metadata::Writers writers_{shard_, rpc_.service()};
  metadata::NameRequests name_requests_{shard_, writers_, rpc_.service()};
  metadata::InodeRequests inode_requests_{shard_, rpc_.service()};
  metadata::ContentRequests content_requests_{shard_, rpc_};
  metadata::LockRequests lock_requests_;
  metadata::Transactions transactions_;
  access::Authoriser authoriser_{rpc_, shard_, store_};
  client::View mount_;
  client::View unleased_;
  client::BatchCreator batch_creator_;
  std::unique_ptr<stage::Tree> buffer_;
  CopyPool copy_pool_;
  stage::Context staging_;
  checkpoint::Ingest ingest_;
  checkpoint::Committer committer_;
  Transfers transfers_;
  lazy::Lazy lazy_{staging_, rpc_, shard_, stores_, assignment_};
  std::unique_ptr<writeback::ChangeNotifier> change_notifier_;
  std::unique_ptr<writeback::CloseDrainer> drainer_;
};

}  // namespace cistern::worker
