// Answers the bbctl commands with which users and administrators look at buffers, wait for them,
// read their files, and retry or discard a failed drain. A user sees only their own buffers.
//
// The commands for persistent buffers go to PersistentRegistry, and `bbctl report` goes to Reports.
#pragma once

#include <functional>

#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/buffer_updater.hpp"
#include "bbd/coordinator/state/failure_detector.hpp"
#include "bbd/coordinator/state/job_monitor.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "common/async/sync.hpp"
#include "common/control/service.hpp"
#include "common/control/site_protocol.hpp"
#include "common/control/volume_protocol.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class UserCommands {
 public:
  UserCommands(Clock& clock, const Config& config, BufferTable& buffers,
               NodeRegistry& node_registry, JobMonitor& job_monitor,
               FailureDetector& failure_detector, BufferUpdater& updater)
      : clock_(clock),
        config_(config),
        buffers_(buffers),
        node_registry_(node_registry),
        job_monitor_(job_monitor),
        failure_detector_(failure_detector),
        updater_(updater) {}

  void add_handlers(Service& service);

 private:
  Result<std::vector<BufferStatus>> list(const ListBuffers& request, Caller& caller);
  Async<std::vector<BufferStatus>> await_buffers(const AwaitBuffers& request, Caller& caller);
  Async<std::vector<uint32_t>> find_undrained(const FindUndrained& request, Caller& caller);
  Result<FileAccess> get_file_access(const GetFileAccess& request, Caller& caller);
  Status retry_drain(const RetryDrain& request, Caller& caller);
  Status discard_buffer(const DiscardBuffer& request, Caller& caller);
  Result<std::vector<BufferId>> find_buffers_on_nodes(const FindBuffersOnNodes& request,
                                                      Caller& caller);
  Async<DatasetSurvey> survey_datasets(const SurveyDatasets& request, Caller& caller);
  Result<Summary> summarise(const GetSummary& request);

  /// Returns the status of a buffer's record, together with which of its nodes are silent.
  [[nodiscard]] BufferStatus present_status(const Buffer& buffer) const;
  /// Applies `change` to each held buffer of a job. EINVAL if the job has none.
  Status change_held(uint32_t job, const Caller& caller,
                     const std::function<void(Record&)>& change);

  Clock& clock_;
  const Config& config_;
  BufferTable& buffers_;
  NodeRegistry& node_registry_;
  JobMonitor& job_monitor_;
  FailureDetector& failure_detector_;
  BufferUpdater& updater_;
};

}  // namespace cistern::coordinator
