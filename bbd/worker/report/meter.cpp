#include "bbd/worker/report/meter.hpp"

namespace cistern::report {
namespace {

Cause cause_of_read(uint64_t bytes, Source source, bool from_dataset) {
  if (source == Source::kBacking) return Cause::kBackingReads;
  if (from_dataset) return Cause::kDatasetReads;
  if (bytes < kSmallBytes) return Cause::kSmallReads;
  return source == Source::kRemote ? Cause::kRemoteReads : Cause::kLargeReads;
}

}  // namespace

Meter::Meter(const Clock& clock, bool restarted, std::function<void()> on_change)
    : clock_(clock),
      on_change_(std::move(on_change)),
      began_(clock.now()),
      trace_{.began_ns = clock.wall_ns(), .restarted = restarted, .tally = Tally::zeroed()} {
  trace_.until_ns = trace_.began_ns;
  trace_.series.first_second = trace_.began_ns / kSecondNs;
  add_slot();
}

void Meter::observe(const Usage& usage, const SaveLog& saves) {
  const Slot gained{.saved_bytes = usage.saved_bytes - observed_.saved_bytes,
                    .staged_in_bytes = usage.staged_in.bytes - observed_.staged_in_bytes,
                    .drained_bytes = usage.drained.bytes - observed_.drained_bytes};
  const bool moved = gained.saved_bytes + gained.staged_in_bytes + gained.drained_bytes > 0;
  const bool saved = saves.revision != trace_.checkpoints.revision;
  if (!moved && !saved && usage.peak_bytes <= trace_.peak_bytes) return;
  if (saved) trace_.checkpoints = saves;
  observed_.add(gained);
  advance().add(gained);
  trace_.peak_bytes = usage.peak_bytes;
  note_change();
}

void Meter::note_intercepted(bool writes, uint64_t calls, uint64_t bytes, Source source) {
  advance().add(writes ? Slot{.written_bytes = bytes, .writes = calls}
                       : Slot{.read_bytes = bytes, .reads = calls});
  if (!writes) trace_.tally.reads[raw(source)].bytes += bytes;
  trace_.intercepted.add({calls, bytes});
  note_change();
}

void Meter::note_gpus(std::span<const uint32_t> percents) {
  Slot& slot = advance();
  for (const uint32_t percent : percents) slot.gpu_percent_sum += percent;
  slot.gpu_samples += percents.size();
  trace_.gpus = static_cast<uint32_t>(percents.size());
  note_change();
}

void Meter::note_gpu_error(std::string message) {
  trace_.gpu_failure = std::move(message);
  note_change();
}

void Meter::note_job_end() {
  advance();
  trace_.job_ended_ns = trace_.until_ns;
  note_change();
}

const Trace& Meter::take() {
  advance();
  changed_ = false;
  return trace_;
}

/// The wall clock is read only once, so that setting it neither makes nor loses time.
Slot& Meter::advance() {
  const int64_t now_ns = trace_.began_ns + (clock_.now() - began_).count();
  Group& group = ranks_.calls > 0 ? ranks_ : files_;
  const bool waiting = group.calls > 0;
  if (waiting) group.share_ns += (now_ns - trace_.until_ns) / group.calls;
  for (;; add_slot()) {
    const int64_t reached_ns = std::min(now_ns, slot_end_ns_);
    Slot& slot = trace_.series.slots.back();
    if (waiting) slot.waited_ns += static_cast<uint64_t>(reached_ns - trace_.until_ns);
    trace_.until_ns = reached_ns;
    if (now_ns < slot_end_ns_) return slot;
  }
}

void Meter::add_slot() {
  TimeSeries& series = trace_.series;
  series.slots.emplace_back();
  if (series.slots.size() > TimeSeries::kMaxSlots) {
    const TimeSeries finer = series;
    series = TimeSeries::spanning(finer.first_second, finer.end_second() - 1, finer.slot_seconds);
    series.add(finer);
  }
  slot_end_ns_ = series.end_second() * kSecondNs;
}

void Meter::note_change() {
  if (!std::exchange(changed_, true)) on_change_();
}

Call::Call(Meter* meter, Cause cause) : meter_(meter), cause_(cause) {
  if (meter_ == nullptr) return;
  meter_->advance();
  meter_->note_change();
  began_ns_ = meter_->trace_.until_ns;
  share_before_ns_ = group().share_ns;
  ++group().calls;
}

void Call::end(int error) {
  if (meter_ == nullptr) return;
  if (error == ENOSPC) ++meter_->trace_.tally.enospc_calls;
  close().other_operations += cause_ < Cause::kSaves ? 1U : 0U;
}

void Call::end_read(uint64_t bytes, Source source, bool from_dataset) {
  if (meter_ == nullptr) return;
  Trace& trace = meter_->trace_;
  cause_ = cause_of_read(bytes, source, from_dataset);
  Slot& slot = close();
  ++slot.reads;
  slot.read_bytes += bytes;
  Reads& reads = trace.tally.reads[raw(source)];
  reads.bytes += bytes;
  reads.latency.count(static_cast<uint64_t>(trace.until_ns - began_ns_));
}

void Call::end_write(uint64_t bytes) {
  if (meter_ == nullptr) return;
  cause_ = bytes < kSmallBytes ? Cause::kSmallWrites : Cause::kLargeWrites;
  Slot& slot = close();
  ++slot.writes;
  slot.written_bytes += bytes;
}

void Call::end_channel_wait(bool writes, Source source, bool from_dataset) {
  if (meter_ == nullptr) return;
  cause_ = writes ? Cause::kLargeWrites : cause_of_read(kSmallBytes, source, from_dataset);
  close();
}

Meter::Group& Call::group() const {
  return cause_ < Cause::kSaves ? meter_->files_ : meter_->ranks_;
}

Slot& Call::close() {
  Slot& slot = meter_->advance();
  --group().calls;
  meter_->trace_.tally.waited_ns[raw(cause_)] +=
      static_cast<uint64_t>(group().share_ns - share_before_ns_);
  std::exchange(meter_, nullptr)->note_change();
  return slot;
}

}  // namespace cistern::report
