// Counts the runs that crashed on a version, for max_restarts=.
//
// A restore begins an attempt, which is recorded as a directory under .restarts, beside the
// versions. A save or a close ends the attempt and removes it. If a later run still finds it, the
// earlier run either crashed or was stopped from outside. It was stopped from outside if every rank
// got SIGTERM, as in a preemption, so each rank leaves a marker when it gets that signal. After a
// crash the launcher sends SIGTERM to the other ranks, but the one that crashed never gets it.
#pragma once

#include <memory>

#include "common/control/checkpoint_protocol.hpp"
#include "libckpt/base/group.hpp"
#include "libckpt/base/signals.hpp"

namespace cistern::ckpt {

/// A Restorer owns one. It does nothing unless the checkpoint set has max_restarts=.
class Restarts {
 public:
  Restarts(Group& group, const CheckpointSet& checkpoint_set)
      : group_(group), checkpoint_set_(checkpoint_set) {}

  /// Local. True if max_restarts= runs have crashed on the save with this sequence number.
  [[nodiscard]] bool has_reached_limit(uint64_t sequence) const;
  /// Local. Clears the count of crashes on that save.
  void clear_count(uint64_t sequence) const;

  /// Collective. Records that this run has restored the save with this sequence number.
  void begin_attempt(uint64_t sequence);
  /// Ends this run's attempt, if it has one, and then clears the counts of all saves. Call it on
  /// all ranks.
  void end_attempt();

 private:
  [[nodiscard]] std::string directory() const;

  Group& group_;
  const CheckpointSet& checkpoint_set_;
  std::unique_ptr<SigtermMarker> sigterm_marker_;
  /// The directory of this run's attempt, or empty if there is none.
  std::string attempt_directory_;
};

}  // namespace cistern::ckpt
