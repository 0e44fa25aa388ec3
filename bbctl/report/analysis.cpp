#include "bbctl/report/analysis.hpp"

#include <algorithm>

#include "common/encoding/wire.hpp"

namespace cistern::report {
namespace {

bool is_sensible(const TimeSeries& series) {
  constexpr int64_t kLastSecond = INT64_MAX / kSecondNs;
  return series.first_second >= 0 && series.first_second < kLastSecond && series.slot_seconds > 0 &&
         series.slot_seconds < INT32_MAX && series.slots.size() <= TimeSeries::kMaxSlots;
}

int64_t time_between(int64_t from_ns, int64_t to_ns, int64_t now_ns) {
  return from_ns == 0 ? 0 : std::max<int64_t>((to_ns != 0 ? to_ns : now_ns) - from_ns, 0);
}

/// Takes the job's end from the workers if that is earlier. A coordinator that was down hears of it
/// late.
void correct_end(Timestamps& timestamps, std::span<const std::vector<Trace>> traces) {
  int64_t ended_ns = 0;
  for (const std::vector<Trace>& incarnations : traces) {
    if (!incarnations.empty()) ended_ns = std::max(ended_ns, incarnations.back().job_ended_ns);
  }
  if (ended_ns > std::max(timestamps.running_ns, timestamps.admitted_ns))
    timestamps.ended_ns = std::min(timestamps.ended_ns, ended_ns);
}

TimeSeries zeroed_series(const Analysis& analysis, std::span<const std::vector<Trace>> traces) {
  int64_t slot_seconds = 1;
  for (const std::vector<Trace>& incarnations : traces) {
    for (const Trace& incarnation : incarnations)
      slot_seconds = std::max(slot_seconds, incarnation.series.slot_seconds);
  }
  return TimeSeries::spanning(analysis.run.timestamps.admitted_ns / kSecondNs,
                              analysis.last_ns() / kSecondNs, slot_seconds);
}

Totals totals_of(const RunNode& node, const TimeSeries& zeroed,
                 std::span<const Trace> incarnations) {
  Totals totals{node.name, zeroed};
  for (const Trace& incarnation : incarnations) {
    totals.series.add(incarnation.series);
    totals.tally.add(incarnation.tally);
    totals.intercepted.add(incarnation.intercepted);
    totals.peak_bytes = std::max(totals.peak_bytes, incarnation.peak_bytes);
    totals.gpus = std::max(totals.gpus, incarnation.gpus);
    // That a machine has no NVML does not matter to a job that was given no GPU.
    if (node.gpus > 0 && !incarnation.gpu_failure.empty())
      totals.gpu_failure = incarnation.gpu_failure;
  }
  return totals;
}

void find_gaps(Analysis& analysis, const RunNode& node, std::span<const Trace> incarnations) {
  const Run& run = analysis.run;
  const auto note = [&](Gap::Why why, int64_t from_ns, int64_t to_ns) {
    if (run.timestamps.staging_ns != 0 && to_ns > run.timestamps.staging_ns)
      analysis.gaps.push_back({node.name, why, std::min(from_ns, to_ns), to_ns});
  };
  int64_t known_ns = run.timestamps.admitted_ns;
  for (const Trace& incarnation : incarnations) {
    if (incarnation.restarted) note(Gap::Why::kRestarted, known_ns, incarnation.began_ns);
    known_ns = incarnation.until_ns;
  }
  const bool expects_final_trace = run.phase > Phase::kRunning && run.timestamps.running_ns != 0;
  if (node.lost) {
    note(Gap::Why::kLost, known_ns, analysis.last_ns());
  } else if (incarnations.empty() ||
             (expects_final_trace && incarnations.back().job_ended_ns == 0)) {
    note(Gap::Why::kSilent, known_ns, analysis.last_ns());
  }
}

}  // namespace

int64_t Analysis::last_ns() const {
  return run.timestamps.settled_ns != 0 ? run.timestamps.settled_ns : run.now_ns;
}

int64_t Analysis::run_ns() const {
  return time_between(run.timestamps.running_ns, run.timestamps.ended_ns, run.now_ns);
}

int64_t Analysis::stage_in_ns() const {
  return time_between(run.timestamps.staging_ns, run.timestamps.running_ns, last_ns());
}

int64_t Analysis::drain_ns() const {
  return run.timestamps.running_ns == 0 ? 0 : time_between(run.timestamps.ended_ns, 0, last_ns());
}

double Analysis::share(uint64_t waited_ns) const {
  if (run_ns() == 0) return 0;
  return std::min(static_cast<double>(waited_ns) / static_cast<double>(run_ns()), 1.0);
}

std::vector<Trace> unpack(std::span<const PackedTrace> packed) {
  std::vector<Trace> traces;
  for (const PackedTrace& one : packed) {
    auto trace = wire::decode<Trace>(one.body);
    if (!trace) {  // One that an earlier release stored ends before its last field.
      Bytes whole = one.body;
      std::ranges::copy(wire::encode(Intercepted{}), std::back_inserter(whole));
      trace = wire::decode<Trace>(whole);
    }
    if (trace && is_sensible(trace->series)) traces.push_back(std::move(*trace));
  }
  return traces;
}

Analysis analyse(Run run, std::span<const std::vector<Trace>> traces) {
  correct_end(run.timestamps, traces);
  Analysis analysis{std::move(run)};
  const TimeSeries zeroed = zeroed_series(analysis, traces);
  Totals& whole = analysis.whole = {"all", zeroed};
  for (size_t index = 0; index < traces.size(); ++index) {
    const RunNode& node = analysis.run.nodes.at(index);
    const Totals& totals = analysis.nodes.emplace_back(totals_of(node, zeroed, traces[index]));
    whole.series.add(totals.series);
    whole.tally.add(totals.tally);
    whole.intercepted.add(totals.intercepted);
    whole.peak_bytes += totals.peak_bytes;
    whole.gpus += totals.gpus;
    find_gaps(analysis, node, traces[index]);
  }

  // Several processes may have been the leader, one after another.
  std::vector<const Trace*> leaders;
  for (const std::vector<Trace>& incarnations : traces) {
    for (const Trace& incarnation : incarnations) {
      if (!incarnation.checkpoints.saves.empty()) leaders.push_back(&incarnation);
    }
  }
  std::ranges::sort(leaders, {}, &Trace::until_ns);
  for (const Trace* leader : leaders) {
    for (const Save& save : leader->checkpoints.saves) analysis.checkpoints.note(save);
    analysis.checkpoints.omitted += leader->checkpoints.omitted;
  }
  return analysis;
}

std::optional<double> gpu_percent(const Slot& slot) {
  if (slot.gpu_samples == 0) return std::nullopt;
  return static_cast<double>(slot.gpu_percent_sum) / static_cast<double>(slot.gpu_samples);
}

bool is_superseded(const SaveLog& log, const Save& save) {
  return save.drained_ns == 0 && std::ranges::any_of(log.saves, [&](const Save& other) {
           return other.name == save.name && other.sequence > save.sequence &&
                  other.drained_ns != 0;
         });
}

}  // namespace cistern::report
