#include "bbd/worker/store/store_requests.hpp"

#include "common/base/checksum.hpp"

namespace cistern::store {
namespace {

uint64_t length_of(const Read& request) {
  uint64_t length = 0;
  for (const Extent& extent : request.extents) length += extent.length;
  return length;
}

Async<uint32_t> read_together(const Read& request, const Reader& read, ByteSpan into) {
  std::vector<ExtentRead> wanted;
  ByteSpan rest = into;
  for (const Extent& extent : request.extents) {
    wanted.push_back({extent, rest.first(extent.length)});
    rest = rest.subspan(extent.length);
  }
  CO_TRY(co_await read(wanted));
  co_return crc32c(into);
}

}  // namespace

Async<fabric::BulkData> pack_extents(fabric::Rpc& rpc, const Read& request, const Reader& read) {
  const fabric::Messenger::Filler fill = [&](ByteSpan into) {
    return read_together(request, read, into);
  };
  co_return co_await rpc.pack(length_of(request), fill);
}

StoreRequests::StoreRequests(Clock& clock, Store& store, fabric::Rpc& rpc)
    : store_(store), rpc_(rpc), broadcast_trees_(clock, rpc.self()) {
  Service& service = rpc.service();
  service.add(&store, &Store::append);
  service.add(&store, &Store::reserve);
  service.add(&store, &Store::release);
  service.add(&store, &Store::sync);
  service.add(this, &StoreRequests::read);
  service.add(this, &StoreRequests::read_shared);
  service.add(this, &StoreRequests::make_durable);
  service.add(this, &StoreRequests::get_space);
}

Async<fabric::BulkData> StoreRequests::read(const Read& request) {
  const Reader reader = std::bind_front(&Store::read_without_repair, &store_);
  auto bulk_data = co_await pack_extents(rpc_, request, reader);
  if (bulk_data || bulk_data.code() == ESTALE || bulk_data.code() == EMSGSIZE)
    co_return std::move(bulk_data);
  const Reader repairer = std::bind_front(&Store::read, &store_);
  Bytes bytes(length_of(request));  // Not the fabric's. See Messenger::Filler.
  CO_TRY(co_await read_together(request, repairer, bytes));
  co_return co_await rpc_.pack(bytes);
}

Async<fabric::BulkData> StoreRequests::read_shared(const ReadShared& request) {
  const std::optional<ReadRedirect> redirect =
      broadcast_trees_.redirect_read(request.reader, request.read.extents);
  if (redirect && is_live(store_.segments(), redirect->piece))
    co_return fabric::BulkData(wire::encode(*redirect));
  co_return co_await read(request.read);
}

Async<std::vector<Loss>> StoreRequests::make_durable(const MakeDurable& request) {
  const std::function<bool(SegmentId)> may_be_torn = [this](SegmentId segment) {
    return primary_of(segment) == rpc_.self() && predates_crash(rpc_, segment);
  };
  co_return co_await store_.make_durable(request.extents, may_be_torn);
}

Result<Space> StoreRequests::get_space(const GetSpace& /*request*/) { return store_.space(); }

}  // namespace cistern::store
