#include "bbd/worker/client/remote_reads.hpp"

namespace cistern::client {

store::Read request_for(std::span<const store::ExtentRead> wanted) {
  store::Read request;
  for (const store::ExtentRead& one : wanted) request.extents.push_back(one.extent);
  return request;
}

Async<> unpack_into(fabric::Rpc& rpc, NodeId sender, const fabric::BulkData& bulk_data,
                    std::span<const store::ExtentRead> wanted, fabric::Timeout timeout) {
  std::vector<ByteSpan> parts(wanted.size());
  std::ranges::transform(wanted, parts.begin(), &store::ExtentRead::into);
  co_return co_await rpc.unpack_into(sender, bulk_data, parts, timeout);
}

Async<> read_directly(fabric::Rpc& rpc, NodeId primary, std::span<const store::ExtentRead> wanted,
                      fabric::Timeout timeout) {
  const store::Read request = request_for(wanted);
  CO_TRY_LET(bulk_data, co_await call_for_data(rpc, primary, request, timeout));
  co_return co_await unpack_into(rpc, primary, bulk_data, wanted, timeout);
}

}  // namespace cistern::client
