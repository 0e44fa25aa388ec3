// Adds the traces of a run's workers up, and finds what is missing from them.
#pragma once

#include <span>

#include "common/control/report_protocol.hpp"
#include "common/report/trace.hpp"

namespace cistern::report {

/// What was measured on one node, or on all.
struct Account {
  std::string name;
  /// The series of one run all have the same slots.
  TimeSeries series;
  Tally tally = Tally::zeroed();
  uint64_t peak_bytes = 0;
  uint32_t gpus = 0;
  std::string gpu_trouble{};
};

/// A time in which a node may have done what no figure includes.
struct Gap {
  enum class Why : uint8_t { kRestarted, kLost, kSilent };

  std::string node;
  Why why = Why::kRestarted;
  int64_t from_ns = 0;
  int64_t to_ns = 0;
};

struct Analysis {
  Run run;
  std::vector<Account> nodes{};
  /// Their sum. So are its peak and its waits, which need not have come at one time.
  Account whole{};
  SaveLog checkpoints{};
  std::vector<Gap> gaps{};

  [[nodiscard]] bool is_over() const { return run.timestamps.ended_ns != 0; }
  /// The end of its drain, or now.
  [[nodiscard]] int64_t last_ns() const;
  /// How long the job has had its buffer, and how long it waited for its stage-in before that.
  [[nodiscard]] int64_t run_ns() const;
  [[nodiscard]] int64_t stage_in_ns() const;
  [[nodiscard]] int64_t drain_ns() const;
  /// Of the run time, from 0 to 1.
  [[nodiscard]] double share(uint64_t waited_ns) const;
  [[nodiscard]] uint64_t capacity_bytes() const { return run.bytes_per_node * nodes.size(); }
};

/// Leaves out those that make no sense, which then show as gaps.
std::vector<Trace> unpack(std::span<const PackedTrace> packed);

/// `traces` has each node's, oldest first.
Analysis analyse(Run run, std::span<const std::vector<Trace>> traces);

/// Empty without a sample.
std::optional<double> gpu_percent(const Slot& slot);

/// A later version was drained in its place.
bool is_superseded(const SaveLog& log, const Save& save);

}  // namespace cistern::report
