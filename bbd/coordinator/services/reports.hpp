// The coordinator's part in `bbctl report`. It stores the workers' traces, hands them to a job's
// owner or an administrator, and deletes them when they expire. bbctl does all the sums.
#pragma once

#include "bbd/coordinator/state/buffer_table.hpp"
#include "bbd/coordinator/state/traces.hpp"
#include "common/async/sync.hpp"
#include "common/control/report_protocol.hpp"
#include "common/control/service.hpp"
#include "common/runtime/log.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class Reports {
 public:
  Reports(Clock& clock, const Config& config, BufferTable& buffers, Traces& traces)
      : clock_(clock), config_(config), buffers_(buffers), traces_(traces) {}

  void add_handlers(Service& service);

  /// Stores the trace that came with a node's report, if any did. A failure is only logged, since
  /// it is no reason to refuse the node's report.
  void save_trace(const ReportNode& request);
  /// Deletes a released buffer's traces if they are too old, or if all traces together take too
  /// much space. Call it for the buffers in the order of their ids, so that the oldest go first.
  void expire(const Record& record);

 private:
  Result<Run> describe_run(const DescribeRun& request, Caller& caller);
  Result<std::vector<PackedTrace>> get_traces(const GetTraces& request, Caller& caller);
  /// Returns the job id of one task of an array.
  [[nodiscard]] Result<uint32_t> find_task(uint32_t array, uint32_t task,
                                           const Caller& caller) const;

  Clock& clock_;
  const Config& config_;
  BufferTable& buffers_;
  Traces& traces_;
  log::Recurring trace_lost_;
};

}  // namespace cistern::coordinator
