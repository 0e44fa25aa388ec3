#include "bbctl/report/verdict.hpp"

#include <algorithm>

#include "bbctl/report/words.hpp"
#include "common/base/text.hpp"

namespace cistern::report {
namespace {

/// A job is held back by this share of its time, if that is also long enough to matter.
constexpr double kHeavyShare = 0.10;
constexpr int64_t kMinWaitNs = kSecondNs;
constexpr int64_t kMinStagingNs = 10 * kSecondNs;
/// A cause other than the main one gets advice if it takes this share of the time.
constexpr double kNotableShare = 0.05;
constexpr double kBusyGpuPercent = 90;
constexpr double kIdleGpuPercent = 50;

uint64_t waited_ns(const Totals& node) { return node.series.total().waited_ns; }

bool waits_heavily(const Analysis& analysis, const Totals& node) {
  return waited_ns(node) >= kMinWaitNs && analysis.share(waited_ns(node)) >= kHeavyShare;
}

/// True if the node's GPUs stay busy while its loaders read. Other nodes' GPUs say nothing, since
/// they also count as busy while they spin in a collective.
bool hides_its_waits(const Totals& node) {
  return gpu_percent(node.series.total()).value_or(0) >= kBusyGpuPercent;
}

/// Returns staging's share of the staging and run times together, or 0 if it is too small to
/// matter.
double heavy_share_of(const Analysis& analysis, int64_t staging_ns) {
  if (staging_ns < kMinStagingNs) return 0;
  const double share = seconds_of(staging_ns) / seconds_of(staging_ns + analysis.run_ns());
  return share >= kHeavyShare ? share : 0;
}

std::string on(const Analysis& analysis, const Totals& node) {
  return analysis.nodes.size() > 1 ? " on " + printable(node.name) : "";
}

/// Returns all causes, with the one that the node waited longest for first.
std::vector<Cause> causes_on(const Totals& node) {
  std::vector<Cause> causes;
  causes.reserve(kCauses);
  for (uint8_t cause = 0; cause < kCauses; ++cause) causes.push_back(Cause{cause});
  std::ranges::stable_sort(causes, std::greater(),
                           [&](Cause cause) { return node.tally.waited_ns[raw(cause)]; });
  return causes;
}

Verdict verdict_held_back(const Analysis& analysis, const Totals& node) {
  const std::string all = format_share(analysis.share(waited_ns(node))) + " of the time";
  const std::vector<Cause> causes = causes_on(node);
  const auto share_of = [&](Cause cause) {
    return analysis.share(node.tally.waited_ns[raw(cause)]);
  };
  uint64_t explained_ns = 0;
  for (const uint64_t waited : node.tally.waited_ns) explained_ns += waited;
  if (explained_ns < waited_ns(node) / 2) {
    return {true, std::nullopt,
            fmt::format("storage held this job back: {}{} in calls that had yet to return; see "
                        "`bbctl status`, and whether backing storage answers",
                        all, on(analysis, node))};
  }
  const CauseWords& main_cause = words_for(causes.front());
  Verdict verdict{true, causes.front()};
  const std::string part = format_share(share_of(causes.front())) + " of the time";
  verdict.sentence = fmt::format(
      "storage held this job back: {} in {}{}{}; {}", part, main_cause.name, on(analysis, node),
      part == all ? ""
                  : fmt::format(", and {} in all", format_share(analysis.share(waited_ns(node)))),
      main_cause.advice);
  for (const Cause cause : std::span(causes).subspan(1)) {
    if (share_of(cause) < kNotableShare) break;
    verdict.advice.push_back(fmt::format("{} of the time went on {}: {}",
                                         format_share(share_of(cause)), words_for(cause).name,
                                         words_for(cause).advice));
  }
  return verdict;
}

Verdict verdict_not_held_back(const Analysis& analysis) {
  const Totals& node = slowest(analysis);
  std::string reason = fmt::format(
      "it waited {} of the time{}, {} in {}", format_share(analysis.share(waited_ns(node))),
      on(analysis, node), format_duration(waited_ns(node)), format_duration(analysis.run_ns()));
  if (waited_ns(node) == 0) {
    reason = "it never waited for Cistern";
  } else if (waits_heavily(analysis, node)) {
    reason += fmt::format(", but its GPUs were {:.0f}% busy all the same",
                          gpu_percent(node.series.total()).value_or(0));
  } else if (analysis.share(waited_ns(node)) >= kHeavyShare) {
    reason += ", which is too short to matter";
  }
  Verdict verdict{
      false, std::nullopt,
      fmt::format("storage did not hold this job back{}: {}",
                  analysis.gaps.empty() ? "" : ", as far as its gaps let one tell", reason)};
  if (const double busy = gpu_percent(analysis.whole.series.total()).value_or(100);
      busy < kIdleGpuPercent) {
    verdict.advice.push_back(
        fmt::format("its GPUs were only {:.0f}% busy: look at its work on the CPU, and at files "
                    "outside Cistern",
                    busy));
  }
  return verdict;
}

Verdict judge_waits(const Analysis& analysis) {
  const Totals* bottleneck = nullptr;
  for (const Totals& node : analysis.nodes) {
    if (!waits_heavily(analysis, node) || hides_its_waits(node)) continue;
    if (bottleneck == nullptr || waited_ns(node) > waited_ns(*bottleneck)) bottleneck = &node;
  }
  Verdict verdict = bottleneck != nullptr ? verdict_held_back(analysis, *bottleneck)
                                          : verdict_not_held_back(analysis);
  const double staging = heavy_share_of(analysis, analysis.stage_in_ns());
  if (staging == 0) return verdict;
  const std::string finding = fmt::format(
      "{} of its nodes' time went on stage-in, {} before it began; use `mode=lazy`, or `#BB "
      "dataset`, which stays on the nodes",
      format_share(staging), format_duration(analysis.stage_in_ns()));
  if (bottleneck == nullptr) return {true, std::nullopt, "storage held this job back: " + finding};
  verdict.advice.push_back(finding);
  return verdict;
}

/// Interception shortens the waits in writes, and in the large reads of files that are on the
/// nodes.
std::optional<std::string> advice_on_interception(const Analysis& analysis) {
  const Totals& node = slowest(analysis);
  uint64_t shortened_ns = 0;
  for (const Cause cause :
       {Cause::kSmallWrites, Cause::kLargeWrites, Cause::kLargeReads, Cause::kRemoteReads})
    shortened_ns += node.tally.waited_ns[raw(cause)];
  const Slot total = node.series.total();
  if (total.read_bytes >= total.reads * kSmallBytes)
    shortened_ns += node.tally.waited_ns[raw(Cause::kDatasetReads)];
  if (analysis.whole.intercepted.calls > 0 || !waits_heavily(analysis, node) ||
      hides_its_waits(node) || analysis.share(shortened_ns) < kNotableShare)
    return std::nullopt;
  return fmt::format(
      "{} of the time went on reads and writes through the kernel: `intercept=yes` takes them past "
      "it, for files that one process writes at a time",
      format_share(analysis.share(shortened_ns)));
}

std::optional<std::string> advice_on_space(const Analysis& analysis) {
  const uint64_t capacity = analysis.capacity_bytes();
  const uint64_t peak = analysis.whole.peak_bytes;
  if (const uint64_t enospc_calls = analysis.whole.tally.enospc_calls; enospc_calls > 0) {
    return fmt::format("a buffer was full for {} of its calls: raise `capacity=`", enospc_calls);
  }
  if (capacity == 0 || analysis.run.is_cache) return std::nullopt;
  if (peak > capacity / 10 * 9) {
    return fmt::format("it used up to {} of its {}: raise `capacity=` before its data grows",
                       format_size(peak), format_size(capacity));
  }
  const uint64_t enough_gib = divide_up(peak + (peak / 2) + 1, kGiB);
  if (!analysis.is_over() || !analysis.gaps.empty() || enough_gib * kGiB > capacity / 2)
    return std::nullopt;
  return fmt::format(
      "it used at most {} of its {}: `capacity={}GiB` would do, and may start sooner",
      format_size(peak), format_size(capacity), enough_gib);
}

}  // namespace

const Totals& slowest(const Analysis& analysis) {
  const auto found = std::ranges::max_element(analysis.nodes, {}, waited_ns);
  return found != analysis.nodes.end() ? *found : analysis.whole;
}

Verdict judge(const Analysis& analysis) {
  const Run& run = analysis.run;
  if (run.timestamps.running_ns == 0) {
    return {.sentence = analysis.is_over()
                            ? "this job never got its buffer: " + printable(run.failure)
                            : "this job is still waiting for its buffer"};
  }
  Verdict verdict = judge_waits(analysis);
  const auto covers_start = [&](const Gap& gap) {
    return gap.from_ns <= run.timestamps.admitted_ns;
  };
  if (!verdict.held_back.value_or(false) && waited_ns(analysis.whole) == 0 &&
      std::cmp_equal(std::ranges::count_if(analysis.gaps, covers_start), analysis.nodes.size())) {
    return {.sentence = "too little is known of this job to say whether storage held it back"};
  }
  if (!analysis.is_over()) verdict.sentence.insert(0, "so far, ");
  if (run.phase != Phase::kHeld && analysis.whole.series.total().drained_bytes > 0 &&
      heavy_share_of(analysis, analysis.drain_ns()) > 0) {
    verdict.advice.push_back(fmt::format(
        "its drain took {} after its end: `when=closed` stages files out while the job runs",
        format_duration(analysis.drain_ns())));
  }
  if (const auto faster = advice_on_interception(analysis)) verdict.advice.push_back(*faster);
  if (const auto space = advice_on_space(analysis)) verdict.advice.push_back(*space);
  return verdict;
}

std::vector<std::string> blind_spots(const Analysis& analysis) {
  std::vector<std::string> spots{
      "Reads served by the kernel's cache, as most of a dataset's are, never reach Cistern.",
      "Files outside Cistern's mounts, such as those on backing storage, are not seen at all.",
      "A call is timed inside the worker. The kernel's part, which may be as long again, is not.",
      "A node counts as waiting while any call is under way there, even one that reads ahead.",
      "A restore is timed, but the bytes that it takes straight from a device are not counted."};
  const auto unwatched = std::ranges::find_if(
      analysis.nodes, [](const Totals& node) { return !node.gpu_failure.empty(); });
  if (unwatched != analysis.nodes.end()) {
    spots.push_back(fmt::format("The GPUs{} could not be watched: {}.", on(analysis, *unwatched),
                                printable(unwatched->gpu_failure)));
  } else if (analysis.whole.gpus == 0) {
    spots.emplace_back("No GPU was watched: the job has none, or its nodes have no NVML.");
  }
  if (analysis.whole.intercepted.calls > 0)
    spots.emplace_back(
        "An intercepted call is timed only while it waits for the worker, and not while it "
        "copies.");
  if (!analysis.is_over())
    spots.emplace_back("The figures of the last ten seconds or so may have yet to arrive.");
  return spots;
}

}  // namespace cistern::report
