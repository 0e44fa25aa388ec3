#include "bbd/worker/fuse/kernel_cache_timeouts.hpp"

#include "common/base/checksum.hpp"

namespace cistern::fuse {
namespace {

using metadata::kKernelCacheExpiry;

constexpr double kKernelSeconds =
    std::chrono::duration<double>(metadata::kKernelCacheTimeout).count();
constexpr Duration kSharedTtl = 10s;

uint64_t key_of(const client::Dentry& dentry) {
  return fingerprint(dentry.name) ^ (raw(dentry.directory) * 0x9E3779B97F4A7C15U);
}

}  // namespace

void ExpiringSet::put(uint64_t key, Duration ttl) {
  const Instant now = clock_.now();
  if (keys_.size() >= sweep_at_) {
    std::erase_if(keys_, [&](const auto& entry) { return entry.second <= now; });
    sweep_at_ = (2 * keys_.size()) + 1024;
  }
  keys_[key] = now + ttl;
}

std::optional<Instant> ExpiringSet::until(uint64_t key) const {
  const auto found = keys_.find(key);
  if (found == keys_.end() || found->second <= clock_.now()) return std::nullopt;
  return found->second;
}

double KernelCacheTimeouts::grant(InodeId inode) {
  attributes_.put(raw(inode), kKernelCacheExpiry);
  evicted_.erase(raw(inode));
  last_expiry_ = clock_.now() + kKernelCacheExpiry;
  return kKernelSeconds;
}

double KernelCacheTimeouts::grant(const client::Dentry& dentry) {
  if (shared_.until(raw(dentry.directory))) return 0;
  names_.put(key_of(dentry), kKernelCacheExpiry);
  last_expiry_ = clock_.now() + kKernelCacheExpiry;
  return kKernelSeconds;
}

bool KernelCacheTimeouts::carry_over(const client::Dentry& from, const client::Dentry& to) {
  if (!names_.until(key_of(from))) return false;
  names_.put(key_of(to), kKernelCacheExpiry);
  return true;
}

Task<> KernelCacheTimeouts::forget(const metadata::Recall& recall) {
  if (!recall.names.empty()) shared_.put(raw(recall.inode), kSharedTtl);
  co_await forget_attributes(recall.inode);
  for (const std::string& name : recall.names) {
    const client::Dentry dentry{recall.inode, name};
    co_await forget_name(dentry);
  }
}

Task<> KernelCacheTimeouts::forget_all() {
  co_await sleep_for(clock_, std::max(last_expiry_, clock_.now()) - clock_.now());
}

Task<> KernelCacheTimeouts::forget_attributes(InodeId inode) {
  while (attributes_.until(raw(inode))) {
    // The kernel may not know the inode yet, if the thread that looked it up has still to wake.
    if (notifier_.drop_attributes(inode) || evicted_.until(raw(inode))) {
      attributes_.erase(raw(inode));
    } else {
      co_await sleep_for(clock_, 1ms);
    }
  }
}

Task<> KernelCacheTimeouts::forget_name(client::Dentry dentry) {
  const std::optional<Instant> expiry = names_.until(key_of(dentry));
  if (!expiry) co_return;
  const bool returned = co_await notifier_.drop_name(dentry, *expiry);
  if (returned && names_.until(key_of(dentry)) == expiry) names_.erase(key_of(dentry));
}

}  // namespace cistern::fuse
