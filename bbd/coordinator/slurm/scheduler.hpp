// The seam through which the coordinator learns about jobs.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include "common/site/config.hpp"

namespace cistern::coordinator {

/// How a job stands now. One that the scheduler has forgotten has the defaults.
struct JobState {
  uint32_t restart = 0;
  /// That run may still have tasks.
  bool running = false;
  bool pending = false;
  /// Its owner wants none of that run's data.
  bool hurried = false;
  /// These tell a job from an earlier one of its id. A requeue changes the time.
  uint32_t uid = 0;
  int64_t submitted = 0;
  std::string name{};
  /// Its index, if it is a task of an array.
  std::string array_task{};
  /// It has ended, and not by exiting with 0.
  bool failed = false;

  [[nodiscard]] bool is_of(const Job& job) const {
    return uid == job.owner.uid && submitted == job.submitted && restart == job.id.restart &&
           !pending;
  }
  [[nodiscard]] bool has_requeued(const Job& job) const {
    return uid == job.owner.uid && restart > job.id.restart;
  }
};

/// Calls block, and come from one thread at a time. They fail with ENOTCONN.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  /// Empty if the job asks for no buffer. See BeginJob for `options`.
  virtual Result<std::optional<Job>> describe(BufferId id, const std::string& options) = 0;
  /// The same without its nodes, and empty unless it is pending.
  virtual Result<std::optional<Job>> preview(uint32_t /*job*/) { return std::optional<Job>(); }
  virtual Result<JobState> job_state(uint32_t job) = 0;
  /// Lets a job that has ended leave its stage-out, whose hook has failed.
  virtual Status end_stage_out(uint32_t job) = 0;
  /// Shows a text on the terminal of a job that has no output file, if it still runs.
  virtual void notify(uint32_t /*job*/, const std::string& /*text*/) {}
  /// The nodes that it has given up on, or switched off.
  virtual Result<std::set<std::string>> down_nodes() = 0;

  /// Puts a job that has not begun back in the queue, never to get the node `avoided`, if one is
  /// named. It fails if the job may not be requeued.
  virtual Status requeue(uint32_t /*job*/, const std::string& /*avoided*/) { return fail(ENOTSUP); }
  /// A list such as "gpu:4(S:0),cistern:10K".
  virtual Result<std::string> gres_of_node(const std::string& /*node*/) { return fail(ENOTSUP); }
  virtual Status set_gres_of_node(const std::string& /*node*/, const std::string& /*list*/) {
    return fail(ENOTSUP);
  }
};

/// Spells out a list such as "n[1-4],gpu7".
std::vector<std::string> expand_node_list(const std::string& list);

/// Asks slurmctld, as the root or SlurmUser that the coordinator runs as.
std::unique_ptr<Scheduler> make_slurm_scheduler(const Config& config);

}  // namespace cistern::coordinator
