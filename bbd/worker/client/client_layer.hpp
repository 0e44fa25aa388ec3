// The client side of a member: the objects through which its mount and its staging use the shards
// and stores of all members.
#pragma once

#include "bbd/worker/client/buffer_tree.hpp"
#include "bbd/worker/client/sweeper.hpp"
#include "bbd/worker/client/usage_totals.hpp"
#include "bbd/worker/client/view.hpp"
#include "bbd/worker/replication/data_server.hpp"

namespace cistern::client {

/// Each worker::Engine owns one. It only wires its parts together. The cleaner and the sweeper look
/// after this member's store, and are in this layer because they have to ask the shards.
class ClientLayer {
 public:
  /// `mount_point` is where the job sees the buffer.
  ClientLayer(Clock& clock, fabric::Rpc& rpc, replication::DataServer& data,
              const Assignment& assignment, const std::string& mount_point)
      : cleaner_(clock, rpc, data.protected_store()),
        stores_(clock, rpc, data.protected_store(), data.replica_store()),
        usage_totals_(clock, rpc, stores_),
        sweeper_(clock, rpc, stores_, cleaner_),
        mount_(clock, rpc, stores_, assignment.plan.protection,
               data.store().quota().capacity_bytes()),
        unleased_(clock, rpc, stores_, assignment.plan.protection,
                  data.store().quota().capacity_bytes()),
        batch_creator_(rpc, stores_, assignment.owner),
        tree_(make_buffer_tree(unleased_.names, unleased_.contents, batch_creator_, mount_point,
                               assignment.owner)) {
    mount_.client.take_leases();
  }

  /// The view that FUSE serves. It caches under leases.
  View& mount() { return mount_; }
  /// The view for the worker's own work, which asks the shards every time.
  View& unleased() { return unleased_; }
  /// The unleased view, by path.
  stage::BufferFileSystem& tree() { return *tree_; }
  Stores& stores() { return stores_; }
  Sweeper& sweeper() { return sweeper_; }

 private:
  Cleaner cleaner_;
  Stores stores_;
  UsageTotals usage_totals_;
  Sweeper sweeper_;
  View mount_;
  View unleased_;
  BatchCreator batch_creator_;
  std::unique_ptr<stage::BufferFileSystem> tree_;
};

}  // namespace cistern::client
