#include "bbd/worker/replication/store_requests.hpp"

#include "common/system/io_buffer.hpp"

namespace cistern::replication {
namespace {

uint64_t length_of(const store::Read& request) {
  uint64_t length = 0;
  for (const store::Extent& extent : request.extents) length += extent.length;
  return length;
}

/// Returns `checksum` if the read succeeds.
Async<std::optional<uint32_t>> read_together(const store::Read& request, const Reader& read,
                                             ByteSpan into, std::optional<uint32_t> checksum = {}) {
  std::vector<store::ExtentRead> wanted;
  ByteSpan rest = into;
  for (const store::Extent& extent : request.extents) {
    wanted.push_back({extent, rest.first(extent.length)});
    rest = rest.subspan(extent.length);
  }
  CO_TRY(co_await read(wanted));
  co_return checksum;
}

}  // namespace

Async<fabric::BulkData> pack_extents(fabric::Rpc& rpc, const store::Read& request,
                                     const Reader& read, std::optional<uint32_t> checksum) {
  const fabric::Messenger::Filler fill = [&](ByteSpan into) {
    return read_together(request, read, into, checksum);
  };
  co_return co_await rpc.pack(length_of(request), fill);
}

StoreRequests::StoreRequests(Clock& clock, ProtectedStore& store, fabric::Rpc& rpc)
    : store_(store), rpc_(rpc), broadcast_trees_(clock, rpc.self()) {
  Service& service = rpc.service();
  service.add(this, &StoreRequests::append);
  service.add(&store.local(), &store::Store::reserve);
  service.add(&store.local(), &store::Store::release);
  service.add(&store, &ProtectedStore::sync);
  service.add(this, &StoreRequests::read);
  service.add(this, &StoreRequests::read_shared);
  service.add(&store, &ProtectedStore::make_durable);
  service.add(this, &StoreRequests::get_space);
}

Async<store::Extent> StoreRequests::append(const store::AppendRemotely& request) {
  // The bytes leave their fetch slot first, since an append may wait for the cleaner's own reads.
  const IoBytes bytes(std::min(fabric::length_of(request.bytes), fabric::kMaxDataBytes));
  const std::array<ByteSpan, 1> into{bytes};
  CO_TRY(co_await rpc_.unpack_into(request.node, request.bytes, into, fabric::Timeout::kFull));
  const store::Append append{bytes.shared(), request.owners, request.replacing};
  co_return co_await store_.local().append(append);
}

Async<fabric::BulkData> StoreRequests::read(const store::Read& request) {
  const Reader reader = std::bind_front(&store::Store::read, &store_.local());
  std::optional<uint32_t> checksum;
  if (request.extents.size() == 1) checksum = store_.local().checksum_of(request.extents.front());
  auto bulk_data = co_await pack_extents(rpc_, request, reader, checksum);
  if (bulk_data || bulk_data.code() == ESTALE || bulk_data.code() == EMSGSIZE)
    co_return std::move(bulk_data);
  const Reader repairing_reader = std::bind_front(&ProtectedStore::read, &store_);
  // A repair calls peers, so it must not hold a bulk buffer meanwhile. See Messenger::Filler.
  const IoBytes bytes(length_of(request));
  CO_TRY(co_await read_together(request, repairing_reader, bytes));
  co_return co_await rpc_.pack(bytes);
}

Async<fabric::BulkData> StoreRequests::read_shared(const store::ReadShared& request) {
  const std::optional<store::ReadRedirect> redirect =
      broadcast_trees_.redirect_read(request.reader, request.read.extents);
  if (redirect && is_live(store_.local().segments(), redirect->piece))
    co_return fabric::BulkData(wire::encode(*redirect));
  co_return co_await read(request.read);
}

Result<store::Space> StoreRequests::get_space(const store::GetSpace& /*request*/) {
  return store_.local().quota().space();
}

}  // namespace cistern::replication
