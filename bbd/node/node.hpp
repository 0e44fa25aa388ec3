// The service that bbd runs on a compute node. It joins buffers and admits them to the node's
// pools, answers the SPANK plugin and the workers on a Unix socket, and carries out the
// coordinator's commands. Each buffer on the node is then looked after by a Reservation.
#pragma once

#include <map>

#include "bbd/node/device_health.hpp"
#include "bbd/node/pool_space.hpp"
#include "bbd/node/reservation.hpp"
#include "common/control/site_protocol.hpp"
#include "common/control/volume_protocol.hpp"

namespace cistern::node {

/// A daemon makes one, which must live as long as its event loop runs.
class Node {
 public:
  explicit Node(const NodeContext& context) : context_(context) {}

  /// Restores the reservations in the ledger, adds the handlers to `service`, and starts to poll
  /// the coordinator for commands. Call it once.
  Status start(Service& service);

  /// Probes the devices once a minute, for ever.
  Task<> watch_devices();

  /// Ends every job, and waits for its drain.
  Task<> drain();
  /// Stops the workers that are left, and keeps their data.
  Task<> suspend();
  /// True while any buffer has space reserved on the devices.
  [[nodiscard]] bool holds_data() const;

 private:
  using ReservationPtr = std::shared_ptr<Reservation>;

  /// The outcome for a job that has begun here and got no reservation. `status` is success if the
  /// job wants no buffer, and otherwise the reason to fail its tasks.
  struct JoinResult {
    uid_t uid = 0;
    Status status;
  };

  Async<bool> begin(const BeginJob& request, Caller& caller);
  Result<std::optional<TaskSetup>> get_task_setup(const GetTaskSetup& request, Caller& caller);
  Async<bool> end(const EndJob& request, Caller& caller);
  Status report_worker(const ReportWorker& request, Caller& caller);
  Async<DesiredState> await_desired_state(const AwaitDesiredState& request, Caller& caller);

  Async<StagingGrant> request_staging_grant(const RequestStagingGrant& request, Caller& caller);
  Async<CacheDirectoryGrant> open_cache_directory(const OpenCacheDirectory& request,
                                                  Caller& caller);

  Async<FabricUse> examine(const ExamineNode& request, Caller& caller);

  /// Keeps the long poll to the coordinator open, and carries out its commands, for ever.
  Task<> run_commands();
  /// Probes the devices, and tells the reservations in each pool that has failed.
  Task<> probe_devices();
  Task<> send_stats();
  Task<> run_survey(SurveyCommand& survey);
  Task<> run_append(AppendCommand append);
  /// Asks the coordinator for this node's share of a job's buffer, and reserves it if there is one.
  /// With `retries`, a coordinator that cannot be reached is tried for 15 s.
  Async<> join(const JoinBuffer& request, bool retries);
  /// True if a job with no buffer, whose last join gave `joined`, must go on waiting for the jobs
  /// that it depends on. An error is the reason why the job cannot start.
  Result<bool> must_await_dependencies(uint32_t job, const Status& joined);
  void reserve(const Assignment& assignment);
  void add_reservation(LedgerEntry entry);
  /// The reservations' AdmissionCheck.
  Status check_space(const Assignment& assignment);
  /// Returns a pool's space. ENODEV if the pool cannot be used.
  [[nodiscard]] Result<PoolSpace> measure_pool(const std::string& name) const;
  [[nodiscard]] bool has_other_open_run(BufferId id) const;
  [[nodiscard]] NodeStats stats() const;
  /// Returns the reservations of a job's runs, oldest first.
  [[nodiscard]] std::vector<ReservationPtr> reservations_of(uint32_t job) const;
  /// Returns a buffer's reservation. EACCES unless the caller is that buffer's worker process.
  [[nodiscard]] Result<ReservationPtr> reservation_of_worker(BufferId id,
                                                             const Caller& caller) const;

  NodeContext context_;
  Topology topology_;
  DatasetCache dataset_cache_{context_.config.datasets};
  DeviceHealth health_{context_.pool, context_.config};
  /// The fabric as the last worker or the doctor found it.
  FabricUse fabric_;
  /// Runs one examination at a time, since anybody may run the doctor, and each starts a process.
  Semaphore examine_lock_{context_.clock, 1};
  std::map<BufferId, ReservationPtr> reservations_;
  std::map<uint32_t, JoinResult> join_results_;
  /// Jobs with no buffer that wait for another's drain, and when the coordinator last said so.
  std::map<uint32_t, Instant> dependants_;
};

}  // namespace cistern::node
