// The locks of flock(2) and fcntl(2), which are decided at the file's shard.
//
// A request for a lock never waits for its holder. Whoever wants to wait asks to be told when it
// may be worth trying again, which changes nothing at the shard and so needs no cancelling.
#pragma once

#include <map>

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {

struct LockOwner {
  NodeId node{};
  /// The kernel's number for a process, or for an open file.
  uint64_t id = 0;
  /// The two kinds of lock never meet.
  bool is_flock = false;

  auto operator<=>(const LockOwner&) const = default;
};

struct FileLock {
  enum class Type : uint8_t { kNone, kShared, kExclusive };

  LockOwner owner;
  Type type = Type::kNone;
  uint64_t begin = 0;
  uint64_t end = UINT64_MAX;
  uint32_t pid = 0;
  /// Its node has the file mapped for writing. Once one of a node's locks says so, all of them do.
  bool mapped = false;
};

/// The locks on one file.
class LockList {
 public:
  [[nodiscard]] std::optional<FileLock> in_the_way_of(const FileLock& wanted) const;
  [[nodiscard]] bool is_mapped_by_others(NodeId node) const;
  /// Replaces what its owner has in the range.
  void set(const FileLock& lock);
  void forget(NodeId node);
  [[nodiscard]] const std::vector<FileLock>& all() const { return locks_; }

 private:
  std::vector<FileLock> locks_;
};

/// EAGAIN if another is in the way; the owner of a flock then loses the one that it had, as in
/// Linux. EBUSY if none is, but another node holds a lock and has the file mapped: the two would be
/// using it as memory that they share, which it is not.
struct SetLock {
  static constexpr std::string_view kName = "meta.set_lock";
  using Reply = Done;
  InodeId inode{};
  FileLock lock;
  /// It answers a roll call.
  bool reclaimed = false;
};

/// A lock that is in the way, if any is.
struct TestLock {
  static constexpr std::string_view kName = "meta.test_lock";
  using Reply = std::optional<FileLock>;
  InodeId inode{};
  FileLock lock;
  /// First waits a while for there to be none.
  bool patient = false;
};

/// The kernel tells of an open file's end only after close(2) has returned. This comes before that
/// returns, and has others wait a moment for a lock that may be about to go.
struct WarnOfClose {
  static constexpr std::string_view kName = "meta.warn_of_close";
  using Reply = Done;
  InodeId inode{};
  LockOwner owner;
};

class LockRequests {
 public:
  LockRequests(Clock& clock, Shard& shard, Service& service);

  /// For a worker whose process is gone.
  void forget(NodeId node);

 private:
  Async<> set(const SetLock& request);
  Async<std::optional<FileLock>> test(const TestLock& request);
  Status warn_of_close(const WarnOfClose& request);

  /// Waits until `deadline` for the way to be free, and past it for an owner that is closing.
  Task<std::optional<FileLock>> obstacle(InodeId inode, const FileLock& wanted, Instant deadline);

  Clock& clock_;
  Shard& shard_;
  std::map<InodeId, LockList> files_;
  /// Each until when.
  std::map<std::pair<InodeId, LockOwner>, Instant> closing_;
  Signal changed_;
  log::Recurring too_many_;
};

}  // namespace cistern::metadata
