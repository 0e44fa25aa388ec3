#include "bbd/worker/metadata/file_locks.hpp"

#include <algorithm>

namespace cistern::metadata {
namespace {

constexpr Duration kLockWaitTimeout = 10s;
constexpr Duration kCloseTimeout = 500ms;
constexpr size_t kMaxLocksPerFile = 65'536;

}  // namespace

std::optional<FileLock> LockList::find_conflict(const FileLock& wanted) const {
  if (wanted.type == FileLock::Type::kNone) return std::nullopt;
  const auto found = std::ranges::find_if(locks_, [&](const FileLock& held) {
    return held.owner != wanted.owner && held.owner.is_flock == wanted.owner.is_flock &&
           held.begin < wanted.end && wanted.begin < held.end &&
           std::max(held.type, wanted.type) == FileLock::Type::kExclusive;
  });
  return found == locks_.end() ? std::nullopt : std::optional(*found);
}

bool LockList::is_mapped_by_others(NodeId node) const {
  return std::ranges::any_of(
      locks_, [node](const FileLock& held) { return held.mapped && held.owner.node != node; });
}

void LockList::set(const FileLock& lock) {
  for (FileLock& held : locks_)
    held.mapped = held.mapped || (lock.mapped && held.owner.node == lock.owner.node);
  FileLock joined = lock;
  std::vector<FileLock> kept;
  std::erase_if(locks_, [&](const FileLock& held) {
    if (held.begin > lock.end || lock.begin > held.end || held.owner != lock.owner) return false;
    if (held.type == lock.type) {
      joined.begin = std::min(joined.begin, held.begin);
      joined.end = std::max(joined.end, held.end);
    } else {
      if (held.begin < lock.begin) kept.emplace_back(held).end = lock.begin;
      if (held.end > lock.end) kept.emplace_back(held).begin = lock.end;
    }
    return true;
  });
  if (lock.type != FileLock::Type::kNone) kept.push_back(joined);
  locks_.insert(locks_.end(), kept.begin(), kept.end());
}

void LockList::forget(NodeId node) {
  std::erase_if(locks_, [&](const FileLock& lock) { return lock.owner.node == node; });
}

LockRequests::LockRequests(Clock& clock, Shard& shard, Service& service)
    : clock_(clock), shard_(shard), changed_(clock) {
  service.add(this, &LockRequests::set);
  service.add(this, &LockRequests::test);
  service.add(this, &LockRequests::warn_of_close);
}

void LockRequests::forget(NodeId node) {
  for (auto& file : files_) file.second.forget(node);
  std::erase_if(files_, [](const auto& file) { return file.second.all().empty(); });
  changed_.notify_all();
}

Async<> LockRequests::set(const SetLock& request) {
  if (!request.reclaimed) co_await shard_.await_ready();
  FileLock lock = request.lock;
  const std::optional<FileLock> other =
      co_await await_no_conflict(request.inode, lock, clock_.now());
  if (other && !lock.owner.is_flock) co_return fail(EAGAIN);
  if (other) lock.type = FileLock::Type::kNone;

  LockList& locks = files_[request.inode];
  if (lock.type != FileLock::Type::kNone && !request.reclaimed &&
      locks.is_mapped_by_others(lock.owner.node))
    co_return fail(EBUSY);
  if (lock.type != FileLock::Type::kNone && locks.all().size() >= kMaxLocksPerFile) {
    too_many_.warn(fmt::format("a file has {} locks, which is the limit", kMaxLocksPerFile));
    co_return fail(ENOLCK);
  }
  // Wake the waiters only if this owner may be giving something up. Otherwise two of them could
  // wake each other for ever with attempts that fail.
  const auto is_own = [&](const FileLock& held) { return held.owner == lock.owner; };
  if (std::ranges::any_of(locks.all(), is_own)) changed_.notify_all();
  locks.set(lock);
  if (locks.all().empty()) files_.erase(request.inode);
  closing_.erase({request.inode, lock.owner});
  if (other) co_return fail(EAGAIN);
  co_return kDone;
}

Async<std::optional<FileLock>> LockRequests::test(const TestLock& request) {
  co_await shard_.await_ready();
  co_return co_await await_no_conflict(request.inode, request.lock,
                                       clock_.now() + (request.waits ? kLockWaitTimeout : 0s));
}

Status LockRequests::warn_of_close(const WarnOfClose& request) {
  std::erase_if(closing_, [this](const auto& entry) { return entry.second <= clock_.now(); });
  closing_[{request.inode, request.owner}] = clock_.now() + kCloseTimeout;
  return kDone;
}

Task<std::optional<FileLock>> LockRequests::await_no_conflict(InodeId inode, const FileLock& wanted,
                                                              Instant deadline) {
  // A holder that keeps forking keeps closing descriptors too, so the extra wait has a limit.
  const Instant latest = deadline + kCloseTimeout;
  for (;;) {
    const auto file = files_.find(inode);
    const auto other = file == files_.end() ? std::nullopt : file->second.find_conflict(wanted);
    if (!other) co_return other;
    const auto closing = closing_.find({inode, other->owner});
    const Instant until =
        closing == closing_.end() ? deadline : std::clamp(closing->second, deadline, latest);
    if (until <= clock_.now()) co_return other;
    co_await changed_.wait_until(until);
  }
}

}  // namespace cistern::metadata
