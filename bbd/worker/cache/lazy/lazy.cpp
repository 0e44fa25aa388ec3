#include "bbd/worker/cache/lazy/lazy.hpp"

#include <numeric>

#include "common/base/text.hpp"

namespace cistern::lazy {

Lazy::Lazy(const stage::Context& staging, fabric::Rpc& rpc, metadata::Shard& shard,
           client::Stores& stores, const Assignment& assignment)
    : rpc_(rpc),
      stores_(stores),
      plan_(assignment.plan),
      loader_(staging, rpc, stores),
      fetcher_(staging.clock, rpc, shard, loader_, plan_.bytes_per_node(assignment.node_count)),
      bindings_(shard, rpc.service(), fetcher_.evictor()),
      prefetcher_(staging.clock, rpc, shard, fetcher_, loader_) {
  const Staging* cache = plan_.cache();
  if (cache == nullptr) return;
  stores.on_full([this] { return make_room(); });
  if (rpc.self() == kLeader) write_back_ = std::make_unique<WriteBack>(staging, rpc, cache->source);
}

void Lazy::follow_job() {
  if (plan_.is_lazy() && plan_.cache() == nullptr) prefetcher_.start();
  if (write_back_) write_back_->start();
}

Task<bool> Lazy::make_room() {
  const bool evicted = co_await evict_everywhere(rpc_);
  if (evicted) co_return true;
  const WriteBackNow request;
  const auto written = co_await rpc_.call(kLeader, request);
  const bool evicted_now = co_await evict_everywhere(rpc_);
  co_return evicted_now || (written && *written);
}

Async<> Lazy::check_room() {
  if (!plan_.is_lazy() || plan_.cache() != nullptr) co_return kDone;
  const CountUnstaged request;
  CO_TRY_LET(counts, co_await rpc_.call_all(request));
  CO_TRY_LET(space, co_await stores_.space());
  uint64_t needed = std::accumulate(counts.begin(), counts.end(), uint64_t{0});
  if (plan_.protection == Protection::kMirror) needed *= 1 + plan_.replica_count(rpc_.node_count());
  if (space.used_bytes + needed <= space.capacity_bytes) co_return kDone;
  co_return fail(
      ENOSPC,
      "stage_in: No space left in the buffer for {}; ask for more with capacity=, or use "
      "type=cache",
      format_size(needed));
}

Task<Outcome> Lazy::finish(const Location& redirect) {
  Outcome outcome;
  if (write_back_) outcome = co_await write_back_->finish(redirect);
  if (!outcome.failure.empty()) {
    outcome.failure = prefixed("type=cache: ", outcome.failure);
    outcome.failure.pop_back();
  }
  if (plan_.stage_in.empty()) co_return outcome;
  const ListFailures request;
  const auto lists = co_await rpc_.call_all(request);
  if (!lists) co_return outcome;
  for (const std::vector<std::string>& lines : *lists) outcome.add({.warnings = lines});
  co_return outcome;
}

}  // namespace cistern::lazy
