// The queue of pending jobs that want persistent buffers, first come first served.
//
// The queue only keeps a job from taking nodes on which it would then wait. The records are what
// keeps conflicting jobs apart, so the queue is not stored, and its entries expire.
#pragma once

#include <list>

#include "bbd/coordinator/lifecycle/attachments.hpp"
#include "common/async/clock.hpp"

namespace cistern::coordinator {

/// PersistentRegistry owns the one instance.
class AttachQueue {
 public:
  explicit AttachQueue(Clock& clock) : clock_(clock) {}

  /// Adds a job to the queue, or renews its entry. Returns true if the job may go on to wait for
  /// nodes: it is free and conflicts with no earlier entry, or the queue is full. `is_free` says
  /// that no job which has started conflicts with it.
  bool ask(uint32_t job, const std::vector<PersistentUse>& uses, bool is_free) {
    const Instant now = clock_.now();
    queue_.remove_if([&](const Entry& entry) { return entry.expires <= now; });
    auto own = std::ranges::find(queue_, job, &Entry::job);
    if (own == queue_.end()) {
      if (std::ranges::count(queue_, false, &Entry::granted) >= kMaxWaiting) return true;
      own = queue_.insert(own, {job, uses});
    }
    own->granted = is_free && std::none_of(queue_.begin(), own, [&](const Entry& earlier) {
                     return conflict(uses, earlier.uses);
                   });
    own->expires = now + (own->granted ? kGrantedTtl : kWaitingTtl);
    return own->granted;
  }

  void leave(uint32_t job) {
    queue_.remove_if([job](const Entry& entry) { return entry.job == job; });
  }

 private:
  /// Slurm runs 128 stage-in hooks at once, and waiting jobs must leave enough for other jobs.
  static constexpr ptrdiff_t kMaxWaiting = 64;
  static constexpr Duration kWaitingTtl = 10s;
  static constexpr Duration kGrantedTtl = 5min;

  struct Entry {
    uint32_t job = 0;
    std::vector<PersistentUse> uses;
    bool granted = false;
    Instant expires{};
  };

  Clock& clock_;
  std::list<Entry> queue_;
};

}  // namespace cistern::coordinator
