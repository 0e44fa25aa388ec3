// A *trace* is what one worker process has measured of its job, from its start until now. The
// coordinator stores the traces, and `bbctl report` adds them up.
//
// A trace is cumulative, so a newer one replaces an older, and losing one on the way does no harm.
// Its size is bounded, however long the job runs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cistern::report {

inline constexpr int64_t kSecondNs = 1'000'000'000;
/// A read or write of less than this is small.
inline constexpr uint64_t kSmallBytes = uint64_t{128} << 10;

/// The farthest source of any of a read's bytes: this node, another node, or backing storage.
enum class Source : uint8_t { kLocal, kRemote, kBacking };
inline constexpr size_t kSources = 3;

/// Raises `*farthest` to `source`, if that is farther. A reader that is not measured passes null.
inline void reach(Source* farthest, Source source) {
  if (farthest != nullptr && *farthest < source) *farthest = source;
}

/// The kinds of call that a job's process can wait in.
enum class Cause : uint8_t {
  kSmallReads,
  kLargeReads,
  kRemoteReads,  // Large reads from another node.
  kDatasetReads,
  kBackingReads,
  kSmallWrites,
  kLargeWrites,
  kSyncs,
  kMetadata,
  // These are calls to libckpt.
  kSaves,
  kRestores,
  kTransfers,
};
inline constexpr size_t kCauses = 12;

/// A histogram of durations, with eight buckets for each power of two.
struct Histogram {
  std::vector<uint64_t> counts{};

  void count(uint64_t nanoseconds);
  void add(const Histogram& other);
  [[nodiscard]] uint64_t total() const;
  /// Returns the duration that `fraction` of the samples did not exceed, to within a sixteenth. 0
  /// if there are no samples.
  [[nodiscard]] uint64_t percentile_ns(double fraction) const;
};

/// The size and latency of the reads from one Source.
struct Reads {
  uint64_t bytes = 0;
  Histogram latency{};

  void add(const Reads& other);
};

/// The totals that are kept for the whole trace, and not for each time slot.
struct Tally {
  /// The time spent waiting, indexed by Cause. Waits that overlap divide their time, so the sum is
  /// no more than the time that has passed.
  std::vector<uint64_t> waited_ns{};
  /// Indexed by Source.
  std::vector<Reads> reads{};
  /// How many calls failed with ENOSPC.
  uint64_t enospc_calls = 0;

  static Tally zeroed() { return {std::vector<uint64_t>(kCauses), std::vector<Reads>(kSources)}; }
  void add(const Tally& other);
};

/// What happened in one interval of a TimeSeries.
struct Slot {
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;
  uint64_t saved_bytes = 0;
  uint64_t staged_in_bytes = 0;
  uint64_t drained_bytes = 0;
  uint64_t reads = 0;
  uint64_t writes = 0;
  uint64_t other_operations = 0;
  /// For how long at least one process was waiting.
  uint64_t waited_ns = 0;
  /// The sum of `gpu_samples` samples of GPU utilisation.
  uint64_t gpu_percent_sum = 0;
  uint64_t gpu_samples = 0;

  void add(const Slot& other);
  [[nodiscard]] uint64_t operations() const { return reads + writes + other_operations; }
};

/// A run of consecutive slots. A slot is a power of two seconds wide, and begins at a multiple of
/// that since 1970. So the series of any two nodes add up exactly, whatever their widths.
struct TimeSeries {
  static constexpr size_t kMaxSlots = 128;

  int64_t first_second = 0;
  int64_t slot_seconds = 1;
  std::vector<Slot> slots{};

  /// Returns a zeroed series that covers the seconds `first` to `last`. It has the narrowest slots
  /// that kMaxSlots and `min_slot_seconds` allow.
  static TimeSeries spanning(int64_t first, int64_t last, int64_t min_slot_seconds);
  /// Adds a series whose slots are no wider than these. What lies outside this series goes into its
  /// nearest slot.
  void add(const TimeSeries& finer);
  [[nodiscard]] int64_t end_second() const;
  [[nodiscard]] Slot total() const;
};

/// The timeline of one version of a checkpoint. Each time is in nanoseconds since 1970, or 0 if
/// that step has not happened.
struct Save {
  std::string name;
  uint64_t sequence = 0;
  int64_t version = 0;
  uint64_t bytes = 0;
  int64_t captured_ns = 0;
  int64_t protected_ns = 0;
  int64_t drained_ns = 0;
};

/// A bounded log of saves. It keeps the first kFirst and the latest, up to kMax in all.
struct SaveLog {
  static constexpr size_t kFirst = 32;
  static constexpr size_t kMax = 256;

  std::vector<Save> saves{};
  /// How many saves have been dropped from between those.
  uint64_t omitted = 0;
  /// Grows with each change.
  uint64_t revision = 0;

  /// Adds a save or, if the log has it already, fills in the times that it lacked.
  void note(Save save);
};

/// The reads and writes that went past the kernel, by the interception library. They count in a
/// TimeSeries as all others do, but have no latencies.
struct Intercepted {
  uint64_t calls = 0;
  uint64_t bytes = 0;

  void add(const Intercepted& other) { *this = {calls + other.calls, bytes + other.bytes}; }
};

struct Trace {
  /// The time that the trace covers, in nanoseconds since 1970.
  int64_t began_ns = 0;
  int64_t until_ns = 0;
  /// When the job ended on this node, or 0.
  int64_t job_ended_ns = 0;
  /// True if another process was the node's worker before this one.
  bool restarted = false;
  TimeSeries series{};
  Tally tally{};
  /// The most space that the buffer has used on this node.
  uint64_t peak_bytes = 0;
  /// How many GPUs are being watched.
  uint32_t gpus = 0;
  /// Why the job's GPUs cannot be watched. Empty if they can.
  std::string gpu_failure{};
  /// Empty except in the leader's trace.
  SaveLog checkpoints{};
  Intercepted intercepted{};
};

}  // namespace cistern::report
