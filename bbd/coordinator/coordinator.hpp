// The one authority on buffers: their plans, keys, epochs and phases.
//
// It records before it answers, and is never on the data path, so jobs run on while it restarts.
#pragma once

#include <map>
#include <set>

#include "bbd/coordinator/lifecycle/inbox.hpp"
#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "bbd/coordinator/services/attach_queue.hpp"
#include "bbd/coordinator/services/staging_grants.hpp"
#include "bbd/coordinator/slurm/scheduler.hpp"
#include "bbd/coordinator/slurm/withdrawals.hpp"
#include "bbd/coordinator/state/node_registry.hpp"
#include "bbd/coordinator/state/traces.hpp"
#include "common/async/pool.hpp"
#include "common/async/sync.hpp"
#include "common/control/service.hpp"
#include "common/control/volume_protocol.hpp"
#include "common/runtime/coalescer.hpp"
#include "common/runtime/log.hpp"
#include "common/site/config.hpp"

namespace cistern::coordinator {

/// Lives as long as its loop runs.
class Coordinator {
 public:
  /// `pool` has one thread, and runs the scheduler's calls. See Leadership for `scratch`.
  Coordinator(Clock& clock, Pool& pool, Scheduler& scheduler, const Config& config,
              std::string scratch = {});

  /// Loads the records of an earlier process, and serves.
  Status start(Service& service);

 private:
  struct Buffer {
    Record record;
    std::vector<Instant> last_heard;
    Instant last_checked;
    std::optional<Instant> ended_at;
    Signal changed;
    /// Raised to end the nodes' long polls, so that those which are there ask again at once.
    uint64_t probes = 0;
    /// For each node that owes an answer to one, since when.
    std::map<size_t, Instant> called{};
    /// The nodes that Slurm has shown down. It has taken them out of the job, even if they are
    /// back.
    std::set<std::string> been_down{};
    /// Some node has had its epilog.
    bool end_seen = false;
    /// As the scheduler last said: its job is forgotten, or has been requeued, or is another job.
    bool superseded = false;
    bool requeued = false;
    bool failed = false;
    bool hurried = false;
    /// A device has failed at its start, and Slurm has been asked to run it elsewhere.
    bool moved_away = false;
    /// When Slurm's pre_run hook was last told that the job may start.
    Instant cleared_at{};
    /// A task is taking the record's notices to the job's output.
    bool delivering = false;
    bool output_unreachable = false;
    /// Until then it is taken to be held, with one of Slurm's hooks waiting for it.
    Instant hooked_until{};
    Instant recovering_until{};
    Inbox inbox{};
    /// Empties that into the record.
    std::unique_ptr<Coalescer<>> recorder{};
    /// The orders have had the same members since this revision.
    uint64_t members_revision = 0;
  };
  using BufferPtr = std::shared_ptr<Buffer>;

  Async<NodeCommands> await_commands(const AwaitCommands& request, Caller& caller);
  Async<std::optional<Assignment>> join(const JoinBuffer& request, Caller& caller);
  Async<> report(const ReportNode& request, Caller& caller);
  Async<DesiredState> await_desired_state(const AwaitDesiredState& request, Caller& caller);
  Async<StagingGrant> request_staging_grant(const RequestStagingGrant& request, Caller& caller);

  // In failed_devices.cpp.
  Async<> report_figures(const ReportFigures& request, Caller& caller);
  /// For a job that a node's device has failed at its start: has Slurm run it elsewhere.
  Task<> move_job_away(Buffer& buffer, NodeId node, const std::string& trouble);
  Task<> withdraw_nodes();

  // In enquiries.cpp.
  Result<std::vector<BufferStatus>> list(const ListBuffers& request, Caller& caller);
  Async<std::vector<BufferStatus>> await_buffers(const AwaitBuffers& request, Caller& caller);
  Async<std::vector<uint32_t>> find_undrained(const FindUndrained& request, Caller& caller);
  Result<FileAccess> reach_files(const ReachFiles& request, Caller& caller);
  Status retry_drain(const RetryDrain& request, Caller& caller);
  Status discard_buffer(const DiscardBuffer& request, Caller& caller);
  Result<std::vector<BufferId>> find_tenants(const FindTenants& request, Caller& caller);
  Result<Summary> summarise(const GetSummary& request);
  Async<DatasetSurvey> survey_datasets(const SurveyDatasets& request, Caller& caller);
  /// Its record's status, and which of its nodes are silent.
  [[nodiscard]] BufferStatus present_status(const Buffer& buffer) const;
  /// Oldest first.
  [[nodiscard]] Result<std::vector<BufferPtr>> buffers_of(uint32_t job, const Caller& caller) const;
  Status change_held(uint32_t job, const Caller& caller,
                     const std::function<void(Record&)>& change);

  // In courier.cpp.
  /// Starts to take the record's notices to the job's output, if there are any.
  void post_notices(Buffer& buffer);
  Task<> deliver_notices(BufferPtr buffer);
  Async<> write_to_output(const Buffer& buffer, const std::string& text, size_t attempt);
  Status report_append(const ReportAppend& request, Caller& caller);

