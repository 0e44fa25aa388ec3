#include "bbd/coordinator/services/admission.hpp"

#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "common/system/account.hpp"

namespace cistern::coordinator {
namespace {

/// Looks up the owner's groups and home directory. Blocks.
Status fill_in_account(Record& record) {
  TRY_LET(account, find_account(record.job.owner.uid));
  record.groups = groups_of(account, record.job.owner.gid);
  record.home = account.home;
  return kDone;
}

}  // namespace

Async<BufferPtr> Admission::find_or_admit(const JoinBuffer& request) {
  const BufferId id = request.id;
  const Semaphore::Permit permit = co_await lock_.acquire();
  const BufferPtr known = buffers_.find(id);
  if (known && (known->record.desired.phase <= Phase::kRunning || known->record.persistence))
    co_return known;
  if (without_buffer_.contains(id)) co_return BufferPtr();

  CO_TRY_LET(job, co_await pool_.run([&] { return scheduler_.describe(id, request.options); }));
  if (!job) {
    without_buffer_.insert(id);
    co_return BufferPtr();
  }
  if (known && known->record.job.submitted == job->submitted) co_return known;
  if (known && !is_finished(known->record)) {
    co_return fail(EBUSY, "an earlier job {} still has a buffer; submit again", id.job);
  }
  // Without job_submit.lua, only the prolog has the submission info.
  if (to_string(job->submission_info) == to_string(SubmissionInfo{}))
    job->submission_info = request.submission_info;
  Record record = new_record(std::move(*job), {});
  // The plan of a job whose user is unknown has failed already.
  std::ignore = co_await pool_.run([&] { return fill_in_account(record); });
  co_await ordering_.refresh_predecessors(record);
  persistent_.leave_attach_queue(id.job);
  if (const Status met = persistent_.apply_directives(record); !met) {
    record.job.plan = met.error();
    record = new_record(std::move(record.job), {});
  }
  co_return updater_.create(std::move(record));
}

}  // namespace cistern::coordinator
