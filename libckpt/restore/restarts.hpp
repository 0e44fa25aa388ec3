// Counts the runs that crashed on a version, for max_restarts=.
//
// A restore begins a try, which is a directory beside the versions. A save or a close ends it. A
// try that is still there when a later run looks was cut short, by a crash or from outside. It was
// from outside if every rank got SIGTERM, as in a preemption. After a crash the launcher sends that
// to the others, but the rank that crashed never has it.
#pragma once

#include <memory>

#include "common/control/checkpoint_protocol.hpp"
#include "libckpt/base/group.hpp"
#include "libckpt/base/signals.hpp"

namespace cistern::ckpt {

/// It does nothing unless the stream has max_restarts=.
class Restarts {
 public:
  Restarts(Group& group, const CheckpointSet& checkpoint_set)
      : group_(group), checkpoint_set_(checkpoint_set) {}

  /// Local. Whether as many runs as are allowed have crashed on the save with this sequence.
  [[nodiscard]] bool is_spent(uint64_t sequence) const;
  /// Local. Clears that count.
  void forget(uint64_t sequence) const;

  /// Collective.
  void begin_try(uint64_t sequence);
  /// On all ranks.
  void end_try();

 private:
  [[nodiscard]] std::string directory() const;

  Group& group_;
  const CheckpointSet& checkpoint_set_;
  std::unique_ptr<SigtermMarker> sigterm_marker_;
  /// The directory of this run's try.
  std::string try_;
};

}  // namespace cistern::ckpt
