// A worker's part in its job's report: has the meter, feeds it what no file call shows, and says
// when a trace is worth sending.
#pragma once

#include "bbd/worker/report/meter.hpp"
#include "common/control/buffer_protocol.hpp"
#include "common/control/service.hpp"
#include "common/control/stall_protocol.hpp"
#include "common/runtime/loop.hpp"

namespace cistern::report {

/// Lives as long as the process.
class Recorder {
 public:
  /// `on_due` asks for a report, which will then have a trace.
  Recorder(Loop& loop, const Assignment& assignment, bool restarted, std::function<void()> on_due);

  /// Null if the site collects no reports.
  Meter* meter() { return assignment_.measured ? &meter_ : nullptr; }
  void serve(Service& applications);
  /// The job's GPUs are watched while it runs.
  void converge_to(const DesiredState& desired);

  /// Empty if there is no news, or the last was lately, unless it is `urgent`.
  std::optional<PackedTrace> pack(const ReportWorker& report, const SaveLog& saves, bool urgent);

 private:
  void remind_when_due();
  Status stall(const Stall& request, Caller& caller);
  Status note_oversize(const NoteOversize& request);
  Task<> time_stall(Cause cause, Fd line);
  Task<> watch_gpus();

  Loop& loop_;
  const Assignment& assignment_;
  std::function<void()> on_due_;
  Meter meter_;
  Instant next_due_{};
  bool reminding_ = false;
  bool watching_ = false;
  bool job_over_ = false;
};

}  // namespace cistern::report
