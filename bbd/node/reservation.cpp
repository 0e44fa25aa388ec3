#include "bbd/node/reservation.hpp"

#include <csignal>

#include "common/base/text.hpp"
#include "common/encoding/record_file.hpp"
#include "common/runtime/log.hpp"

namespace cistern::node {
namespace {

constexpr Duration kRetryInterval = 500ms;
constexpr Duration kWatchInterval = 500ms;
constexpr Duration kExitPoll = 2ms;
constexpr Duration kExitTimeout = 30s;
/// How long a job that is starting waits for a coordinator that has gone.
constexpr Duration kStartTimeout = 3 * kLongPoll;
constexpr size_t kMaxStartsPerMinute = 4;

}  // namespace

std::string ledger_directory(const Config& config) {
  return join_path(config.state_directory, "ledger");
}

Reservation::Reservation(const NodeContext& context, LedgerEntry entry,
                         AdmissionCheck check_admission, std::function<bool()> root_is_taken)
    : context_(context),
      entry_(std::move(entry)),
      check_admission_(std::move(check_admission)),
      directories_(context_.config, entry_.assignment.id, entry_.assignment.plan,
                   std::move(root_is_taken)),
      report_{.failure = entry_.refusal, .failure_domain = context_.config.failure_domain},
      created_at_(context_.clock.now()),
      last_heard_(context_.clock.now()),
      ended_at_(context_.clock.now()),
      changed_(context_.clock) {}

void Reservation::start() {
  if (const Status written = write_ledger(); !written) report_.failure = written.error().message;
  detach(follow_desired_state(shared_from_this()));
  detach(send_reports(shared_from_this()));
  detach(supervise(shared_from_this()));
}

uint64_t Reservation::reserved_bytes() const {
  if (report_.gone || !entry_.admitted) return 0;
  return entry_.assignment.plan.bytes_per_node(entry_.assignment.node_count);
}

uint64_t Reservation::used_bytes() const {
  return report_.worker ? report_.worker->usage.used_bytes : 0;
}

/// A job that is cancelled before its prolog has no epilog either.
bool Reservation::can_be_forgotten() const {
  return removal_reported_ && (entry_.ended || context_.clock.now() - last_heard_ > 24h);
}

Async<bool> Reservation::await_start() {
  const auto decided = [this] { return desired_.phase >= Phase::kRunning; };
  const auto left = [this] { return last_heard_ + kStartTimeout - context_.clock.now(); };
  co_await changed_.wait_for(std::min(left(), kLongPoll), decided);
  if (!decided() && left() <= 0s) {
    abandoned_ = true;
    report_.failure = "Cistern's coordinator went away as the job started; tell an administrator";
    note_change();
  }
  if (abandoned_ && !decided()) co_return Error{ECONNABORTED, report_.failure};
  co_return decided();
}

Task<bool> Reservation::await_drain() {
  const Duration left = ended_at_ + context_.config.drain_wait - context_.clock.now();
  const bool settled = co_await changed_.wait_for(std::min(left, kLongPoll), [this] {
    return removal_reported_ || abandoned_ || desired_.phase == Phase::kHeld;
  });
  co_return settled || left <= kLongPoll;
}

Task<DesiredState> Reservation::await_desired_state(const AwaitDesiredState& seen) {
  co_await changed_.wait_for(kLongPoll, [&] {
    return desired_.revision != 0 &&
           (desired_.revision != seen.seen_revision || entry_.ended != seen.seen_job_over);
  });
  DesiredState desired = desired_;
  desired.job_over = entry_.ended;
  co_return desired;
}

Result<TaskSetup> Reservation::task_setup() const {
  if (!desired_.failure.empty()) return Error{ECANCELED, desired_.failure};
  if (is_dropped())
    return fail(EIO, "this node was lost to the job's buffer, which goes on without it");
  if (!report_.failure.empty()) return Error{EIO, report_.failure};
  if (entry_.ended) return fail(ECANCELED, "the job has ended, and its buffer is closed");
  // Without a desired state, this bbd has restarted under a buffer and cannot reach the coordinator
  // yet.
  if (desired_.revision != 0 && desired_.phase != Phase::kRunning) {
    return fail(EAGAIN, "the buffer is not ready; slurm.conf needs PrologFlags=Alloc,DeferBatch");
  }
  return TaskSetup{job_environment(directories_.root(), entry_.assignment.plan),
                   entry_.cores.worker_cpus,
                   entry_.cores.task_cpus,
                   desired_.opening,
                   !entry_.assignment.output.empty(),
                   preload_for(entry_.assignment.plan)};
}

void Reservation::end() {
  if (std::exchange(entry_.ended, true) || report_.gone) return;
  ended_at_ = context_.clock.now();
  if (const Status written = write_ledger(); !written) log_error(written.error());
  if (const Status closed = directories_.close(); !closed) log_error(closed.error());
  note_change();
}

void Reservation::lower_priority() {
  if (!entry_.ended || !is_running(entry_.worker) || std::exchange(entry_.low_priority, true))
    return;
  if (const Status written = write_ledger(); !written) log_error(written.error());
  apply_worker_limits();
}

void Reservation::note_failing_device() {
  if (!std::exchange(report_.device_failing, true)) note_change();
}

void Reservation::on_worker_report(const ReportWorker& request) {
  report_.worker = request.report;
  report_.worker->fabric = {};  // It goes with the node's figures, and not into each record.
  report_.promoted_replicas = request.promoted_replicas;
  if (request.trace && request.trace->body.size() <= PackedTrace::kMaxBytes) trace_ = request.trace;
  if (!request.report.failure.empty()) report_.failure = request.report.failure;
  note_change();
}

Task<> Reservation::suspend() {
  suspended_ = true;
  co_await stop_worker();
  if (const Status closed = directories_.close(); !closed) log_error(closed.error());
}

Task<> Reservation::follow_desired_state([[maybe_unused]] std::shared_ptr<Reservation> self) {
  for (bool connected = true; desired_.phase != Phase::kReleased && !is_dropped();) {
    const AwaitDesiredState request{entry_.assignment.id, entry_.assignment.node,
                                    desired_.revision};
    auto desired = co_await context_.coordinator.call(request);
    // Even a coordinator that has no record of the buffer is waited for: only a desired
    // state that says so deletes data.
    if (std::exchange(connected, static_cast<bool>(desired)) && !desired)
      log_error(desired.error());
    if (!desired) {
      co_await sleep_for(context_.clock, kRetryInterval);
      continue;
    }
    if (desired->drain_attempt > desired_.drain_attempt && desired->drain_attempt > 1) {
      report_.failure.clear();
      recent_starts_.clear();
    }
    if (desired->membership.members.empty()) desired->membership = std::move(desired_.membership);
    desired_ = std::move(*desired);
    last_heard_ = context_.clock.now();
    if (desired_.job_over) end();
    changed_.notify_all();
  }
}

Task<> Reservation::send_reports([[maybe_unused]] std::shared_ptr<Reservation> self) {
  while (!removal_reported_) {
    while (!report_due_) co_await changed_.wait();
    report_due_ = false;
    report_.ended = entry_.ended;
    report_.worker_pid = static_cast<uint32_t>(entry_.worker.pid);
    report_.worker_cpus = entry_.cores.worker_cpus;
    const ReportNode request{entry_.assignment.id, entry_.assignment.node, report_,
                             std::exchange(trace_, std::nullopt)};
    const Status sent = co_await context_.coordinator.call(request);
    if (sent) {
      removal_reported_ = request.report.gone;
    } else {
      if (!trace_) trace_ = request.trace;
      report_due_ = true;
      co_await sleep_for(context_.clock, kRetryInterval);
    }
  }
  changed_.notify_all();
}

Task<> Reservation::supervise([[maybe_unused]] std::shared_ptr<Reservation> self) {
  const auto is_wanted = [this] { return desired_.phase != Phase::kReleased && !is_dropped(); };
  while (is_wanted()) {
    // Admission waits for the first desired state, by when a bbd that restarts has read all of its
    // ledger.
    if (desired_.revision != 0 && !entry_.admitted && report_.failure.empty()) try_admission();
    if (!report_.failure.empty()) {
      co_await stop_worker();
      retry_if_persistent();
    } else if (desired_.revision != 0 && entry_.admitted && !suspended_ &&
               !is_running(entry_.worker)) {
      if (const Status started = start_worker(); !started) {
        log_error(started.error());
        report_.failure = started.error().message;
        report_.device_failed = started.code() == ENODEV;
        if (report_.device_failed) report_.worker = WorkerReport{.device_lost = true};
      }
      note_change();
    } else if (is_dying(entry_.worker)) {
      // One of its threads may wait for a process that in turn waits for the worker.
      if (const Status unmounted = directories_.unmount(); !unmounted) log_error(unmounted.error());
    }
    if (is_wanted()) {
      co_await changed_.wait_until(context_.clock.now() + kWatchInterval);
    }
  }
  for (;;) {
    const Status removed = co_await remove();
    if (removed) break;
    log_error(removed.error());
    co_await sleep_for(context_.clock, kLongPoll);
  }
  note_change();
}

/// A persistent buffer has no drain to retry, and its device or its owner's account may come late.
void Reservation::retry_if_persistent() {
  if (!entry_.assignment.plan.is_persistent() || desired_.phase != Phase::kRunning) return;
  const Instant now = context_.clock.now();
  if (!recent_starts_.empty() && now - recent_starts_.back() < kLongPoll) return;
  report_.failure.clear();
}

bool Reservation::is_dropped() const {
  return desired_.membership.failover_target_of(entry_.assignment.node).has_value();
}

void Reservation::try_admission() {
  const Assignment& assignment = entry_.assignment;
  Status admitted = check_admission_(assignment);
  if (admitted.code() == EAGAIN && context_.clock.now() - created_at_ >= context_.config.room_wait)
    admitted =
        fail(ENOSPC, "{}, and has not left it in time; submit again", admitted.error().message);
  const std::string delay = admitted.code() == EAGAIN ? admitted.error().message : "";
  if (std::exchange(report_.wait_reason, delay) != delay) note_change();
  if (admitted.code() == EAGAIN) return;
  entry_.admitted = static_cast<bool>(admitted);
  if (admitted) admitted = write_ledger();
  if (admitted) {
    log::info("buffer {}: {} reserved for uid {}", to_string(assignment.id),
              format_size(reserved_bytes()), assignment.owner.uid);
  } else {
    report_.failure = admitted.error().message;
    report_.device_failed = admitted.code() == ENODEV;
    note_change();
  }
}

/// A retry may be the last chance for data that its worker had too little memory to drain.
void Reservation::apply_worker_limits() const {
  const auto memory =
      desired_.drain_attempt > 1 ? std::nullopt : entry_.assignment.plan.memory_bytes;
  Status applied = directories_.confine(entry_.worker.pid, memory);
  if (!applied) log_error(applied.error());
  if (!entry_.low_priority) return;
  applied = directories_.lower_priority(entry_.worker.pid, entry_.cores.taken_from_job);
  if (!applied) log_error(applied.error());
}

Status Reservation::start_worker() {
  const Instant now = context_.clock.now();
  std::erase_if(recent_starts_, [&](Instant start) { return now - start > 1min; });
  if (recent_starts_.size() == kMaxStartsPerMinute) {
    return fail(EIO, "the buffer's worker keeps dying; bbd's log may say why");
  }
  recent_starts_.push_back(now);
  if (entry_.worker.pid != 0) log_error(fail(ESRCH, "its worker is gone, and is started again"));

  TRY_LET(worker,
          directories_.start_worker(entry_.assignment, entry_.cores.worker_cpus,
                                    !entry_.ended && !entry_.assignment.plan.is_persistent(),
                                    !desired_.membership.members.empty()));
  entry_.worker = worker;
  report_.worker.reset();
  apply_worker_limits();
  return write_ledger();
}

/// A worker has nothing to finish: whatever it has acknowledged is in its journals.
Task<> Reservation::stop_worker() {
  if (!is_running(entry_.worker)) co_return;
  ::kill(entry_.worker.pid, SIGKILL);
  const Instant deadline = context_.clock.now() + kExitTimeout;
  while (is_running(entry_.worker) && context_.clock.now() < deadline) {
    co_await sleep_for(context_.clock, kExitPoll);
  }
}

Async<> Reservation::remove() {
  co_await stop_worker();
  CO_TRY(directories_.close());
  CO_TRY(co_await context_.pool.run([this] { return directories_.erase(); }));
  CO_TRY(remove_all(join_path(ledger_directory(context_.config), to_string(entry_.assignment.id))));
  report_.gone = true;
  if (report_.worker) report_.worker->usage.used_bytes = 0;
  co_return kDone;
}

Status Reservation::write_ledger() const {
  return save_record(join_path(ledger_directory(context_.config), to_string(entry_.assignment.id)),
                     entry_);
}

void Reservation::note_change() {
  report_due_ = true;
  changed_.notify_all();
}

void Reservation::log_error(const Error& error) const {
  log::warn("buffer {}: {}", to_string(entry_.assignment.id), error.message);
}

}  // namespace cistern::node
