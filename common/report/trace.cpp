#include "common/report/trace.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace cistern::report {
namespace {

constexpr unsigned kStepBits = 3;
constexpr uint64_t kSteps = 1U << kStepBits;
/// Eighteen minutes. Anything longer counts as that.
constexpr uint64_t kLongestNs = (uint64_t{1} << 40U) - 1;
constexpr size_t kMaxSaveNameBytes = 100;

size_t bucket_of(uint64_t nanoseconds) {
  const uint64_t value = std::min(nanoseconds, kLongestNs);
  const uint64_t shift = static_cast<uint64_t>(std::bit_width(value | kSteps)) - kStepBits - 1;
  return (shift * kSteps) + (value >> shift);
}

uint64_t middle_of(size_t bucket) {
  const uint64_t shift = std::max<uint64_t>(bucket / kSteps, 1) - 1;
  return (((2 * (bucket - (shift * kSteps))) + 1) << shift) / 2;
}

}  // namespace

void Histogram::count(uint64_t nanoseconds) {
  const size_t bucket = bucket_of(nanoseconds);
  if (bucket >= counts.size()) counts.resize(bucket + 1);
  ++counts[bucket];
}

void Histogram::add(const Histogram& other) {
  const size_t buckets = std::min(other.counts.size(), bucket_of(kLongestNs) + 1);
  counts.resize(std::max(counts.size(), buckets));
  for (size_t bucket = 0; bucket < buckets; ++bucket) counts[bucket] += other.counts[bucket];
}

uint64_t Histogram::total() const { return std::reduce(counts.begin(), counts.end()); }

uint64_t Histogram::percentile_ns(double fraction) const {
  const auto rank = static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(total())));
  uint64_t seen = 0;
  for (size_t bucket = 0; bucket < counts.size(); ++bucket) {
    seen += counts[bucket];
    if (seen > 0 && seen >= rank) return middle_of(bucket);
  }
  return 0;
}

void Reads::add(const Reads& other) {
  bytes += other.bytes;
  latency.add(other.latency);
}

void Tally::add(const Tally& other) {
  for (size_t cause = 0; cause < std::min(waited_ns.size(), other.waited_ns.size()); ++cause)
    waited_ns[cause] += other.waited_ns[cause];
  for (size_t source = 0; source < std::min(reads.size(), other.reads.size()); ++source)
    reads[source].add(other.reads[source]);
  enospc_calls += other.enospc_calls;
}

void Slot::add(const Slot& other) {
  read_bytes += other.read_bytes;
  written_bytes += other.written_bytes;
  saved_bytes += other.saved_bytes;
  staged_in_bytes += other.staged_in_bytes;
  drained_bytes += other.drained_bytes;
  reads += other.reads;
  writes += other.writes;
  other_operations += other.other_operations;
  waited_ns += other.waited_ns;
  gpu_percent_sum += other.gpu_percent_sum;
  gpu_samples += other.gpu_samples;
}

TimeSeries TimeSeries::spanning(int64_t first, int64_t last, int64_t min_slot_seconds) {
  for (int64_t width = 1;; width *= 2) {
    const auto count = static_cast<size_t>((std::max(first, last) / width) - (first / width) + 1);
    if (width >= min_slot_seconds && count <= kMaxSlots)
      return {first / width * width, width, std::vector<Slot>(count)};
  }
}

void TimeSeries::add(const TimeSeries& finer) {
  int64_t second = finer.first_second;
  for (const Slot& slot : finer.slots) {
    const int64_t within = std::clamp(second, first_second, end_second() - 1) - first_second;
    slots[static_cast<size_t>(within / slot_seconds)].add(slot);
    second += finer.slot_seconds;
  }
}

int64_t TimeSeries::end_second() const { return first_second + (std::ssize(slots) * slot_seconds); }

Slot TimeSeries::total() const {
  Slot sum;
  for (const Slot& slot : slots) sum.add(slot);
  return sum;
}

void SaveLog::note(Save save) {
  ++revision;
  save.name.resize(std::min(save.name.size(), kMaxSaveNameBytes));
  const auto known = std::ranges::find_if(saves, [&](const Save& one) {
    return one.sequence == save.sequence && one.name == save.name;
  });
  if (known != saves.end()) {
    known->bytes = std::max(known->bytes, save.bytes);
    for (const auto moment : {&Save::captured_ns, &Save::protected_ns, &Save::drained_ns}) {
      if ((*known).*moment == 0) (*known).*moment = save.*moment;
    }
    return;
  }
  saves.push_back(std::move(save));
  if (saves.size() <= kMax) return;
  // A save that has only its drain time was dropped once before, and was counted then.
  omitted += saves[kFirst].protected_ns != 0 ? 1U : 0U;
  saves.erase(saves.begin() + kFirst);
}

}  // namespace cistern::report
