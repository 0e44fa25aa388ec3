// The locks of flock(2) and fcntl(2). The file's shard grants them, so they hold across nodes.
//
// SetLock does not wait for a conflicting lock to be released. A client that wants to block sends a
// TestLock with `waits`, and tries again when that returns. Such a wait changes nothing at the
// shard, and so needs no cancelling.
#pragma once

#include <map>

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {

struct LockOwner {
  NodeId node{};
  /// The kernel's number for a process, or for an open file.
  uint64_t id = 0;
  /// True for flock(2), and false for fcntl(2). Locks of the two kinds never conflict.
  bool is_flock = false;

  auto operator<=>(const LockOwner&) const = default;
};

/// A lock on the bytes [begin, end) of a file. To set one of Type::kNone is to unlock them.
struct FileLock {
  enum class Type : uint8_t { kNone, kShared, kExclusive };

  LockOwner owner;
  Type type = Type::kNone;
  uint64_t begin = 0;
  uint64_t end = UINT64_MAX;
  uint32_t pid = 0;
  /// True if the owner's node has the file mapped for writing. Once one of a node's locks says so,
  /// all of its locks on the file do.
  bool mapped = false;
};

/// The locks on one file. The shard has the full list, and a client keeps one of its own locks.
class LockList {
 public:
  /// Returns another owner's lock that conflicts with `wanted`, if there is one.
  [[nodiscard]] std::optional<FileLock> find_conflict(const FileLock& wanted) const;
  /// True if a node other than `node` holds a lock and has the file mapped for writing.
  [[nodiscard]] bool is_mapped_by_others(NodeId node) const;
  /// Replaces whatever the lock's owner has in the lock's range. It does not check for conflicts.
  void set(const FileLock& lock);
  /// Removes all of a node's locks.
  void forget(NodeId node);
  [[nodiscard]] const std::vector<FileLock>& all() const { return locks_; }

 private:
  std::vector<FileLock> locks_;
};

/// From a client to the file's shard: takes, changes or releases a lock.
///
/// EAGAIN if another lock conflicts. The owner of a flock then loses the one that it had, as in
/// Linux. EBUSY if none conflicts, but another node holds a lock and has the file mapped: the two
/// would be using the file as shared memory, which does not work across nodes.
struct SetLock {
  static constexpr std::string_view kName = "meta.set_lock";
  using Reply = Done;
  InodeId inode{};
  FileLock lock;
  /// True if the client already had the lock, and repeats it in answer to a ReclaimState.
  bool reclaimed = false;
};

/// From a client to the file's shard. The reply is a lock that conflicts with `lock`, if any does.
struct TestLock {
  static constexpr std::string_view kName = "meta.test_lock";
  using Reply = std::optional<FileLock>;
  InodeId inode{};
  FileLock lock;
  /// If true, the shard first waits up to 10 s for the conflicts to end.
  bool waits = false;
};

/// From a client to the file's shard, before close(2) returns: `owner` may be about to lose its
/// locks. The kernel reports the end of an open file only after close(2) has returned. So requests
/// that conflict with those locks wait up to 500 ms for them to go, instead of failing at once.
struct WarnOfClose {
  static constexpr std::string_view kName = "meta.warn_of_close";
  using Reply = Done;
  InodeId inode{};
  LockOwner owner;
};

/// Serves the requests above, and keeps the locks on one shard's files. They are not journaled. The
/// MetadataServer owns one.
class LockRequests {
 public:
  LockRequests(Clock& clock, Shard& shard, Service& service);

  /// Releases the locks of a node whose process is gone.
  void forget(NodeId node);

 private:
  Async<> set(const SetLock& request);
  Async<std::optional<FileLock>> test(const TestLock& request);
  Status warn_of_close(const WarnOfClose& request);

  /// Waits until no lock conflicts with `wanted`, or until `deadline`. It waits up to 500 ms longer
  /// for an owner that is closing the file. Returns the lock that still conflicts, if any.
  Task<std::optional<FileLock>> await_no_conflict(InodeId inode, const FileLock& wanted,
                                                  Instant deadline);

  Clock& clock_;
  Shard& shard_;
  std::map<InodeId, LockList> files_;
  /// The owners named by a WarnOfClose, and until when others wait for each.
  std::map<std::pair<InodeId, LockOwner>, Instant> closing_;
  /// Wakes the waiting requests when a lock may have been released.
  Signal changed_;
  log::Recurring too_many_;
};

}  // namespace cistern::metadata
