// Serves a store to the buffer's workers: the requests of store/protocol.hpp.
#pragma once

#include "bbd/store/crowds.hpp"
#include "bbd/store/store.hpp"

namespace cistern::store {

using Reader = std::function<Async<>(std::span<const Wanted>)>;
/// The reply to a Read.
Async<fabric::Parcel> pack_extents(fabric::Rpc& rpc, const Read& request, const Reader& read);

class StoreRequests {
 public:
  StoreRequests(Clock& clock, Store& store, fabric::Rpc& rpc);

 private:
  Async<fabric::Parcel> read(const Read& request);
  Async<fabric::Parcel> read_shared(const ReadShared& request);
  Async<std::vector<Loss>> secure(const Secure& request);
  Result<Space> get_space(const GetSpace& request);

  Store& store_;
  fabric::Rpc& rpc_;
  Crowds crowds_;
};

}  // namespace cistern::store
