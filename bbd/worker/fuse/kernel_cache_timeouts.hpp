// Tracks the names and attributes that the kernel may cache, and invalidates them on a recall.
//
// A reply may *grant* the kernel a cache timeout of one second for something that this node has
// under a lease. The lease cannot be given back until the kernel has forgotten that too.
// Invalidating a name can block, so a recall waits for it only until the timeout
// has expired anyway.
#pragma once

#include <unordered_map>

#include "bbd/worker/fuse/kernel_notifier.hpp"
#include "bbd/worker/metadata/mount_protocol.hpp"

namespace cistern::fuse {

/// A set of keys, each of which expires at its own time.
class ExpiringSet {
 public:
  explicit ExpiringSet(Clock& clock) : clock_(clock) {}

  /// Adds or renews a key, which then expires after `ttl`.
  void put(uint64_t key, Duration ttl);
  /// Returns when a key expires. Empty if it is absent or has expired.
  [[nodiscard]] std::optional<Instant> until(uint64_t key) const;
  void erase(uint64_t key) { keys_.erase(key); }

 private:
  Clock& clock_;
  std::unordered_map<uint64_t, Instant> keys_;
  /// The size at which expired keys are next removed.
  size_t sweep_at_ = 0;
};

/// Each mount has one, in its Mounted. It remembers a grant for 1.25 s, by when the kernel's
/// timeout has certainly expired.
class KernelCacheTimeouts final : public client::KernelCache {
 public:
  KernelCacheTimeouts(Clock& clock, KernelNotifier& notifier)
      : clock_(clock), notifier_(notifier) {}

  /// Returns the timeout for an inode's attributes, in seconds. They must be under a lease.
  double grant(InodeId inode);
  /// Returns the timeout for a name, which must be under a lease. It is 0 if another node has
  /// changed names in the directory in the last 10 s.
  double grant(const client::Dentry& dentry);
  /// True if the kernel may still be caching the inode's attributes.
  [[nodiscard]] bool is_granted(InodeId inode) const {
    return attributes_.until(raw(inode)).has_value();
  }
  /// Call it before a rename, since the kernel keeps the old name's timeout for the new name. True
  /// if the old name has one.
  bool carry_over(const client::Dentry& from, const client::Dentry& to);
  /// Call it when the kernel has dropped the inode by itself, and so has nothing to invalidate.
  void note_evicted(InodeId inode) { evicted_.put(raw(inode), metadata::kKernelCacheExpiry); }

  Task<> forget(const metadata::Recall& recall) override;
  /// Only waits until every timeout granted so far has expired.
  Task<> forget_all() override;

 private:
  Task<> forget_attributes(InodeId inode);
  Task<> forget_name(client::Dentry dentry);

  Clock& clock_;
  KernelNotifier& notifier_;
  ExpiringSet attributes_{clock_};
  ExpiringSet evicted_{clock_};
  ExpiringSet names_{clock_};
  /// Directories whose names another node changes. Their names get no more timeouts.
  ExpiringSet shared_{clock_};
  /// When the last grant expires.
  Instant last_expiry_{};
};

}  // namespace cistern::fuse
