// What the kernel has been told that it may remember, and how that is taken back.
//
// Taking a name back can block, so it is waited for only until the promise has expired by itself.
#pragma once

#include <unordered_map>

#include "bbd/worker/fuse/kernel_notifier.hpp"

namespace cistern::fuse {

/// Keys, each until an instant.
class Expiring {
 public:
  explicit Expiring(Clock& clock) : clock_(clock) {}

  void put(uint64_t key, Duration term);
  /// Nothing once that has passed.
  [[nodiscard]] std::optional<Instant> until(uint64_t key) const;
  void erase(uint64_t key) { keys_.erase(key); }

 private:
  Clock& clock_;
  std::unordered_map<uint64_t, Instant> keys_;
  size_t sweep_at_ = 0;
};

class KernelCacheTimeouts final : public client::KernelCache {
 public:
  KernelCacheTimeouts(Clock& clock, KernelNotifier& notifier)
      : clock_(clock), notifier_(notifier) {}

  /// Each returns the seconds for which the kernel may keep it. Only for what is leased.
  double grant(InodeId inode);
  double grant(const client::Dentry& place);
  [[nodiscard]] bool is_granted(InodeId inode) const {
    return attributes_.until(raw(inode)).has_value();
  }
  /// Comes before a rename, which takes what is left of a promise along. True if anything is.
  bool carry(const client::Dentry& from, const client::Dentry& to);
  /// The kernel has let the inode go by itself.
  void note_evicted(InodeId inode) { evicted_.put(raw(inode), metadata::kKernelHorizon); }

  Task<> forget(const metadata::Recall& recall) override;
  Task<> forget_all() override;

 private:
  Task<> forget_attributes(InodeId inode);
  Task<> forget_name(client::Dentry place);

  Clock& clock_;
  KernelNotifier& notifier_;
  Expiring attributes_{clock_};
  Expiring evicted_{clock_};
  Expiring names_{clock_};
  /// Directories whose names another node changes. No more of those are promised.
  Expiring shared_{clock_};
  Instant last_expiry_{};
};

}  // namespace cistern::fuse
