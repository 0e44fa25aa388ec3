#include "bbd/worker/client/relay.hpp"

#include <algorithm>

namespace cistern::client {
namespace {

constexpr uint64_t kMaxCachedBytes = 32 * kMiB;
/// How long a parent waits for a piece that it is fetching itself. There has to be a limit, since
/// two nodes that have both evicted a piece can be redirected to each other.
constexpr Duration kParentTimeout = 5s;

}  // namespace

Relay::Relay(Clock& clock, fabric::Rpc& rpc) : clock_(clock), rpc_(rpc), changed_(clock) {
  rpc.service().add(this, &Relay::read_relayed);
}

Async<> Relay::read(NodeId primary, std::span<const store::ExtentRead> wanted,
                    fabric::Timeout timeout) {
  std::vector<store::ExtentRead> parts(wanted.begin(), wanted.end());
  std::span rest(parts);
  while (!rest.empty()) {
    store::ExtentRead& next = rest.front();
    CachedPiecePtr cached = find(next.extent);
    if (!cached && next.extent.length >= store::kMinSharedBytes) {
      CO_TRY_LET(redirected, co_await ask_primary(primary, rest, timeout));
      if (!redirected) co_return kDone;
      cached = redirected;
    }
    while (cached && cached->fetching) co_await changed_.wait();
    if (!cached || !cached->intact) co_return co_await read_directly(rpc_, primary, rest, timeout);

    const ByteView available = cached->bytes().subspan(next.extent.offset - cached->piece.offset);
    const size_t length = std::min(available.size(), next.into.size());
    co_await rpc_.lanes().run([&] {
      copy_bytes(available.first(length), next.into);
      return kDone;
    });
    next = {next.extent.slice(length, next.extent.length - length), next.into.subspan(length)};
    if (next.into.empty()) rest = rest.subspan(1);
  }
  co_return kDone;
}

Async<Relay::CachedPiecePtr> Relay::ask_primary(NodeId primary,
                                                std::span<const store::ExtentRead> wanted,
                                                fabric::Timeout timeout) {
  const store::Extent& first = wanted.front().extent;
  const store::ReadShared request{rpc_.self(), request_for(wanted)};
  const auto position = requested_.insert(requested_.end(), first);
  const Result<fabric::BulkData> bulk_data =
      co_await call_for_data(rpc_, primary, request, timeout);
  requested_.erase(position);
  changed_.notify_all();
  CO_TRY(bulk_data);
  const auto* enclosed = std::get_if<Bytes>(&*bulk_data);
  if (enclosed == nullptr) {
    CO_TRY(co_await unpack_into(rpc_, primary, *bulk_data, wanted, timeout));
    co_return CachedPiecePtr();
  }
  CO_TRY_LET(redirect, wire::decode<store::ReadRedirect>(*enclosed));
  if (!store::has_start_of(redirect.piece, first) || redirect.piece.length > fabric::kMaxDataBytes)
    co_return fail(EBADMSG);
  if (CachedPiecePtr meanwhile = find(first)) co_return meanwhile;
  const CachedPiecePtr cached = add_to_cache(redirect.piece);
  co_await fetch(cached, redirect.parent);
  co_return cached;
}

Task<> Relay::fetch(CachedPiecePtr cached, NodeId parent) {
  const NodeId primary = store::primary_of(cached->piece.segment);
  const store::ExtentRead whole{cached->piece, cached->bytes()};
  Status fetched = fail(ENOENT);
  if (parent != primary) fetched = co_await fetch_from_parent(parent, whole);
  if (!fetched)
    fetched = co_await read_directly(rpc_, primary, std::span(&whole, 1), fabric::Timeout::kShort);
  cached->fetching = false;
  cached->intact = static_cast<bool>(fetched);
  changed_.notify_all();
}

Async<> Relay::fetch_from_parent(NodeId parent, const store::ExtentRead& whole) {
  const ReadRelayed request{whole.extent};
  CO_TRY_LET(bulk_data, co_await rpc_.try_call(parent, request));
  co_return co_await unpack_into(rpc_, parent, bulk_data, std::span(&whole, 1),
                                 fabric::Timeout::kShort);
}

Async<fabric::BulkData> Relay::read_relayed(const ReadRelayed& request) {
  const store::Extent& piece = request.piece;
  CachedPiecePtr cached;
  co_await changed_.wait_for(kParentTimeout, [&] {
    if (!cached) cached = find(piece);
    return cached ? !cached->fetching
                  : std::ranges::none_of(requested_, std::bind_front(store::has_start_of, piece));
  });
  if (!cached || !cached->intact || cached->piece != piece) co_return fail(ENOENT);
  co_return co_await rpc_.pack(cached->bytes());
}

Relay::CachedPiecePtr Relay::find(const store::Extent& wanted) const {
  const auto after = cache_.upper_bound(store::key_of(wanted));
  if (after == cache_.begin()) return nullptr;
  const CachedPiecePtr& cached = std::prev(after)->second;
  return store::has_start_of(cached->piece, wanted) ? cached : nullptr;
}

Relay::CachedPiecePtr Relay::add_to_cache(const store::Extent& piece) {
  const auto cached = std::make_shared<CachedPiece>(CachedPiece{piece, clock_.now()});
  cache_[store::key_of(piece)] = order_.emplace_back(cached);
  cached_bytes_ += piece.length;
  evict();
  return cached;
}

void Relay::evict() {
  const auto ttl_left = [this] { return order_.front()->since + store::kRelayTtl - clock_.now(); };
  while (!order_.empty() && (cached_bytes_ > kMaxCachedBytes || ttl_left() <= 0s)) {
    const store::Extent& piece = order_.front()->piece;
    cached_bytes_ -= piece.length;
    cache_.erase(store::key_of(piece));
    order_.pop_front();
  }
  clock_.cancel(expiry_);
  if (!order_.empty()) expiry_ = clock_.after(ttl_left(), [this] { evict(); });
}

}  // namespace cistern::client
