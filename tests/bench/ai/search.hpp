// Finds the greatest load at which the accelerators stay busy enough, in few trials.
//
// Storage that keeps a load of 4 busy for 45% of the time gives what a load of 2 needs to be busy
// for 90%. So each trial suggests the next, but only a load that has passed one is ever the answer.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

namespace bench::ai {

class Search {
 public:
  /// `supply` is how many accelerators the storage is thought to feed without a pause.
  Search(double least_busy, double supply)
      : least_busy_(least_busy), next_(supply / least_busy * (1 - margin_)) {}

  [[nodiscard]] bool is_over() const { return close_enough_ || trials_ == kMaxTrials; }
  [[nodiscard]] bool has_settled() const { return close_enough_; }
  [[nodiscard]] double next_load() const { return next_; }
  /// Zero if none has passed.
  [[nodiscard]] double best_load() const { return passed_; }

  /// Takes the outcome of a trial at next_load(), and tells whether it has passed.
  bool record(double busy) {
    ++trials_;
    const bool passes = busy >= least_busy_;
    (passes ? passed_ : failed_) = next_;
    const double suggested = next_ * busy / least_busy_;
    close_enough_ = std::min(passes ? suggested : failed_, failed_) <= passed_ * (1 + kPrecision);
    // A stall costs as much at a smaller load, so the steps down grow until one has passed.
    margin_ = passed_ == 0 ? std::min(2 * margin_, 0.5) : kPrecision / 2;
    next_ = suggested * (1 - margin_);
    if (next_ <= passed_ * (1 + (kPrecision / 4)) || next_ >= failed_)
      next_ = std::sqrt(passed_ * failed_);
    return passes;
  }

 private:
  static constexpr int kMaxTrials = 6;
  static constexpr double kPrecision = 0.05;

  double least_busy_;
  double margin_ = kPrecision / 2;
  double next_;
  double passed_ = 0;
  double failed_ = std::numeric_limits<double>::infinity();
  int trials_ = 0;
  bool close_enough_ = false;
};

}  // namespace bench::ai
