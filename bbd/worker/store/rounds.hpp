// Runs a job that brings something up to date, one round at a time, until it has succeeded.
#pragma once

#include "common/async/sync.hpp"

namespace cistern::store {

class Rounds {
 public:
  /// A round covers every change that was noted before it began. EIO is worth waiting out.
  Rounds(Clock& clock, std::function<Async<>()> round)
      : clock_(clock), round_(std::move(round)), ended_(clock) {}
  Rounds(const Rounds&) = delete;
  Rounds& operator=(const Rounds&) = delete;
  ~Rounds() { clock_.cancel(timer_); }

  /// Changes gather for a moment, unless a round is hurried.
  void note_change();
  void hurry();
  /// Returns once all changes so far are covered, or with the reason why not, within a minute.
  Async<> catch_up();

 private:
  void start_in(Duration delay);
  Task<> run();

  Clock& clock_;
  std::function<Async<>()> round_;
  uint64_t noted_ = 0;
  uint64_t covered_ = 0;
  uint64_t hurried_ = 0;
  bool running_ = false;
  uint64_t rounds_begun_ = 0;
  uint64_t rounds_ended_ = 0;
  Status last_ = kDone;
  Signal ended_;
  TimerId timer_{};
};

}  // namespace cistern::store
