// Measures what a job asks of one worker, and how long it waits for that.
//
// It has no timer: time is accounted for as calls begin and end, so an idle worker sleeps.
#pragma once

#include <span>

#include "common/async/clock.hpp"
#include "common/control/buffer_state.hpp"
#include "common/report/trace.hpp"

namespace cistern::report {

class Meter {
 public:
  /// `on_news` runs when there is first something that no trace has told.
  Meter(const Clock& clock, bool restarted, std::function<void()> on_news);

  /// Takes in what the worker has staged, stored and committed since it last did.
  void observe(const Usage& usage, const SaveLog& saves);
  /// One sample of each of the job's GPUs.
  void note_gpus(std::span<const uint32_t> percents);
  void note_gpu_trouble(std::string trouble);
  void note_job_end();

  [[nodiscard]] bool has_news() const { return news_ || files_.calls + ranks_.calls > 0; }
  /// The trace until now, which leaves no news.
  const Trace& take();

 private:
  friend class Call;

  /// Calls that are under way together divide the time evenly. `share_ns` is what one would have
  /// got that had been there all along, so any call's part is the difference of two readings.
  struct Lane {
    int64_t calls = 0;
    int64_t share_ns = 0;
  };

  /// Accounts for the time since it last did, and returns the slot that has now.
  Slot& advance();
  void add_slot();
  void note_news();

  const Clock& clock_;
  std::function<void()> on_news_;
  Instant began_;
  Trace trace_;
  int64_t slot_end_ns_ = 0;
  Lane files_;
  /// While libckpt waits, that takes all the time, since it may be what reads the files.
  Lane ranks_;
  Slot observed_;
  bool news_ = true;
};

/// Something that a process of the job waits for, from now until end() or its destruction.
class Call {
 public:
  /// Without a meter it does nothing.
  Call(Meter* meter, Cause cause);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { end(); }

  /// These come before the reply. The process that a reply wakes may take this thread's core, and
  /// that time is not a wait. Only the first counts.
  void end(int error = 0);
  void end_read(uint64_t bytes, Source source, bool from_dataset = false);
  void end_write(uint64_t bytes);

 private:
  [[nodiscard]] Meter::Lane& lane() const;
  Slot& close();

  Meter* meter_;
  Cause cause_;
  int64_t began_ns_ = 0;
  int64_t share_before_ns_ = 0;
};

}  // namespace cistern::report
