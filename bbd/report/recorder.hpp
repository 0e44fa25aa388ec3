// A worker's part in its job's report: has the meter, feeds it what no file call shows, and says
// when a trace is worth sending.
#pragma once

#include "bbd/report/meter.hpp"
#include "bbd/runtime/loop.hpp"
#include "common/control/service.hpp"
#include "common/control/stall_protocol.hpp"

namespace cistern::report {

/// Lives as long as the process.
class Recorder {
 public:
  /// See Meter for the last two.
  Recorder(Loop& loop, const Assignment& assignment, bool restarted, std::function<void()> on_news);

  /// Null if the site collects no reports.
  Meter* meter() { return assignment_.measured ? &meter_ : nullptr; }
  void serve(Service& applications) { applications.add(this, &Recorder::stall); }
  /// The job's GPUs are watched while it runs.
  void obey(const Orders& orders);

  /// Whether it has something that it has yet to pack.
  [[nodiscard]] bool has_news() const { return assignment_.measured && meter_.has_news(); }
  /// Empty if there is no news, or the last was lately, unless it is `urgent`.
  std::optional<PackedTrace> pack(const ReportWorker& report, const SaveLog& saves, bool urgent);

 private:
  Status stall(const Stall& request, Caller& caller);
  Task<> time_stall(Cause cause, Fd line);
  Task<> watch_gpus();

  Loop& loop_;
  const Assignment& assignment_;
  Meter meter_;
  Instant next_due_{};
  bool watching_ = false;
  bool job_over_ = false;
};

}  // namespace cistern::report
