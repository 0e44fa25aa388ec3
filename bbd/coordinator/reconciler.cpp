#include "bbd/coordinator/reconciler.hpp"

#include "common/runtime/log.hpp"

namespace cistern::coordinator {
namespace {

/// How long the record of a finished buffer is kept. It also stays for as long as its traces do.
constexpr Duration kHistory = 7 * 24h;

}  // namespace

Task<> Reconciler::run() {
  for (;;) {
    co_await sleep_for(clock_, kTick);
    admission_.clear_cache();
    const std::map<BufferId, BufferPtr> buffers = buffers_.all();
    co_await failure_detector_.poll();
    updater_.evict_leftovers();
    co_await failed_devices_.update_withdrawals();
    for (const auto& entry : buffers) co_await reconcile(entry.second);
  }
}

Task<> Reconciler::reconcile(BufferPtr buffer) {
  const Record& record = buffer->record;
  const BufferId id = record.job.id;
  if (record.hook_failed && record.desired.phase == Phase::kReleased)
    co_await slurm_hooks_.end_stage_out(*buffer);
  reports_.expire(record);
  notices_.deliver_pending(*buffer);
  if (is_finished(record)) {
    const bool expired =
        Duration(clock_.wall_ns() - record.changed_ns) > kHistory && !traces_.has(id);
    if (expired && buffers_.contains(*buffer)) buffers_.remove(id);
    co_return;
  }
  co_await job_monitor_.poll(*buffer);
  if (const Status updated = updater_.update(*buffer, record); !updated) {
    log::warn("buffer {}: {}", to_string(id), updated.error().message);
  }
}

}  // namespace cistern::coordinator