  // In ordering.cpp.
  /// Asks the scheduler about the jobs that this one may follow, since one may have ended so lately
  /// that no epilog has said so.
  Task<> check_predecessors(const Record& record);
  /// Does so again if the report has paths that the record lacks.
  Task<> check_aliases(const Buffer& buffer, const NodeReport& report);
  void add_predecessors(const Record& record, Observations& observed) const;
  /// For a job with no buffer. See JoinBuffer.
  Async<> await_dependencies(const JoinBuffer& request);

  // In reports.cpp.
  Result<Run> describe_run(const DescribeRun& request, Caller& caller);
  Result<std::vector<PackedTrace>> get_traces(const GetTraces& request, Caller& caller);
  /// The job id of one task of an array.
  [[nodiscard]] Result<uint32_t> find_task(uint32_t array, uint32_t task,
                                           const Caller& caller) const;
  void keep_trace(const ReportNode& request);
  void expire_report(const Record& record);

  // In slurm_hooks.cpp.
  Async<bool> start_buffer(const StartBuffer& request, Caller& caller);
  Async<bool> await_stage_out(const AwaitStageOut& request, Caller& caller);
  Async<bool> review_job(const ReviewJob& request, Caller& caller);
  Async<bool> await_attach_slot(const AwaitAttachSlot& request, Caller& caller);
  [[nodiscard]] bool can_keep_hook(const Buffer& buffer) const;
  Task<> end_stage_out(Buffer& buffer);

  // In persistent.cpp.
  Result<BufferId> create_persistent(const CreatePersistent& request, Caller& caller);
  Async<> destroy_persistent(const DestroyPersistent& request, Caller& caller);
  Async<bool> await_persistent(const AwaitPersistent& request, Caller& caller);
  Result<std::vector<PersistentStatus>> list_persistent(const ListPersistent& request,
                                                        Caller& caller);
  Result<BufferId> create(uint32_t uid, const PersistentSpec& spec, uint32_t maker = 0);
  Result<BufferPtr> destroy(uint32_t uid, const std::string& name);
  /// Carries out a new job's directives for persistent buffers, and finds those that it attaches.
  Status apply_persistent_directives(Record& record);
  [[nodiscard]] std::vector<BufferPtr> job_state() const;
  /// Null if the user has none of that name.
  [[nodiscard]] BufferPtr find_own(uint32_t uid, const std::string& name) const;
  [[nodiscard]] Result<BufferId> find_host(uint32_t uid, const Volume& volume) const;
  [[nodiscard]] std::vector<const Record*> jobs_attached_to(BufferId host) const;
  void add_relations(const Record& record, Observations& observed) const;
  /// After a change to a record: updates those that it visits, or that visit it.
  void tell_relations(const Record& record);

  /// Null if the job has no buffer.
  Async<BufferPtr> find_or_admit(const JoinBuffer& request);
  /// Records a new one.
  Result<BufferPtr> admit(Record record);
  BufferPtr adopt(Record record);
  Result<BufferPtr> hear_from(BufferId id, NodeId node, const Caller& caller);

  /// Returns once the report is in the record.
  static Async<> enter(Buffer& buffer, NodeId node, const NodeReport& report);
  Async<> empty_inbox(Buffer& buffer);
  /// Advances `next`, writes it if a restart would need it, and only then makes it the record.
  Status update(Buffer& buffer, Record next);
  void evict_leftovers();
  Task<> check_for_end(Buffer& buffer);
  Task<> ask_scheduler(Buffer& buffer);
  Task<> check_for_down_nodes();
  [[nodiscard]] static bool awaits_no_epilog(const Buffer& buffer);
  [[nodiscard]] Observations observe(const Buffer& buffer) const;
  Task<> reconcile();
  Task<> reconcile(BufferPtr buffer);

  [[nodiscard]] bool is_site(const Caller& caller) const;
  [[nodiscard]] Status check_site(const Caller& caller) const;
  [[nodiscard]] std::string path_of(BufferId id) const;
  [[nodiscard]] Status save(const Record& record) const;

  Clock& clock_;
  Pool& pool_;
  Scheduler& scheduler_;
  const Config& config_;
  std::string directory_;
  std::string scratch_;
  Traces traces_;
  log::Recurring trace_lost_;
  std::map<BufferId, BufferPtr> buffers_;
  /// Jobs lately found to want no buffer, so that Slurm is asked once and not once for each node.
  std::set<BufferId> without_buffer_;
  /// The nodes that Slurm shows down, and when it was last asked.
  std::set<std::string> down_;
  Instant down_checked_;
  NodeRegistry node_registry_;
  Withdrawals withdrawals_;
  log::Recurring withdrawal_failed_;
  AttachQueue attach_queue_{clock_};
  StagingGrants staging_grants_{clock_, config_.site_staging};
  Semaphore admission_;
  Instant last_active_;
  Instant listening_since_;
};

}  // namespace cistern::coordinator
