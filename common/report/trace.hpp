// What one worker process has measured of its job, from its start until now.
//
// A trace is a whole and not a change, so a newer one replaces an older and none need arrive. Its
// size has a bound, however long the job runs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cistern::report {

inline constexpr int64_t kSecondNs = 1'000'000'000;
/// A read or write of less than this is small.
inline constexpr uint64_t kSmallBytes = uint64_t{128} << 10;

/// The farthest place that any of a read's bytes came from.
enum class Source : uint8_t { kLocal, kRemote, kBacking };
inline constexpr size_t kSources = 3;

/// Notes that a read has gone to a place, for a reader that wants to know.
inline void reach(Source* farthest, Source place) {
  if (farthest != nullptr && *farthest < place) *farthest = place;
}

/// What a process can wait for.
enum class Cause : uint8_t {
  kSmallReads,
  kLargeReads,
  kRemoteReads,  // Large ones.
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

/// Counts durations, in eight buckets for each power of two.
struct Histogram {
  std::vector<uint64_t> counts{};

  void count(uint64_t nanoseconds);
  void add(const Histogram& other);
  [[nodiscard]] uint64_t total() const;
  /// The duration that this fraction did not exceed, to within a sixteenth. 0 if there are none.
  [[nodiscard]] uint64_t percentile_ns(double fraction) const;
};

struct Reads {
  uint64_t bytes = 0;
  Histogram latency{};

  void add(const Reads& other);
};

/// What is not kept by time.
struct Tally {
  /// By cause. Waits that overlap divide their time, so these add up to no more than has passed.
  std::vector<uint64_t> waited_ns{};
  /// By source.
  std::vector<Reads> reads{};
  /// Calls that failed with ENOSPC.
  uint64_t refusals = 0;

  static Tally zeroed() { return {std::vector<uint64_t>(kCauses), std::vector<Reads>(kSources)}; }
  void add(const Tally& other);
};

/// What happened in a stretch of time.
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
  uint64_t gpu_percent_sum = 0;
  uint64_t gpu_samples = 0;

  void add(const Slot& other);
  [[nodiscard]] uint64_t operations() const { return reads + writes + other_operations; }
};

/// Slots are a power of two seconds wide, and begin at a multiple of that since 1970. So those of
/// any two nodes, however coarse, add up exactly.
struct TimeSeries {
  static constexpr size_t kMaxSlots = 128;

  int64_t first_second = 0;
  int64_t slot_seconds = 1;
  std::vector<Slot> slots{};

  /// The finest blank one that has both of these seconds, with slots at least so wide.
  static TimeSeries spanning(int64_t first, int64_t last, int64_t min_slot_seconds);
  /// Takes in one that is no coarser. What lies outside goes into the nearest slot.
  void add(const TimeSeries& finer);
  [[nodiscard]] int64_t end_second() const;
  [[nodiscard]] Slot total() const;
};

/// One version of a checkpoint. A moment is in nanoseconds since 1970, or 0 if it has not come.
struct Save {
  std::string name;
  uint64_t sequence = 0;
  int64_t version = 0;
  uint64_t bytes = 0;
  int64_t captured_ns = 0;
  int64_t protected_ns = 0;
  int64_t drained_ns = 0;
};

/// The first saves and the latest, and a count of those between.
struct SaveLog {
  static constexpr size_t kFirst = 32;
  static constexpr size_t kMax = 256;

  std::vector<Save> saves{};
  uint64_t omitted = 0;
  /// Grows with each change.
  uint64_t revision = 0;

  /// Adds a save, or fills in the moments of one that it has.
  void note(Save save);
};

struct Trace {
  int64_t began_ns = 0;
  int64_t until_ns = 0;
  /// When the job ended on this node, or 0.
  int64_t job_ended_ns = 0;
  /// Another process was the node's worker before this one.
  bool restarted = false;
  TimeSeries series{};
  Tally tally{};
  uint64_t peak_bytes = 0;
  uint32_t gpus = 0;
  /// Why the job's GPUs cannot be watched.
  std::string gpu_trouble{};
  /// From the leader only.
  SaveLog checkpoints{};
};

}  // namespace cistern::report
