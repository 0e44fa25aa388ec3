// The inodes of one shard that prepared transactions hold.
//
// Transactions prepare their shards in ascending order and take each shard's locks all at once, so
// waiting cannot deadlock.
#pragma once

#include <map>
#include <span>

#include "bbd/worker/metadata/steps.hpp"
#include "common/async/sync.hpp"

namespace cistern::metadata {

class TransactionLocks {
 public:
  explicit TransactionLocks(Clock& clock) : released_(clock) {}

  /// TransactionId{} if there is none.
  [[nodiscard]] TransactionId holder(InodeId inode) const;
  /// Returns once no transaction holds any of the inodes. EIO if one's driver stays away.
  Async<> wait(std::span<const InodeId> inodes);

  void take(const Steps& steps, TransactionId transaction);
  void on_taken(std::function<void()> observer) { observer_ = std::move(observer); }
  void release(TransactionId transaction);

 private:
  Signal released_;
  std::function<void()> observer_;
  std::map<InodeId, TransactionId> locks_;
};

}  // namespace cistern::metadata
