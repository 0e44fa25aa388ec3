// Adds up the traces of a run's workers, and finds the gaps in them. The resulting Analysis is the
// input of every form of the report. common/report/trace.hpp says what a trace is.
#pragma once

#include <span>

#include "common/control/report_protocol.hpp"
#include "common/report/trace.hpp"

namespace cistern::report {

/// The sum of the traces of one node, or of all nodes.
struct Totals {
  /// The node's name, or "all".
  std::string name;
  /// All series in one Analysis have the same slots.
  TimeSeries series;
  Tally tally = Tally::zeroed();
  Intercepted intercepted{};
  uint64_t peak_bytes = 0;
  uint32_t gpus = 0;
  std::string gpu_failure{};
};

/// A period of which a node has left no trace, so that the figures may miss some of its work.
struct Gap {
  /// The worker was restarted, the node was lost, or the worker's last trace never arrived.
  enum class Why : uint8_t { kRestarted, kLost, kSilent };

  std::string node;
  Why why = Why::kRestarted;
  int64_t from_ns = 0;
  int64_t to_ns = 0;
};

struct Analysis {
  Run run;
  std::vector<Totals> nodes{};
  /// The sum over `nodes`. Its peak and its waits are sums too, though they need not have come at
  /// one time.
  Totals whole{};
  SaveLog checkpoints{};
  std::vector<Gap> gaps{};

  /// True once the job has ended.
  [[nodiscard]] bool is_over() const { return run.timestamps.ended_ns != 0; }
  /// Returns when the drain ended, or the present time if it has not.
  [[nodiscard]] int64_t last_ns() const;
  /// These return how long the job's run, its stage-in and its drain have taken so far.
  [[nodiscard]] int64_t run_ns() const;
  [[nodiscard]] int64_t stage_in_ns() const;
  [[nodiscard]] int64_t drain_ns() const;
  /// Returns `waited_ns` as a fraction of the run time, from 0 to 1.
  [[nodiscard]] double share(uint64_t waited_ns) const;
  [[nodiscard]] uint64_t capacity_bytes() const { return run.bytes_per_node * nodes.size(); }
};

/// Decodes traces. It leaves out malformed ones, which then show as gaps.
std::vector<Trace> unpack(std::span<const PackedTrace> packed);

/// `traces` has one list for each of the run's nodes, with that node's traces oldest first.
Analysis analyse(Run run, std::span<const std::vector<Trace>> traces);

/// Returns the mean GPU utilisation in a slot, or nothing if it has no sample.
std::optional<double> gpu_percent(const Slot& slot);

/// True if `save` was not drained, and a later version of its checkpoint was.
bool is_superseded(const SaveLog& log, const Save& save);

}  // namespace cistern::report
