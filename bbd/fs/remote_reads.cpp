#include "bbd/fs/remote_reads.hpp"

namespace cistern::fs {

store::Read request_for(std::span<const store::Wanted> wanted) {
  store::Read request;
  for (const store::Wanted& one : wanted) request.extents.push_back(one.extent);
  return request;
}

Async<> deal_out(fabric::Rpc& rpc, NodeId sender, const fabric::Parcel& parcel,
                 std::span<const store::Wanted> wanted, fabric::Patience patience) {
  CO_TRY_LET(bytes, co_await rpc.unpack(sender, parcel, patience));
  ByteView rest = *bytes;
  for (const store::Wanted& one : wanted) {
    if (rest.size() < one.into.size()) co_return fail(EBADMSG);
    copy_bytes(rest.first(one.into.size()), one.into);
    rest = rest.subspan(one.into.size());
  }
  co_return rest.empty() ? Status(kDone) : Status(fail(EBADMSG));
}

Async<> read_directly(fabric::Rpc& rpc, NodeId holder, std::span<const store::Wanted> wanted,
                      fabric::Patience patience) {
  const store::Read request = request_for(wanted);
  CO_TRY_LET(parcel, co_await ask_for(rpc, holder, request, patience));
  co_return co_await deal_out(rpc, holder, parcel, wanted, patience);
}

}  // namespace cistern::fs
