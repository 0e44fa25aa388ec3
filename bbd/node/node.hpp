// A compute node's service: admits buffers to its pools, and answers the plugin and workers.
#pragma once

#include <map>

#include "bbd/node/device_health.hpp"
#include "bbd/node/reservation.hpp"
#include "bbd/node/room.hpp"
#include "common/control/site_protocol.hpp"
#include "common/control/volume_protocol.hpp"

namespace cistern::node {

/// Lives as long as its loop runs.
class Node {
 public:
  explicit Node(const NodeContext& context) : context_(context) {}

  /// Takes up the reservations in the ledger, and serves.
  Status start(Service& service);

  /// Probes the devices from time to time, for ever.
  Task<> watch_devices();

  /// Ends every job, and waits for its drain.
  Task<> drain();
  /// Stops the workers that are left, and keeps their data.
  Task<> suspend();
  /// Whether any data is on the devices.
  [[nodiscard]] bool holds_data() const;

 private:
  using ReservationPtr = std::shared_ptr<Reservation>;

  /// Of a job that has begun here without a reservation: it wants none, or why it has none.
  struct Verdict {
    uid_t uid = 0;
    Status status;
  };

  Async<bool> begin(const BeginJob& request, Caller& caller);
  Result<std::optional<TaskSetup>> attach(const GetTaskSetup& request, Caller& caller);
  Async<bool> end(const EndJob& request, Caller& caller);
  Status report_worker(const ReportWorker& request, Caller& caller);
  Async<DesiredState> await_desired_state(const AwaitDesiredState& request, Caller& caller);

  Async<StagingGrant> request_staging_grant(const RequestStagingGrant& request, Caller& caller);
  Async<CacheDirectoryGrant> open_cache_directory(const OpenCacheDirectory& request,
                                                  Caller& caller);

  Async<FabricUse> examine(const ExamineNode& request, Caller& caller);

  Task<> run_commands();
  Task<> examine_devices();
  Task<> send_figures();
  Task<> run_survey(SurveyCommand& errand);
  Task<> deliver(AppendCommand append);
  /// Reserves the job's share, if it has a buffer.
  Async<> join(const JoinBuffer& request, bool patient);
  /// For a job with no buffer, whose last join gave `joined`: whether it must go on waiting for the
  /// jobs that it depends on.
  Result<bool> follows_on(uint32_t job, const Status& joined);
  void reserve(const Assignment& assignment);
  void take_up(LedgerEntry entry);
  Status check_room(const Assignment& assignment);
  /// ENODEV if the pool cannot be used.
  [[nodiscard]] Result<PoolSpace> measure_pool(const std::string& name) const;
  [[nodiscard]] bool has_other_open_run(BufferId id) const;
  [[nodiscard]] NodeFigures figures() const;
  /// Its runs, oldest first.
  [[nodiscard]] std::vector<ReservationPtr> reservations_of(uint32_t job) const;
  [[nodiscard]] Result<ReservationPtr> reservation_of_worker(BufferId id,
                                                             const Caller& caller) const;

  NodeContext context_;
  Topology topology_;
  DatasetCache dataset_cache_{context_.config.datasets};
  DeviceHealth health_{context_.pool, context_.config};
  FabricUse fabric_;
  /// Anybody may run the doctor, and each probe starts a process.
  Semaphore examiners_{context_.clock, 1};
  std::map<BufferId, ReservationPtr> reservations_;
  std::map<uint32_t, Verdict> verdicts_;
  /// Jobs with no buffer that wait for another's drain, and when the coordinator last said so.
  std::map<uint32_t, Instant> followers_;
};

}  // namespace cistern::node
