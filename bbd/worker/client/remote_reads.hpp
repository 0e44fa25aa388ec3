// How bytes get from another worker's reply to where they are wanted.
#pragma once

#include "bbd/worker/store/protocol.hpp"
#include "bbd/worker/store/segment_files.hpp"

namespace cistern::client {

store::Read request_for(std::span<const store::ExtentRead> wanted);

template <class Request>
Async<fabric::BulkData> ask_for(fabric::Rpc& rpc, NodeId node, const Request& request,
                                fabric::Timeout timeout) {
  return timeout == fabric::Timeout::kFull ? rpc.call(node, request) : rpc.try_call(node, request);
}

Async<> deal_out(fabric::Rpc& rpc, NodeId sender, const fabric::BulkData& bulk_data,
                 std::span<const store::ExtentRead> wanted, fabric::Timeout timeout);

/// From the holder itself.
Async<> read_directly(fabric::Rpc& rpc, NodeId primary, std::span<const store::ExtentRead> wanted,
                      fabric::Timeout timeout);

}  // namespace cistern::client
