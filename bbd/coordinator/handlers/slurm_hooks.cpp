#include "bbd/coordinator/handlers/slurm_hooks.hpp"

#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "bbd/coordinator/state/permissions.hpp"
#include "common/control/client.hpp"

namespace cistern::coordinator {
namespace {

/// How long a hook waits for the nodes to free the space, which a node that has died never does.
constexpr Duration kCleaningTimeout = 2s;
/// Slurm runs 128 stage-out hooks at once, and held buffers must leave enough for the others.
constexpr size_t kMaxHeldHooks = 64;
constexpr size_t kMaxHeldHooksOfUser = 8;
/// How long a hook that has had its answer gets to exit, and slurmctld to notice.
constexpr Duration kHookExitTime = 2s;

Error run_is_over() { return fail(ECANCELED, "the job was requeued or ended as it staged in"); }

}  // namespace

void SlurmHooks::add_handlers(Service& service) {
  service.add(this, &SlurmHooks::start_buffer);
  service.add(this, &SlurmHooks::await_stage_out);
  service.add(this, &SlurmHooks::refresh_job);
}

Task<> SlurmHooks::end_stage_out(Buffer& buffer) {
  const Job job = buffer.record.job;
  const bool wanted = !buffer.record.expired;
  const Status ended = co_await pool_.run([&]() -> Status {
    TRY_LET(state, scheduler_.job_state(job.id.job));
    return wanted && state.is_of(job) ? scheduler_.end_stage_out(job.id.job) : kDone;
  });
  Record next = buffer.record;
  next.hook_failed = !ended;
  std::ignore = updater_.update(buffer, std::move(next));  // It is done again otherwise.
}

/// Slurm marks a job's buffer as running whenever pre_run succeeds, even after its teardown, and a
/// requeued job then never starts again. So pre_run fails for a run that is over, which brings
/// another teardown, and refresh_job lets no teardown end just before a pre_run that has succeeded.
Async<bool> SlurmHooks::start_buffer(const StartBuffer& request, Caller& caller) {
  CO_TRY(check_privileged(caller, config_));
  CO_TRY_LET(state, co_await pool_.run([&] { return scheduler_.job_state(request.job); }));
  if (!state.running) co_return run_is_over();
  const JoinBuffer wanted{{request.job, state.restart}};
  CO_TRY_LET(buffer, co_await admission_.find_or_admit(wanted));
  if (!buffer) co_return true;
  const Record& record = buffer->record;
  if (record.desired.phase == Phase::kStarting) {
    Record next = record;
    next.started_by_hook = true;
    node_registry_.request_start(record.job);
    CO_TRY(updater_.update(*buffer, std::move(next)));
  }
  const bool decided = co_await buffer->changed.wait_for(
      kLongPoll, [&] { return record.desired.phase >= Phase::kRunning; });
  if (buffer->job_status.ended_at) co_return run_is_over();
  if (decided) buffer->start_allowed_at = clock_.now();
  co_return decided;
}

/// Held data keeps the job's dependants waiting, but not its own next run, which resumes from what
/// did drain.
Async<bool> SlurmHooks::await_stage_out(const AwaitStageOut& request, Caller& caller) {
  CO_TRY(check_privileged(caller, config_));
  const auto runs = buffers_.runs_of(request.job, caller);
  if (!runs) co_return true;
  const BufferPtr buffer = runs->back();
  const Record& record = buffer->record;
  co_await job_monitor_.refresh(*buffer);
  const auto is = [&](Phase phase) { return record.desired.phase == phase; };
  const auto is_over = [&] {
    return is(Phase::kReleased) || is_set_aside(record) ||
           (is(Phase::kHeld) && buffer->job_status.superseded && !buffer->job_status.requeued);
  };
  const bool was_held = is(Phase::kHeld);
  if (was_held && !is_over() && !buffer->job_status.requeued && !may_keep_hook_waiting(*buffer)) {
    Record next = record;
    next.hook_failed = true;
    CO_TRY(updater_.update(*buffer, std::move(next)));
    co_return fail(EAGAIN, "its drain failed; see bbctl status and bbctl retry");
  }
  if (was_held) buffer->hook_waits_until = clock_.now() + kCallTimeout;
  co_await buffer->changed.wait_for(kLongPoll,
                                    [&] { return is_over() || (is(Phase::kHeld) && !was_held); });
  if (record.expired && !buffer->job_status.superseded)
    co_return fail(ETIME, "its drain failed, and its data has expired");
  if (is(Phase::kReleased))
    co_await buffer->changed.wait_for(kCleaningTimeout, [&] { return is_finished(record); });
  co_return is_over();
}

Async<bool> SlurmHooks::refresh_job(const RefreshJob& request, Caller& caller) {
  CO_TRY(check_privileged(caller, config_));
  persistent_.leave_attach_queue(request.job);
  const auto runs = buffers_.runs_of(request.job, caller);
  if (!runs) co_return true;
  const BufferPtr buffer = runs->back();
  co_await job_monitor_.refresh(*buffer);
  CO_TRY(updater_.update(*buffer, buffer->record));
  const Duration left = buffer->start_allowed_at + kHookExitTime - clock_.now();
  if (left > 0s) co_await sleep_for(clock_, left);
  co_return true;
}

bool SlurmHooks::may_keep_hook_waiting(const Buffer& buffer) const {
  size_t all = 0;
  size_t of_owner = 0;
  for (const auto& [id, other] : buffers_.all()) {
    if (other.get() == &buffer || other->hook_waits_until < clock_.now() ||
        other->record.desired.phase == Phase::kReleased)
      continue;
    ++all;
    of_owner += other->record.job.owner.uid == buffer.record.job.owner.uid ? 1U : 0U;
  }
  return all < kMaxHeldHooks && of_owner < kMaxHeldHooksOfUser;
}

}  // namespace cistern::coordinator
