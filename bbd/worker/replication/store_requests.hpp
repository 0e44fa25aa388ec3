// Serves a member's store to the buffer's workers: the requests of store/protocol.hpp.
#pragma once

#include "bbd/worker/replication/protected_store.hpp"
#include "bbd/worker/store/broadcast_trees.hpp"

namespace cistern::replication {

using Reader = std::function<Async<>(std::span<const store::ExtentRead>)>;
/// Makes the reply to a Read. `read` puts the bytes straight into the reply's memory.
/// `checksum` is their CRC32C, if that is known.
Async<fabric::BulkData> pack_extents(fabric::Rpc& rpc, const store::Read& request,
                                     const Reader& read, std::optional<uint32_t> checksum = {});

/// The DataServer owns one.
class StoreRequests {
 public:
  StoreRequests(Clock& clock, ProtectedStore& store, fabric::Rpc& rpc);

 private:
  Async<store::Extent> append(const store::AppendRemotely& request);
  Async<fabric::BulkData> read(const store::Read& request);
  Async<fabric::BulkData> read_shared(const store::ReadShared& request);
  Result<store::Space> get_space(const store::GetSpace& request);

  ProtectedStore& store_;
  fabric::Rpc& rpc_;
  store::BroadcastTrees broadcast_trees_;
};

}  // namespace cistern::replication
