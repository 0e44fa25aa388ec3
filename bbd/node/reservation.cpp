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
      taken_up_(context_.clock.now()),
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
  return signed_off_ && (entry_.ended || context_.clock.now() - last_heard_ > 24h);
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
    return signed_off_ || abandoned_ || desired_.phase == Phase::kHeld;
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

Result<TaskSetup> Reservation::attach() const {
  if (!desired_.failure.empty()) return Error{ECANCELED, desired_.failure};
  if (is_dropped())
    return fail(EIO, "this node was lost to the job's buffer, which goes on without it");
  if (!report_.failure.empty()) return Error{EIO, report_.failure};
  if (entry_.ended) return fail(ECANCELED, "the job has ended, and its buffer is closed");
  // Without orders, this bbd has restarted under a buffer and cannot reach the coordinator yet.
  if (desired_.revision != 0 && desired_.phase != Phase::kRunning) {
    return fail(EAGAIN, "the buffer is not ready; slurm.conf needs PrologFlags=Alloc,DeferBatch");
  }
  return TaskSetup{job_environment(directories_.root(), entry_.assignment.plan),
                   entry_.cores.worker_cpus, entry_.cores.task_cpus, desired_.opening,
                   !entry_.assignment.output.empty()};
}

void Reservation::end() {
  if (std::exchange(entry_.ended, true) || report_.gone) return;
  ended_at_ = context_.clock.now();
  if (const Status written = write_ledger(); !written) complain(written.error());
  if (const Status closed = directories_.close(); !closed) complain(closed.error());
  note_change();
}

void Reservation::give_way() {
  if (!entry_.ended || !is_running(entry_.worker) || std::exchange(entry_.giving_way, true)) return;
  if (const Status written = write_ledger(); !written) complain(written.error());
  restrain_worker();
}

void Reservation::note_failing_device() {
  if (!std::exchange(report_.device_failing, true)) note_change();
}

void Reservation::hear_from_worker(const ReportWorker& news) {
  report_.worker = news.report;
  report_.worker->fabric = {};  // It goes with the node's figures, and not into each record.
  report_.promoted_replicas = news.promoted_replicas;
  if (news.trace && news.trace->body.size() <= PackedTrace::kMaxBytes) trace_ = news.trace;
  if (!news.report.failure.empty()) report_.failure = news.report.failure;
  note_change();
}

Task<> Reservation::suspend() {
  suspended_ = true;
  co_await stop_worker();
  if (const Status closed = directories_.close(); !closed) complain(closed.error());
}

Task<> Reservation::follow_desired_state([[maybe_unused]] std::shared_ptr<Reservation> self) {
  for (bool in_touch = true; desired_.phase != Phase::kReleased && !is_dropped();) {
    const AwaitDesiredState request{entry_.assignment.id, entry_.assignment.node,
                                    desired_.revision};
    auto desired = co_await context_.coordinator.call(request);
    // Even a coordinator that has no record of the buffer is waited for: only an order deletes
    // data.
    if (std::exchange(in_touch, static_cast<bool>(desired)) && !desired) complain(desired.error());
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
  while (!signed_off_) {
    while (!report_due_) co_await changed_.wait();
    report_due_ = false;
    report_.ended = entry_.ended;
    report_.worker_pid = static_cast<uint32_t>(entry_.worker.pid);
    report_.worker_cpus = entry_.cores.worker_cpus;
    const ReportNode request{entry_.assignment.id, entry_.assignment.node, report_,
                             std::exchange(trace_, std::nullopt)};
    const Status sent = co_await context_.coordinator.call(request);
    if (sent) {
      signed_off_ = request.report.gone;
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
    // Not before the first orders, by when a bbd that restarts has read all of its ledger.
    if (desired_.revision != 0 && !entry_.admitted && report_.failure.empty()) seek_admission();
    if (!report_.failure.empty()) {
      co_await stop_worker();
      forgive_in_time();
    } else if (desired_.revision != 0 && entry_.admitted && !suspended_ &&
               !is_running(entry_.worker)) {
      if (const Status started = start_worker(); !started) {
        complain(started.error());
        report_.failure = started.error().message;
        report_.device_failed = started.code() == ENODEV;
        if (report_.device_failed) report_.worker = WorkerReport{.device_lost = true};
      }
      note_change();
    } else if (is_dying(entry_.worker)) {
      // One of its threads may wait for a process that in turn waits for the worker.
      if (const Status unmounted = directories_.unmount(); !unmounted) complain(unmounted.error());
    }
    if (is_wanted()) {
      co_await changed_.wait_until(context_.clock.now() + kWatchInterval);
    }
  }
  for (;;) {
    const Status removed = co_await remove();
    if (removed) break;
    complain(removed.error());
    co_await sleep_for(context_.clock, kLongPoll);
  }
  note_change();
}

/// A persistent buffer has no drain to retry, and its device or its owner's account may come late.
void Reservation::forgive_in_time() {
  if (!entry_.assignment.plan.is_persistent() || desired_.phase != Phase::kRunning) return;
  const Instant now = context_.clock.now();
  if (!recent_starts_.empty() && now - recent_starts_.back() < kLongPoll) return;
  report_.failure.clear();
}

bool Reservation::is_dropped() const {
  return desired_.membership.failover_target_of(entry_.assignment.node).has_value();
}

void Reservation::seek_admission() {
  const Assignment& assignment = entry_.assignment;
  Status room = check_admission_(assignment);
  if (room.code() == EAGAIN && context_.clock.now() - taken_up_ >= context_.config.room_wait)
    room = fail(ENOSPC, "{}, and has not left it in time; submit again", room.error().message);
  const std::string delay = room.code() == EAGAIN ? room.error().message : "";
  if (std::exchange(report_.delay, delay) != delay) note_change();
  if (room.code() == EAGAIN) return;
  entry_.admitted = static_cast<bool>(room);
  if (room) room = write_ledger();
  if (room) {
    log::info("buffer {}: {} reserved for uid {}", to_string(assignment.id),
              format_size(reserved_bytes()), assignment.owner.uid);
  } else {
    report_.failure = room.error().message;
    report_.device_failed = room.code() == ENODEV;
    note_change();
  }
}

/// A retry may be the last chance for data that its worker had too little memory to drain.
void Reservation::restrain_worker() const {
  const auto memory =
      desired_.drain_attempt > 1 ? std::nullopt : entry_.assignment.plan.memory_bytes;
  Status restrained = directories_.confine(entry_.worker.pid, memory);
  if (!restrained) complain(restrained.error());
  if (!entry_.giving_way) return;
  restrained = directories_.give_way(entry_.worker.pid, entry_.cores.carved);
  if (!restrained) complain(restrained.error());
}

Status Reservation::start_worker() {
  const Instant now = context_.clock.now();
  std::erase_if(recent_starts_, [&](Instant start) { return now - start > 1min; });
  if (recent_starts_.size() == kMaxStartsPerMinute) {
    return fail(EIO, "the buffer's worker keeps dying; bbd's log may say why");
  }
  recent_starts_.push_back(now);
  if (entry_.worker.pid != 0) complain(fail(ESRCH, "its worker is gone, and is started again"));

  TRY_LET(worker,
          directories_.start_worker(entry_.assignment, entry_.cores.worker_cpus,
                                    !entry_.ended && !entry_.assignment.plan.is_persistent(),
                                    !desired_.membership.members.empty()));
  entry_.worker = worker;
  report_.worker.reset();
  restrain_worker();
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

void Reservation::complain(const Error& error) const {
  log::warn("buffer {}: {}", to_string(entry_.assignment.id), error.message);
}

}  // namespace cistern::node
