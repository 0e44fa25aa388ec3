#include "bbd/worker/metadata/transaction_locks.hpp"

#include <algorithm>

namespace cistern::metadata {
namespace {

/// Longer than a driver waits for a silent shard.
constexpr Duration kLockTimeout = 60s;

}  // namespace

TransactionId TransactionLocks::holder(InodeId inode) const {
  const auto lock = locks_.find(inode);
  return lock == locks_.end() ? TransactionId{} : lock->second;
}

Async<> TransactionLocks::wait(std::span<const InodeId> inodes) {
  const auto is_locked = [this](InodeId inode) { return locks_.contains(inode); };
  const bool free = co_await released_.wait_for(
      kLockTimeout, [&] { return std::ranges::none_of(inodes, is_locked); });
  if (!free) co_return fail(EIO, "a worker that is changing a name does not answer");
  co_return kDone;
}

void TransactionLocks::take(const Steps& steps, TransactionId transaction) {
  for (const Step& step : steps) locks_[subject_of(step)] = transaction;
  if (observer_) observer_();
}

void TransactionLocks::release(TransactionId transaction) {
  const size_t released =
      std::erase_if(locks_, [&](const auto& lock) { return lock.second == transaction; });
  if (released > 0) released_.notify_all();
}

}  // namespace cistern::metadata
