// Helpers for reading extents from another worker, which Stores and Relay share.
#pragma once

#include "bbd/worker/store/protocol.hpp"
#include "bbd/worker/store/segment_files.hpp"

namespace cistern::client {

/// Returns the request that reads the extents of `wanted`.
store::Read request_for(std::span<const store::ExtentRead> wanted);

/// Sends a request whose reply is bulk data. With a short timeout, a silent peer gives ETIMEDOUT
/// after about 3 s.
template <class Request>
Async<fabric::BulkData> call_for_data(fabric::Rpc& rpc, NodeId node, const Request& request,
                                      fabric::Timeout timeout) {
  return timeout == fabric::Timeout::kFull ? rpc.call(node, request) : rpc.try_call(node, request);
}

/// Fetches the bulk data of a reply, and copies it into the buffers of `wanted`, in order. EBADMSG
/// if its length is not theirs.
Async<> unpack_into(fabric::Rpc& rpc, NodeId sender, const fabric::BulkData& bulk_data,
                    std::span<const store::ExtentRead> wanted, fabric::Timeout timeout);

/// Reads from the primary itself, without any broadcast tree.
Async<> read_directly(fabric::Rpc& rpc, NodeId primary, std::span<const store::ExtentRead> wanted,
                      fabric::Timeout timeout);

}  // namespace cistern::client
