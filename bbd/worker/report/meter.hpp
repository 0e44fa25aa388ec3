// Measures the I/O that a job asks of one worker, and how long the job waits for it. The result is
// a Trace (common/report/trace.hpp), which has totals and a series of time slots.
//
// The meter has no timer. Time is accounted for as calls begin and end, so an idle worker sleeps.
#pragma once

#include <span>

#include "common/async/clock.hpp"
#include "common/control/buffer_state.hpp"
#include "common/report/trace.hpp"

namespace cistern::report {

/// The worker's Recorder owns it. Code that keeps a process waiting times that with a Call.
class Meter {
 public:
  /// `restarted` says that an earlier worker served the job on this node. `on_change` runs at the
  /// first change after each take().
  Meter(const Clock& clock, bool restarted, std::function<void()> on_change);

  /// Records what the worker has staged in, drained and saved since the last call. The arguments
  /// are running totals.
  void observe(const Usage& usage, const SaveLog& saves);
  /// Records calls that a process has made through a channel.
  void note_intercepted(bool writes, uint64_t calls, uint64_t bytes, Source source);
  /// Records one sample of the utilisation of each of the job's GPUs.
  void note_gpus(std::span<const uint32_t> percents);
  /// Records why the GPUs cannot be sampled.
  void note_gpu_error(std::string message);
  void note_job_end();

  /// True if the trace has changed since the last take(), or a call is under way.
  [[nodiscard]] bool has_changes() const { return changed_ || files_.calls + ranks_.calls > 0; }
  /// Returns the whole trace up to now, and marks it as unchanged.
  const Trace& take();

 private:
  friend class Call;

  /// A group of calls that divide the time evenly while they overlap. `share_ns` is the share of a
  /// call that had been under way all along, so any call's share is the difference between its
  /// values at the call's end and start.
  struct Group {
    int64_t calls = 0;
    int64_t share_ns = 0;
  };

  /// Accounts for the time since the last call, and returns the current slot.
  Slot& advance();
  void add_slot();
  void note_change();

  const Clock& clock_;
  std::function<void()> on_change_;
  Instant began_;
  Trace trace_;
  int64_t slot_end_ns_ = 0;
  /// The file operations.
  Group files_;
  /// The ranks' calls to libckpt. While there is one, this group gets all of the time, since the
  /// file operations may be libckpt's own.
  Group ranks_;
  /// The totals at the last observe().
  Slot observed_;
  bool changed_ = true;
};

/// Times one wait of a job's process, from its construction until it is ended or destroyed.
class Call {
 public:
  /// If `meter` is null, the call records nothing.
  Call(Meter* meter, Cause cause);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { end(); }

  /// These four end the wait, and only the first one called counts. Call it before the reply: the
  /// process that a reply wakes may take this thread's core, and that time is not a wait. An
  /// `error` of ENOSPC is counted as a refusal. A read or a write replaces the cause with its own.
  void end(int error = 0);
  void end_read(uint64_t bytes, Source source, bool from_dataset = false);
  void end_write(uint64_t bytes);
  /// For a wait in an intercepted call, which Meter::note_intercepted() counts.
  void end_channel_wait(bool writes, Source source, bool from_dataset);

 private:
  [[nodiscard]] Meter::Group& group() const;
  Slot& close();

  Meter* meter_;
  Cause cause_;
  int64_t began_ns_ = 0;
  int64_t share_before_ns_ = 0;
};

}  // namespace cistern::report
