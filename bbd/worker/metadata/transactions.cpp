#include "bbd/worker/metadata/transactions.hpp"

#include "common/runtime/log.hpp"

namespace cistern::metadata {
namespace {

constexpr Duration kReviewInterval = 1s;

}  // namespace

Transactions::Transactions(Clock& clock, fabric::Rpc& rpc, Shard& shard)
    : clock_(clock), rpc_(rpc), shard_(shard) {
  rpc.service().add(this, &Transactions::drive);
  rpc.service().add(this, &Transactions::list);
  shard.locks().on_taken([this] { review_soon(); });
}

Async<> Transactions::drive(const Drive& request) {
  const auto& [steps, requester] = request;
  const auto transaction = shard_.issue<TransactionId>();
  driving_.insert(transaction);
  Status outcome = co_await prepare_everywhere(transaction, steps, requester);
  if (outcome) outcome = co_await apply_everywhere(transaction, steps, requester);
  driving_.erase(transaction);
  review_soon();
  co_return outcome;
}

Async<> Transactions::prepare_everywhere(TransactionId transaction, const Steps& steps,
                                         Requester requester) {
  const std::map<NodeId, Steps> parts = by_shard(steps);
  for (auto part = parts.begin(); part != parts.end(); ++part) {
    const Prepare prepare{transaction, part->second, requester};
    const Status prepared = co_await rpc_.call(part->first, prepare);
    if (prepared) continue;
    const Conclude abandon{transaction};
    for (auto locked = parts.begin(); locked != part; ++locked) {
      std::ignore = co_await rpc_.call(locked->first, abandon);  // If this fails, it queries us.
    }
    co_return prepared;
  }
  co_return kDone;
}

/// Commits a prepared transaction. Once logged, the intent stands even if this fails, and review()
/// resumes it.
Async<> Transactions::apply_everywhere(TransactionId transaction, const Steps& steps,
                                       Requester requester) {
  const Epoch epoch = shard_.epoch();
  CO_TRY(co_await shard_.log_intent(transaction, steps));
  CO_TRY(co_await shard_.journal().sync());
  const std::map<NodeId, Steps> parts = by_shard(steps);
  const Conclude apply{transaction, true, requester};
  Status outcome = kDone;
  for (const auto& part : parts) {
    const Status applied = co_await rpc_.call(part.first, apply);
    if (!applied) outcome = applied;
  }
  CO_TRY(outcome);
  // The intent may be erased only once every shard's part is synced. This shard's needs no sync,
  // since it comes before that erasure in the same journal.
  const Sync sync;
  for (const auto& part : parts) {
    if (part.first == rpc_.self()) continue;
    CO_TRY(co_await rpc_.call(part.first, sync));
    CO_TRY(rpc_.check_intact(part.first, epoch));
  }
  const Steps none;  // An intent with no steps erases the earlier one.
  co_return co_await shard_.log_intent(transaction, none);
}

void Transactions::review_soon() {
  if (review_ != TimerId{}) return;
  review_ = clock_.after(kReviewInterval, [this] {
    review_ = {};
    review();
  });
}

void Transactions::review() {
  const std::map<TransactionId, Steps> intents = shard_.state().intents;
  const std::map<TransactionId, Steps> prepared = shard_.state().prepared;
  if (!intents.empty() || !prepared.empty()) review_soon();
  if (shard_.epoch() == Epoch{}) return;
  for (const auto& [transaction, steps] : intents) {
    if (driving_.insert(transaction).second) detach(resume(transaction, steps));
  }
  for (const auto& [transaction, steps] : prepared) {
    if (querying_.insert(transaction).second) detach(query_driver(transaction));
  }
}

Task<> Transactions::resume(TransactionId transaction, Steps steps) {
  const Status applied = co_await apply_everywhere(transaction, steps, std::nullopt);
  if (!applied) unfinished_.warn("a change is still unfinished: " + applied.error().message);
  driving_.erase(transaction);
}

Task<> Transactions::query_driver(TransactionId transaction) {
  const ListTransactions request;
  const auto alive = co_await rpc_.call(home_of(transaction), request);
  const Conclude abandon{transaction};
  if (alive && std::ranges::count(*alive, transaction) == 0)
    std::ignore = co_await rpc_.call(rpc_.self(), abandon);
  querying_.erase(transaction);
}

Async<std::vector<TransactionId>> Transactions::list(const ListTransactions& /*request*/) {
  std::vector<TransactionId> alive(driving_.begin(), driving_.end());
  for (const auto& intent : shard_.state().intents) alive.push_back(intent.first);
  // A replica holder may still have an intent that a loss of power took from this journal. Sync
  // first, so that a failover cannot revive a transaction which this reply leaves out. The sync
  // replaces that replica with this journal.
  CO_TRY(co_await shard_.journal().sync());
  co_return alive;
}

}  // namespace cistern::metadata
