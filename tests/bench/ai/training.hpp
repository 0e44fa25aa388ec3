// A short run of simulated accelerators. Each has readers of its own, and sleeps in place of
// computing. They take each step together, as in data-parallel training.
#pragma once

#include <functional>

#include "tests/bench/ai/samples.hpp"

namespace bench::ai {

struct Checkpointing {
  /// The accelerators wait for this.
  std::function<void()> capture;
  /// This follows it, beside them.
  std::function<void()> complete;
};

struct Trial {
  /// The share of their time that the accelerators computed for, from the first batch on.
  double busy = 0;
  double bytes_per_second = 0;
  /// What the machine's disks gave, over what the readers took. A cache would bring it below 1.
  double from_disk = 0;
  /// Zero without a checkpoint.
  double checkpoint_seconds = 0;
};

/// A `load` of 2.5 is 3 accelerators that each take 3 / 2.5 times as long over a batch; where the
/// files are too few for so many, it is fewer and faster ones. A trial takes one checkpoint, if
/// any, at its start. It lasts until that is complete, and for at least `seconds` and a few steps.
Trial train(TrainingSet& set, double load, double seconds, const Checkpointing* checkpointing);

/// The same for one accelerator that needs no time.
Trial read_flat_out(TrainingSet& set, double seconds);

}  // namespace bench::ai
