// A worker's part in its job's I/O report.
//
// The recorder owns the Meter, and feeds it what no file operation shows: libckpt's stalls, the
// progress of staging, and GPU utilisation. It also decides when the trace is worth sending with
// one of the worker's reports.
#pragma once

#include "bbd/worker/report/meter.hpp"
#include "common/control/buffer_protocol.hpp"
#include "common/control/service.hpp"
#include "common/control/stall_protocol.hpp"
#include "common/runtime/loop.hpp"

namespace cistern::report {

/// The Worker owns one, which must live as long as the process.
class Recorder {
 public:
  /// `on_due` runs when a trace is due. It should have the worker send a report, for which pack()
  /// will then return one.
  Recorder(Loop& loop, const Assignment& assignment, bool restarted, std::function<void()> on_due);

  /// Returns null if the site collects no reports.
  Meter* meter() { return assignment_.measured ? &meter_ : nullptr; }
  /// Adds the handlers for libckpt's requests: see common/control/stall_protocol.hpp.
  void serve(Service& applications);
  /// Call it with each desired state. It samples the job's GPUs every second while the job runs,
  /// and records the job's end.
  void converge_to(const DesiredState& desired);

  /// Returns the trace to send with `report`. Unless it is `urgent`, there is none if nothing has
  /// changed, or if the last went less than one slot (at most 10 s) ago. There never is one if the
  /// site collects no reports.
  std::optional<PackedTrace> pack(const ReportWorker& report, const SaveLog& saves, bool urgent);

 private:
  void remind_when_due();
  Status stall(const Stall& request, Caller& caller);
  Status note_oversize(const NoteOversize& request);
  /// Times a stall, which lasts until the rank closes its end of the socket.
  Task<> time_stall(Cause cause, Fd rank_socket);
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
