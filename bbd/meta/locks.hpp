// The inodes of one shard that prepared transactions hold.
//
// Transactions prepare their shards in ascending order and take each shard's locks all at once, so
// waiting cannot deadlock. A lock expires, so a transaction whose driver died holds nobody for
// good.
#pragma once

#include <map>
#include <span>

#include "bbd/meta/protocol.hpp"
#include "common/async/sync.hpp"

namespace cistern::meta {

class Locks {
 public:
  explicit Locks(Clock& clock) : clock_(clock), released_(clock) {}

  /// Returns once no transaction holds the inode.
  Task<> wait(InodeId inode);
  /// Returns once no other transaction holds any of the steps' inodes.
  Task<> wait(const Steps& steps, TransactionId own);

  void take(const Steps& steps, TransactionId transaction);
  void release(TransactionId transaction);

 private:
  struct Lock {
    TransactionId holder;
    Instant expiry;
  };

  Task<> wait_for_all(std::span<const InodeId> inodes, TransactionId own);

  Clock& clock_;
  Signal released_;
  std::map<InodeId, Lock> locks_;
};

}  // namespace cistern::meta
