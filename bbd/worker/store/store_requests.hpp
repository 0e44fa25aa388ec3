// Serves a store to the buffer's workers: the requests of store/protocol.hpp.
#pragma once

#include "bbd/worker/store/broadcast_trees.hpp"
#include "bbd/worker/store/store.hpp"

namespace cistern::store {

using Reader = std::function<Async<>(std::span<const ExtentRead>)>;
/// The reply to a Read.
Async<fabric::BulkData> pack_extents(fabric::Rpc& rpc, const Read& request, const Reader& read);

class StoreRequests {
 public:
  StoreRequests(Clock& clock, Store& store, fabric::Rpc& rpc);

 private:
  Async<fabric::BulkData> read(const Read& request);
  Async<fabric::BulkData> read_shared(const ReadShared& request);
  Async<std::vector<Loss>> make_durable(const MakeDurable& request);
  Result<Space> get_space(const GetSpace& request);

  Store& store_;
  fabric::Rpc& rpc_;
  BroadcastTrees broadcast_trees_;
};

}  // namespace cistern::store
