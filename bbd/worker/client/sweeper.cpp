#include "bbd/worker/client/sweeper.hpp"

namespace cistern::client {
namespace {

template <class Request>
Async<> broadcast(fabric::Rpc& rpc) {
  const Request request;
  co_return status_of(co_await rpc.call_all(request));
}

}  // namespace

Sweeper::Sweeper(Clock& clock, fabric::Rpc& rpc, Stores& stores, Cleaner& cleaner)
    : rpc_(rpc),
      stores_(stores),
      cleaner_(cleaner),
      rounds_(clock, [this] { return sweep(); }),
      sweep_requests_(clock, [this] { return request_sweeps(); }),
      sweep_broadcast_(clock, rpc.node_count(), [&rpc] { return broadcast<SweepSoon>(rpc); }),
      barrier_(clock, rpc.node_count(), [&rpc] { return broadcast<metadata::FinishWrites>(rpc); }) {
  rpc.on_silence([this](NodeId peer) {
    if (!is_external(peer)) silent_.insert(peer);
    sweep_requests_.note_change();
  });
  rpc.service().add(this, &Sweeper::sweep_all);
  rpc.service().add(this, &Sweeper::await_writes);
  rpc.service().add(this, &Sweeper::handle_sweep_soon);
  rpc.service().add(this, &Sweeper::finish_writes);
}

Async<> Sweeper::finish_writes(const metadata::FinishWrites& /*request*/) {
  co_await stores_.finish_writes();
  const metadata::FlushAll batches;
  co_return co_await rpc_.call(rpc_.self(), batches);
}

/// The silent members are told directly. A request that was given up never begins after a later one
/// from the same caller, so it cannot begin after their sweep.
Async<> Sweeper::request_sweeps() {
  const SweepSoon sweep_request;
  while (!silent_.empty()) {
    const NodeId peer = silent_.extract(silent_.begin()).value();
    const Status notified = co_await rpc_.call(peer, sweep_request);
    if (notified) continue;
    silent_.insert(peer);
    co_return notified;
  }
  const SweepAll request;
  co_return co_await rpc_.call(kLeader, request);
}

Status Sweeper::handle_sweep_soon(const SweepSoon& /*request*/) {
  sweep_soon();
  return kDone;
}

/// Bytes that are older than every write in progress can gain no new user, so the shards need to be
/// asked only once.
Async<> Sweeper::sweep() {
  epoch_ = rpc_.epoch();
  std::map<SegmentId, uint64_t> lengths;
  {
    const Semaphore::Permit paused = co_await cleaner_.pause();
    for (const auto& [id, segment] : stores_.own().segments()) lengths[id] = segment.length();
  }
  if (lengths.empty()) co_return kDone;
  const AwaitWrites members;
  CO_TRY(co_await rpc_.call(kLeader, members));
  const metadata::FinishWrites external_clients;  // The leader may not have heard of them all yet.
  CO_TRY(co_await rpc_.call_external_clients(external_clients));
  for (const auto& [id, length] : lengths) CO_TRY(co_await sweep_segment(id, length));
  co_return kDone;
}

Async<> Sweeper::sweep_segment(SegmentId id, uint64_t length) {
  store::Store& store = stores_.own();
  const auto found = store.segments().find(id);
  if (found == store.segments().end()) co_return kDone;
  store::Segment unused = found->second;
  const std::vector<metadata::FindUses> requests = find_uses_requests(id, unused.owners());
  for (const metadata::FindUses& request : requests) {
    CO_TRY_LET(used, co_await find_extents(rpc_, request));
    for (const store::Extent& extent : used) unused.release(range_of(extent));
  }

  store::Release leaked;
  for (const Range range : unused.live_within({0, length})) {
    leaked.extents.push_back({id, range.begin, range.size()});
  }
  if (leaked.extents.empty()) co_return kDone;
  // A file may have dropped them only just now, by a change that a crash could still undo.
  const metadata::Sync sync;
  for (const metadata::FindUses& request : requests) {
    CO_TRY(co_await rpc_.call(metadata::shard_of(request.inodes.front()), sync));
  }
  if (rpc_.epoch() != epoch_) co_return fail(EIO, "a worker was replaced");
  co_return co_await store.release(leaked);
}

}  // namespace cistern::client
