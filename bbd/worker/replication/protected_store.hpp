// A member's store as its clients use it, with replication behind it.
//
// A read repairs the blocks that fail their checksums, and a sync waits for the replica holders.
// Appends and releases need neither, and go straight to local().
#pragma once

#include "bbd/worker/replication/mirror.hpp"

namespace cistern::replication {

/// The DataServer owns one. store/protocol.hpp describes the requests.
class ProtectedStore {
 public:
  ProtectedStore(const fabric::Rpc& rpc, store::Store& store, Mirror& mirror, Repairer& repairer)
      : rpc_(rpc), store_(store), mirror_(mirror), repairer_(repairer) {}

  store::Store& local() { return store_; }

  /// ESTALE if some bytes have been released, and EIO if a block is beyond repair.
  Async<> read(std::span<const store::ExtentRead> wanted);
  Async<store::SyncOutcome> sync(const store::Sync& request);
  Async<std::vector<store::Loss>> make_durable(const store::MakeDurable& request);

 private:
  [[nodiscard]] bool has_peers() const { return rpc_.node_count() > 1; }

  const fabric::Rpc& rpc_;
  store::Store& store_;
  Mirror& mirror_;
  Repairer& repairer_;
};

}  // namespace cistern::replication
