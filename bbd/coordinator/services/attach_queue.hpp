// The line of pending jobs that want persistent buffers, first come first served.
//
// It only keeps a job from taking nodes on which it would wait. What holds jobs apart is the
// records, so this one is not recorded, and a place in it lapses.
#pragma once

#include <list>

#include "bbd/coordinator/lifecycle/attachments.hpp"
#include "common/async/clock.hpp"

namespace cistern::coordinator {

class AttachQueue {
 public:
  explicit AttachQueue(Clock& clock) : clock_(clock) {}

  /// Takes a place in the line, or keeps it. True if the job may go on to wait for nodes.
  /// `is_free` says that no job which has started is in its way.
  bool ask(uint32_t job, const std::vector<Use>& uses, bool is_free) {
    const Instant now = clock_.now();
    line_.remove_if([&](const Place& place) { return place.until <= now; });
    auto own = std::ranges::find(line_, job, &Place::job);
    if (own == line_.end()) {
      if (std::ranges::count(line_, false, &Place::called) >= kMaxWaiting) return true;
      own = line_.insert(own, {job, uses});
    }
    own->called = is_free && std::none_of(line_.begin(), own, [&](const Place& earlier) {
                    return conflict(uses, earlier.uses);
                  });
    own->until = now + (own->called ? kCalledTtl : kWaitingTtl);
    return own->called;
  }

  void leave(uint32_t job) {
    line_.remove_if([job](const Place& place) { return place.job == job; });
  }

 private:
  /// Slurm runs 128 stage-in hooks at once, and these must leave enough for other jobs.
  static constexpr ptrdiff_t kMaxWaiting = 64;
  static constexpr Duration kWaitingTtl = 10s;
  static constexpr Duration kCalledTtl = 5min;

  struct Place {
    uint32_t job = 0;
    std::vector<Use> uses;
    bool called = false;
    Instant until{};
  };

  Clock& clock_;
  std::list<Place> line_;
};

}  // namespace cistern::coordinator
