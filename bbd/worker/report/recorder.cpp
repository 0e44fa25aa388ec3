#include "bbd/worker/report/recorder.hpp"

#include <sys/stat.h>

#include "bbd/worker/report/nvml.hpp"
#include "common/async/sync.hpp"

namespace cistern::report {
namespace {

/// A trace that keeps changing is sent once for each slot, and at least this often.
constexpr Duration kLongestInterval = 10s;
constexpr Duration kGpuInterval = 1s;

}  // namespace

Recorder::Recorder(Loop& loop, const Assignment& assignment, bool restarted,
                   std::function<void()> on_due)
    : loop_(loop),
      assignment_(assignment),
      on_due_(std::move(on_due)),
      meter_(loop, restarted, [this] { remind_when_due(); }) {}

void Recorder::serve(Service& applications) {
  applications.add(this, &Recorder::stall);
  applications.add(this, &Recorder::note_oversize);
}

void Recorder::converge_to(const DesiredState& desired) {
  if (!assignment_.measured || job_over_) return;
  job_over_ = desired.job_over;
  if (job_over_) {
    meter_.note_job_end();
  } else if (desired.phase == Phase::kRunning && !assignment_.share.gpus.empty() &&
             !std::exchange(watching_, true)) {
    detach(watch_gpus());
  }
}

std::optional<PackedTrace> Recorder::pack(const ReportWorker& report, const SaveLog& saves,
                                          bool urgent) {
  if (!assignment_.measured) return std::nullopt;
  Usage usage = report.report.usage;
  for (const WorkerReport& promoted : report.promoted_replicas) usage.add(promoted.usage);
  meter_.observe(usage, saves);
  if (!urgent && (!meter_.has_changes() || loop_.now() < next_due_)) return std::nullopt;
  const Trace& trace = meter_.take();
  next_due_ = loop_.now() + std::min<Duration>(trace.series.slot_seconds * 1s, kLongestInterval);
  if (meter_.has_changes()) remind_when_due();
  return PackedTrace{trace.began_ns, wire::encode(trace)};
}

void Recorder::remind_when_due() {
  if (std::exchange(reminding_, true)) return;
  loop_.after(next_due_ - std::min(next_due_, loop_.now()), [this] {
    reminding_ = false;
    if (!meter_.has_changes()) return;
    loop_.now() < next_due_ ? remind_when_due() : on_due_();
  });
}

Status Recorder::stall(const Stall& request, Caller& caller) {
  struct stat status{};
  if (::fstat(caller.passed_fd.get(), &status) != 0 || !S_ISSOCK(status.st_mode))
    return fail(EBADF, "a stall came without its socket");
  const Cause cause = request.restoring ? Cause::kRestores : Cause::kSaves;
  detach(time_stall(cause, std::move(caller.passed_fd)));
  return kDone;
}

Status Recorder::note_oversize(const NoteOversize& /*request*/) {
  Call(meter(), Cause::kSaves).end(ENOSPC);
  return kDone;
}

Task<> Recorder::time_stall(Cause cause, Fd rank_socket) {
  const Call waiting(meter(), cause);
  co_await loop_.wait(rank_socket.get(), Ready::kToRead, Instant::max());
}

/// NVML has a thread of its own, since a faulty driver can block it for ever. It is shut down at
/// the job's end, so that a drain keeps nobody from resetting a GPU.
Task<> Recorder::watch_gpus() {
  ThreadPool& thread = loop_.add_pool(1);
  auto nvml = co_await thread.run([this] { return Nvml::open(assignment_.share.gpus); });
  Status watched = status_of(nvml);
  while (watched && !job_over_) {
    const auto percents = co_await thread.run([&] { return (*nvml)->sample(); });
    watched = status_of(percents);
    if (percents) meter_.note_gpus(*percents);
    co_await sleep_for(loop_, kGpuInterval);
  }
  if (!watched) meter_.note_gpu_error(watched.error().message);
  co_await thread.run([&] {
    if (nvml) nvml->reset();
    return kDone;
  });
}

}  // namespace cistern::report
