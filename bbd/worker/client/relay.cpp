#include "bbd/worker/client/relay.hpp"

#include <algorithm>

namespace cistern::client {
namespace {

constexpr uint64_t kMaxKeptBytes = 32 * kMiB;
/// Two nodes that have each let go of a piece can be referred to each other.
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
    KeptPtr kept = find(next.extent);
    if (!kept && next.extent.length >= store::kMinSharedBytes) {
      CO_TRY_LET(referred, co_await ask(primary, rest, timeout));
      if (!referred) co_return kDone;
      kept = referred;
    }
    while (kept && kept->arriving) co_await changed_.wait();
    if (!kept || !kept->intact) co_return co_await read_directly(rpc_, primary, rest, timeout);

    const ByteView there = ByteView(kept->bytes).subspan(next.extent.offset - kept->piece.offset);
    const size_t length = std::min(there.size(), next.into.size());
    copy_bytes(there.first(length), next.into.first(length));
    next = {next.extent.slice(length, next.extent.length - length), next.into.subspan(length)};
    if (next.into.empty()) rest = rest.subspan(1);
  }
  co_return kDone;
}

Async<Relay::KeptPtr> Relay::ask(NodeId primary, std::span<const store::ExtentRead> wanted,
                                 fabric::Timeout timeout) {
  const store::Extent& first = wanted.front().extent;
  const store::ReadShared request{rpc_.self(), request_for(wanted)};
  const auto place = asking_.insert(asking_.end(), first);
  const Result<fabric::BulkData> bulk_data = co_await ask_for(rpc_, primary, request, timeout);
  asking_.erase(place);
  changed_.notify_all();
  CO_TRY(bulk_data);
  const auto* enclosed = std::get_if<Bytes>(&*bulk_data);
  if (enclosed == nullptr) {
    CO_TRY(co_await deal_out(rpc_, primary, *bulk_data, wanted, timeout));
    co_return KeptPtr();
  }
  CO_TRY_LET(redirect, wire::decode<store::ReadRedirect>(*enclosed));
  if (!store::has_start_of(redirect.piece, first) || redirect.piece.length > fabric::kMaxDataBytes)
    co_return fail(EBADMSG);
  if (KeptPtr meanwhile = find(first)) co_return meanwhile;
  const KeptPtr kept = keep(redirect.piece);
  co_await fetch(kept, redirect.parent);
  co_return kept;
}

Task<> Relay::fetch(KeptPtr kept, NodeId parent) {
  const NodeId primary = store::primary_of(kept->piece.segment);
  const store::ExtentRead whole{kept->piece, kept->bytes};
  Status fetched = fail(ENOENT);
  if (parent != primary) fetched = co_await fetch_from_parent(parent, whole);
  if (!fetched)
    fetched = co_await read_directly(rpc_, primary, std::span(&whole, 1), fabric::Timeout::kShort);
  kept->arriving = false;
  kept->intact = static_cast<bool>(fetched);
  changed_.notify_all();
}

Async<> Relay::fetch_from_parent(NodeId parent, const store::ExtentRead& whole) {
  const ReadRelayed request{whole.extent};
  CO_TRY_LET(bulk_data, co_await rpc_.try_call(parent, request));
  co_return co_await deal_out(rpc_, parent, bulk_data, std::span(&whole, 1),
                              fabric::Timeout::kShort);
}

Async<fabric::BulkData> Relay::read_relayed(const ReadRelayed& request) {
  const store::Extent& piece = request.piece;
  KeptPtr kept;
  co_await changed_.wait_for(kParentTimeout, [&] {
    if (!kept) kept = find(piece);
    return kept ? !kept->arriving
                : std::ranges::none_of(asking_, std::bind_front(store::has_start_of, piece));
  });
  if (!kept || !kept->intact || kept->piece != piece) co_return fail(ENOENT);
  co_return co_await rpc_.pack(kept->bytes);
}

Relay::KeptPtr Relay::find(const store::Extent& wanted) const {
  const auto after = kept_.upper_bound(store::key_of(wanted));
  if (after == kept_.begin()) return nullptr;
  const KeptPtr& kept = std::prev(after)->second;
  return store::has_start_of(kept->piece, wanted) ? kept : nullptr;
}

Relay::KeptPtr Relay::keep(const store::Extent& piece) {
  const auto kept = std::make_shared<Kept>(Kept{piece, clock_.now(), Bytes(piece.length)});
  kept_[store::key_of(piece)] = order_.emplace_back(kept);
  kept_bytes_ += piece.length;
  let_go();
  return kept;
}

void Relay::let_go() {
  const auto term_left = [this] { return order_.front()->since + store::kRelayTtl - clock_.now(); };
  while (!order_.empty() && (kept_bytes_ > kMaxKeptBytes || term_left() <= 0s)) {
    const store::Extent& piece = order_.front()->piece;
    kept_bytes_ -= piece.length;
    kept_.erase(store::key_of(piece));
    order_.pop_front();
  }
  clock_.cancel(expiry_);
  if (!order_.empty()) expiry_ = clock_.after(term_left(), [this] { let_go(); });
}

}  // namespace cistern::client
