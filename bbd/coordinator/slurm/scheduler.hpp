// The interface through which the coordinator asks the scheduler about jobs and nodes, and acts on
// them. Slurm is behind it at a site, and a fixed one-job scheduler under `bbctl run`.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "common/site/config.hpp"

namespace cistern::coordinator {

/// A job's present state. A job that the scheduler has forgotten has the defaults.
struct JobState {
  /// How often the job has been requeued, which numbers its present run.
  uint32_t restart = 0;
  /// The present run may still have tasks.
  bool running = false;
  bool pending = false;
  /// The job was cancelled with --hurry: its owner wants none of that run's data.
  bool hurried = false;
  /// The owner and the submission time tell a job from an earlier one with the same id. A requeue
  /// changes the time.
  uint32_t uid = 0;
  int64_t submitted = 0;
  std::string name{};
  /// The job's index, if it is a task of an array.
  std::string array_task{};
  /// The job has ended, and not by exiting with 0.
  bool failed = false;

  /// True if this state describes the same run of the same job as `job`.
  [[nodiscard]] bool is_of(const Job& job) const {
    return uid == job.owner.uid && submitted == job.submitted && restart == job.id.restart &&
           !pending;
  }
  /// True if `job` has been requeued since it was described.
  [[nodiscard]] bool has_requeued(const Job& job) const {
    return uid == job.owner.uid && restart > job.id.restart;
  }
};

/// The daemon makes one Scheduler. Its calls block, so the coordinator makes them all on one pool
/// thread. They fail with ENOTCONN if the scheduler cannot be asked.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  /// Returns a started job with its nodes and plan, or nothing if it asks for no buffer. `options`
  /// are the job's --bb-* options, as BeginJob carries them.
  virtual Result<std::optional<Job>> describe(BufferId id, const std::string& options) = 0;
  /// Returns the owner and plan of a pending job, or nothing if the job is not pending.
  virtual Result<std::optional<Job>> preview(uint32_t /*job*/) { return std::optional<Job>(); }
  virtual Result<JobState> job_state(uint32_t job) = 0;
  /// Lets a job that has ended leave its stage-out, whose hook has failed.
  virtual Status end_stage_out(uint32_t job) = 0;
  /// Shows a text on the terminal of a job that has no output file, if it still runs.
  virtual void notify(uint32_t /*job*/, const std::string& /*text*/) {}
  /// Returns the nodes that the scheduler has marked down, or switched off.
  virtual Result<std::set<std::string>> down_nodes() = 0;

  /// Puts a job that has not begun back in the queue, never to get the node `avoided`, if one is
  /// named. It fails if the job may not be requeued.
  virtual Status requeue(uint32_t /*job*/, const std::string& /*avoided*/) { return fail(ENOTSUP); }
  /// Returns a node's GRES, as a list such as "gpu:4(S:0),cistern:10K".
  virtual Result<std::string> gres_of_node(const std::string& /*node*/) { return fail(ENOTSUP); }
  virtual Status set_gres_of_node(const std::string& /*node*/, const std::string& /*list*/) {
    return fail(ENOTSUP);
  }
};

/// Expands a list such as "n[1-4],gpu7".
std::vector<std::string> expand_node_list(const std::string& list);

/// Returns a Scheduler that asks slurmctld, as the root or SlurmUser that the coordinator runs as.
std::unique_ptr<Scheduler> make_slurm_scheduler(const Config& config);

}  // namespace cistern::coordinator
