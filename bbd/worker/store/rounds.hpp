// Runs a background job that brings something up to date, such as a replica, whenever that has
// changed.
//
// Each run of the job is a *round*, and only one runs at a time. A round that succeeds covers every
// change that was noted before it began. A round that fails is tried again after 1 s.
#pragma once

#include "common/async/sync.hpp"

namespace cistern::store {

/// The object whose job it runs owns it. Do not destroy it while a round is running.
class Rounds {
 public:
  /// `round` is the job. It should fail with EIO if the cause may pass, since catch_up() then waits
  /// for the next round.
  Rounds(Clock& clock, std::function<Async<>()> round)
      : clock_(clock), round_(std::move(round)), ended_(clock) {}
  Rounds(const Rounds&) = delete;
  Rounds& operator=(const Rounds&) = delete;
  ~Rounds() { clock_.cancel(timer_); }

  /// Schedules a round. It starts after 200 ms, so that it covers more changes.
  void note_change();
  /// Starts the round for the changes noted so far without that delay, or as soon as the running
  /// round ends.
  void hurry();
  /// Hurries, and waits until all changes noted so far are covered. Fails as soon as a new round
  /// fails with an error other than EIO, and otherwise after 60 s.
  Async<> catch_up();

 private:
  void start_in(Duration delay);
  Task<> run();

  Clock& clock_;
  std::function<Async<>()> round_;
  /// Counts of changes: all that were noted, those that are covered, and those that were hurried.
  uint64_t noted_ = 0;
  uint64_t covered_ = 0;
  uint64_t hurried_ = 0;
  bool running_ = false;
  uint64_t rounds_begun_ = 0;
  uint64_t rounds_ended_ = 0;
  /// The result of the last round.
  Status last_ = kDone;
  Signal ended_;
  TimerId timer_{};
};

}  // namespace cistern::store
