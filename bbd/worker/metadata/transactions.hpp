// The one mechanism for changes that may span shards: a two-phase commit.
//
// Each shard syncs its part as prepared. The driver then syncs its intent, which decides, and has
// each apply its part. A shard that is left with a prepared part asks the driver whether the
// transaction is still alive. Such a change is synced before it returns.
#pragma once

#include <set>

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {

class Transactions {
 public:
  /// Intents are logged in `shard`, this worker's own.
  Transactions(Clock& clock, fabric::Rpc& rpc, Shard& shard);
  Transactions(const Transactions&) = delete;
  Transactions& operator=(const Transactions&) = delete;
  ~Transactions() { clock_.cancel(review_); }

  /// Sets about the transactions that a death or a lost message has left unfinished, if there are
  /// any.
  void review_soon();

 private:
  Async<> drive(const Drive& request);
  Async<> prepare_everywhere(TransactionId transaction, const Steps& steps, Requester requester);
  Async<> apply_everywhere(TransactionId transaction, const Steps& steps, Requester requester);
  Task<> resume(TransactionId transaction, Steps steps);
  Task<> ask_after(TransactionId transaction);
  void review();
  Async<std::vector<TransactionId>> list(const ListTransactions& request);

  Clock& clock_;
  fabric::Rpc& rpc_;
  Shard& shard_;
  /// Those that a task here is driving, and asking after.
  std::set<TransactionId> driving_;
  std::set<TransactionId> asking_;
  TimerId review_{};
  log::Recurring unfinished_;
};

}  // namespace cistern::metadata
