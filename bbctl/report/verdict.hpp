// Says whether storage held a run back, and what to do about it.
//
// It goes by the node that waited longest, since the others of a parallel job wait for that one.
#pragma once

#include "bbctl/report/analysis.hpp"

namespace cistern::report {

struct Verdict {
  /// Whether storage held the job back. Empty if the job has not run, or nothing is known of it.
  std::optional<bool> held_back{};
  /// What the deciding node waited for most, if its waits held the job back.
  std::optional<Cause> cause{};
  /// The verdict, as the report prints it.
  std::string sentence{};
  /// Further advice, beyond what `sentence` gives.
  std::vector<std::string> advice{};
};

Verdict judge(const Analysis& analysis);

/// Returns the node that waited longest.
const Totals& slowest(const Analysis& analysis);

/// Returns what the figures leave out, a sentence each.
std::vector<std::string> blind_spots(const Analysis& analysis);

}  // namespace cistern::report
