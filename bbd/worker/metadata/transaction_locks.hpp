// The locks that prepared transactions hold on one shard's inodes. They exclude readers too.
//
// Transactions prepare their shards in ascending order and take each shard's locks all at once, so
// waiting cannot deadlock.
#pragma once

#include <map>
#include <span>

#include "bbd/worker/metadata/steps.hpp"
#include "common/async/sync.hpp"

namespace cistern::metadata {

/// Each Shard owns one, and refills it from State::prepared after a restart.
class TransactionLocks {
 public:
  explicit TransactionLocks(Clock& clock) : released_(clock) {}

  /// The transaction that has locked the inode, or TransactionId{} if none has.
  [[nodiscard]] TransactionId holder(InodeId inode) const;
  /// Waits until none of the inodes is locked. EIO after 60 s, which means that a transaction's
  /// driver does not answer.
  Async<> wait(std::span<const InodeId> inodes);

  /// Locks the steps' inodes. They must be free, so call it straight after wait().
  void take(const Steps& steps, TransactionId transaction);
  /// Sets a function that is called after each take().
  void on_taken(std::function<void()> observer) { observer_ = std::move(observer); }
  void release(TransactionId transaction);

 private:
  Signal released_;
  std::function<void()> observer_;
  std::map<InodeId, TransactionId> locks_;
};

}  // namespace cistern::metadata
