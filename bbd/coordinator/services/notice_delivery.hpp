// Takes the notices that wait in a buffer's record to its job's output.
//
// The coordinator may not be root, and may not have the users' file systems. So it asks a node,
// which writes with the owner's rights. Any node will do if the job's own are gone.
#pragma once

#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/buffer_updater.hpp"
#include "bbd/coordinator/state/failure_detector.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/control/service.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class NoticeDelivery {
 public:
  NoticeDelivery(Clock& clock, ThreadPool& pool, Scheduler& scheduler, const Config& config,
                 BufferTable& buffers, NodeRegistry& node_registry,
                 FailureDetector& failure_detector, BufferUpdater& updater)
      : clock_(clock),
        pool_(pool),
        scheduler_(scheduler),
        config_(config),
        buffers_(buffers),
        node_registry_(node_registry),
        failure_detector_(failure_detector),
        updater_(updater) {}

  void add_handlers(Service& service);

  /// Starts a task that delivers a buffer's pending notices, unless there are none or one is under
  /// way. The task retries with growing pauses. It is safe to call in the middle of an update.
  void deliver_pending(Buffer& buffer);

 private:
  Task<> deliver(BufferPtr buffer);
  /// Makes one attempt. A job with no output file has the text shown on its terminal.
  Async<> write_to_output(const Buffer& buffer, const std::string& text, size_t attempt);
  Status report_append(const ReportAppend& request, Caller& caller);

  Clock& clock_;
  ThreadPool& pool_;
  Scheduler& scheduler_;
  const Config& config_;
  BufferTable& buffers_;
  NodeRegistry& node_registry_;
  FailureDetector& failure_detector_;
  BufferUpdater& updater_;
};

}  // namespace cistern::coordinator
