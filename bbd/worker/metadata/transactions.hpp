// Two-phase commit, which is the one mechanism for changes that span shards.
//
// The member that runs a transaction is its *driver*. First each shard checks its own steps, and
// syncs them as *prepared*. The driver then syncs its *intent*, the record that commits the
// transaction, and has each shard apply its steps. Such a change is synced before it returns.
//
// A driver that is left with an intent carries it out again. A shard that is left with prepared
// steps asks the driver whether the transaction is still alive, and aborts it if not.
#pragma once

#include <set>

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {

/// Drives transactions, and recovers unfinished ones. The MetadataServer owns one. NameRequests
/// serves the shards' side, Prepare and Conclude.
class Transactions {
 public:
  /// Intents are logged in `shard`, which is this member's own.
  Transactions(Clock& clock, fabric::Rpc& rpc, Shard& shard);
  Transactions(const Transactions&) = delete;
  Transactions& operator=(const Transactions&) = delete;
  ~Transactions() { clock_.cancel(review_); }

  /// Within 1 s, takes up any transactions that a crash or a lost message has left unfinished. That
  /// is repeated each second for as long as there are any.
  void review_soon();

 private:
  Async<> drive(const Drive& request);
  Async<> prepare_everywhere(TransactionId transaction, const Steps& steps, Requester requester);
  Async<> apply_everywhere(TransactionId transaction, const Steps& steps, Requester requester);
  /// Carries out an intent that an earlier attempt did not complete.
  Task<> resume(TransactionId transaction, Steps steps);
  /// Asks the driver about a transaction that is prepared here, and aborts it if it is not alive.
  Task<> query_driver(TransactionId transaction);
  void review();
  Async<std::vector<TransactionId>> list(const ListTransactions& request);

  Clock& clock_;
  fabric::Rpc& rpc_;
  Shard& shard_;
  /// The transactions for which drive() or resume() is running.
  std::set<TransactionId> driving_;
  /// The transactions for which query_driver() is running.
  std::set<TransactionId> querying_;
  TimerId review_{};
  log::Recurring unfinished_;
};

}  // namespace cistern::metadata
