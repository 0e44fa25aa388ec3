// How bytes get from another worker's reply to where they are wanted.
#pragma once

#include "bbd/store/protocol.hpp"
#include "bbd/store/segment_files.hpp"

namespace cistern::fs {

store::Read request_for(std::span<const store::Wanted> wanted);

template <class Request>
Async<fabric::Parcel> ask_for(fabric::Rpc& rpc, NodeId node, const Request& request,
                              fabric::Patience patience) {
  return patience == fabric::Patience::kFull ? rpc.call(node, request)
                                             : rpc.try_call(node, request);
}

Async<> deal_out(fabric::Rpc& rpc, NodeId sender, const fabric::Parcel& parcel,
                 std::span<const store::Wanted> wanted, fabric::Patience patience);

/// From the holder itself.
Async<> read_directly(fabric::Rpc& rpc, NodeId holder, std::span<const store::Wanted> wanted,
                      fabric::Patience patience);

}  // namespace cistern::fs
