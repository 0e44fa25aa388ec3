// The coordinator's answers to Slurm's burst buffer plugin.
#include "bbd/coordinator/coordinator.hpp"
#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "common/control/client.hpp"

namespace cistern::coordinator {
namespace {

/// For the nodes to give their room back, which a node that has died never does.
constexpr Duration kCleaningTimeout = 2s;
/// Slurm runs 128 stage-out hooks at once, and held buffers must leave enough for the others.
constexpr size_t kMaxHeldHooks = 64;
constexpr size_t kMaxHeldHooksOfUser = 8;
/// For a hook that has had its answer to exit, and for slurmctld to take note.
constexpr Duration kHookExitTime = 2s;

Error run_is_over() { return fail(ECANCELED, "the job was requeued or ended as it staged in"); }

}  // namespace

/// A job that is going to fail may go on, so that its output says why.
Async<bool> Coordinator::await_attach_slot(const AwaitAttachSlot& request, Caller& caller) {
  CO_TRY(check_site(caller));
  CO_TRY_LET(pending, co_await pool_.run([&] { return scheduler_.preview(request.job); }));
  const Job job = pending.value_or(Job{});
  std::vector<Use> uses;
  for (const Volume& volume : job.plan ? std::span(job.plan->volumes) : std::span<Volume>()) {
    if (!volume.is_persistent()) continue;
    if (const auto host = find_host(job.owner.uid, volume))
      uses.push_back({*host, volume.kind == Volume::Kind::kWriting});
  }
  for (const Use& use : uses) {  // It must not expire while the job waits for nodes.
    Buffer& host = *buffers_.at(use.host);
    Record next = host.record;
    if (next.persistence) next.persistence->idle_since = 0;
    CO_TRY(update(host, std::move(next)));
  }
  if (uses.empty()) attach_queue_.leave(request.job);
  const auto is_taken = [&](const Use& use) {
    return std::ranges::any_of(jobs_attached_to(use.host), [&](const Record* other) {
      return conflict(uses, uses_of(*other));
    });
  };
  const Instant deadline = clock_.now() + kLongPoll;
  while (!uses.empty() &&
         !attach_queue_.ask(request.job, uses, std::ranges::none_of(uses, is_taken))) {
    if (clock_.now() >= deadline) co_return false;
    co_await sleep_for(clock_, 500ms);
  }
  co_return true;
}

/// Slurm marks a job's buffer as running whenever pre_run succeeds, even after its teardown, and a
/// requeued job then never starts again. So pre_run fails for a run that is over, which brings
/// another teardown, and review_job lets no teardown end just before a pre_run that has succeeded.
Async<bool> Coordinator::start_buffer(const StartBuffer& request, Caller& caller) {
  CO_TRY(check_site(caller));
  CO_TRY_LET(job_state, co_await pool_.run([&] { return scheduler_.job_state(request.job); }));
  if (!job_state.running) co_return run_is_over();
  const JoinBuffer wanted{{request.job, job_state.restart}};
  CO_TRY_LET(buffer, co_await find_or_admit(wanted));
  if (!buffer) co_return true;
  const Record& record = buffer->record;
  if (record.desired.phase == Phase::kForming) {
    Record next = record;
    next.started_by_hook = true;
    node_registry_.request_start(record.job);
    CO_TRY(update(*buffer, std::move(next)));
  }
  const bool decided = co_await buffer->changed.wait_for(
      kLongPoll, [&] { return record.desired.phase >= Phase::kRunning; });
  if (buffer->ended_at) co_return run_is_over();
  if (decided) buffer->cleared_at = clock_.now();
  co_return decided;
}

/// Held data keeps the job's dependants waiting, but not its own next run, which resumes from what
/// did drain.
Async<bool> Coordinator::await_stage_out(const AwaitStageOut& request, Caller& caller) {
  CO_TRY(check_site(caller));
  const auto runs = buffers_of(request.job, caller);
  if (!runs) co_return true;
  const BufferPtr buffer = runs->back();
  const Record& record = buffer->record;
  co_await ask_scheduler(*buffer);
  const auto is = [&](Phase phase) { return record.desired.phase == phase; };
  const auto is_over = [&] {
    return is(Phase::kReleased) || is_set_aside(record) ||
           (is(Phase::kHeld) && buffer->superseded && !buffer->requeued);
  };
  const bool was_held = is(Phase::kHeld);
  if (was_held && !is_over() && !buffer->requeued && !can_keep_hook(*buffer)) {
    Record next = record;
    next.hook_failed = true;
    CO_TRY(update(*buffer, std::move(next)));
    co_return fail(EAGAIN, "its drain failed; see bbctl status and bbctl retry");
  }
  if (was_held) buffer->hooked_until = clock_.now() + kCallTimeout;
  co_await buffer->changed.wait_for(kLongPoll,
                                    [&] { return is_over() || (is(Phase::kHeld) && !was_held); });
  if (record.expired && !buffer->superseded)
    co_return fail(ETIME, "its drain failed, and its data has expired");
  if (is(Phase::kReleased))
    co_await buffer->changed.wait_for(kCleaningTimeout, [&] { return is_finished(record); });
  co_return is_over();
}

bool Coordinator::can_keep_hook(const Buffer& buffer) const {
  size_t all = 0;
  size_t owners = 0;
  for (const auto& [id, other] : buffers_) {
    if (other.get() == &buffer || other->hooked_until < clock_.now() ||
        other->record.desired.phase == Phase::kReleased)
      continue;
    ++all;
    owners += other->record.job.owner.uid == buffer.record.job.owner.uid ? 1U : 0U;
  }
  return all < kMaxHeldHooks && owners < kMaxHeldHooksOfUser;
}

/// Slurm keeps a job whose hook has failed until somebody hurries it.
Task<> Coordinator::end_stage_out(Buffer& buffer) {
  const Job job = buffer.record.job;
  const bool wanted = !buffer.record.expired;
  const Status ended = co_await pool_.run([&]() -> Status {
    TRY_LET(job_state, scheduler_.job_state(job.id.job));
    return wanted && job_state.is_of(job) ? scheduler_.end_stage_out(job.id.job) : kDone;
  });
  Record next = buffer.record;
  next.hook_failed = !ended;
  std::ignore = update(buffer, std::move(next));  // It is done again otherwise.
}

Async<bool> Coordinator::review_job(const ReviewJob& request, Caller& caller) {
  CO_TRY(check_site(caller));
  attach_queue_.leave(request.job);
  const auto runs = buffers_of(request.job, caller);
  if (!runs) co_return true;
  const BufferPtr buffer = runs->back();
  co_await ask_scheduler(*buffer);
  CO_TRY(update(*buffer, buffer->record));
  const Duration left = buffer->cleared_at + kHookExitTime - clock_.now();
  if (left > 0s) co_await sleep_for(clock_, left);
  co_return true;
}

}  // namespace cistern::coordinator
