#include "bbd/node/node.hpp"

#include <unistd.h>

#include "bbd/node/output_appender.hpp"
#include "bbd/node/pool_space.hpp"
#include "common/encoding/record_file.hpp"
#include "common/runtime/log.hpp"

namespace cistern::node {
namespace {

/// Long enough for a standby to take over.
constexpr Duration kJoinTimeout = 15s;
constexpr Duration kJoinInterval = 200ms;
constexpr Duration kCommandsRetry = 1s;
constexpr Duration kProbeInterval = 1min;

bool is_privileged(const Caller& caller) { return caller.uid == 0 || caller.uid == ::geteuid(); }

Error not_privileged() { return fail(EACCES, "only root may start or end a job's buffer"); }

}  // namespace

Status Node::start(Service& service) {
  TRY_LET(topology, read_topology());
  topology_ = std::move(topology);
  TRY_LET(paths, list_records(ledger_directory(context_.config)));
  for (const std::string& path : paths) {
    TRY_LET(entry, load_record<LedgerEntry>(path, released::ledger_entry));
    add_reservation(std::move(entry));
  }
  service.add(this, &Node::begin);
  service.add(this, &Node::get_task_setup);
  service.add(this, &Node::end);
  service.add(this, &Node::report_worker);
  service.add(this, &Node::await_desired_state);
  service.add(this, &Node::request_staging_grant);
  service.add(this, &Node::open_cache_directory);
  service.add(this, &Node::examine);
  detach(run_commands());
  return kDone;
}

Task<> Node::watch_devices() {
  for (;;) {
    co_await probe_devices();
    co_await sleep_for(context_.clock, kProbeInterval);
  }
}

Task<> Node::probe_devices() {
  co_await health_.probe();
  for (const auto& [id, reservation] : reservations_) {
    if (reservation->reserved_bytes() > 0 &&
        !health_.check(reservation->entry().assignment.plan.pool))
      reservation->note_failing_device();
  }
}

Task<> Node::drain() {
  const std::map<BufferId, ReservationPtr> reservations = reservations_;
  for (const auto& entry : reservations) {
    entry.second->end();
    for (bool drained = false; !drained;) drained = co_await entry.second->await_drain();
  }
}

Task<> Node::suspend() {
  const std::map<BufferId, ReservationPtr> reservations = reservations_;
  for (const auto& entry : reservations) co_await entry.second->suspend();
}

bool Node::holds_data() const {
  return std::ranges::any_of(reservations_,
                             [](const auto& entry) { return entry.second->reserved_bytes() > 0; });
}

Async<bool> Node::begin(const BeginJob& request, Caller& caller) {
  if (!is_privileged(caller)) co_return not_privileged();
  for (const auto& entry : reservations_) entry.second->lower_priority();
  join_results_.erase(request.id.job);
  if (!reservations_.contains(request.id)) {
    const JoinBuffer wanted{request.id, context_.config.node_name, request.options,
                            request.submission_info};
    const Status joined = co_await join(wanted, request.waits_for_coordinator);
    if (!reservations_.contains(request.id)) {
      const Result<bool> waits = must_await_dependencies(request.id.job, joined);
      if (waits && *waits) co_return false;
      dependants_.erase(request.id.job);
      join_results_[request.id.job] = {request.uid, status_of(waits)};
      if (waits.code() == ENOTCONN) co_return waits.error();
      co_return true;
    }
  }
  const ReservationPtr reservation = reservations_[request.id];
  co_return co_await reservation->await_start();
}

Result<bool> Node::must_await_dependencies(uint32_t job, const Status& joined) {
  const Instant now = context_.clock.now();
  if (joined) return false;
  if (joined.code() == EAGAIN) {
    dependants_[job] = now;
    return true;
  }
  if (joined.code() != ENOTCONN || !dependants_.contains(job)) return joined.error();
  if (now - dependants_[job] < kCallTimeout) return true;
  return fail(EIO,
              "Cistern's coordinator went away while this job waited for the stage-out of one that "
              "it depends on; tell an administrator, and submit it again");
}

Result<std::optional<TaskSetup>> Node::get_task_setup(const GetTaskSetup& request, Caller& caller) {
  const auto may_see = [&](uid_t owner) { return is_privileged(caller) || caller.uid == owner; };
  const auto result = join_results_.find(request.job);
  if (result != join_results_.end() && may_see(result->second.uid)) {
    TRY(result->second.status);
    return std::optional<TaskSetup>();
  }
  const std::vector<ReservationPtr> runs = reservations_of(request.job);
  if (runs.empty() || !may_see(runs.back()->entry().assignment.owner.uid)) {
    return fail(ENOTCONN,
                "the job asks for a buffer, but none was started on this node; its bbd was down, "
                "or slurm.conf lacks PrologFlags=Alloc,DeferBatch");
  }
  TRY_LET(task_setup, runs.back()->task_setup());
  return std::optional(std::move(task_setup));
}

Async<bool> Node::end(const EndJob& request, Caller& caller) {
  if (!is_privileged(caller)) co_return not_privileged();
  join_results_.erase(request.id.job);
  std::vector<ReservationPtr> runs = reservations_of(request.id.job);
  std::erase_if(runs, [&](const auto& run) { return request.id < run->entry().assignment.id; });
  if (runs.empty()) co_return true;
  for (const ReservationPtr& run : runs) run->end();
  // Slurm switches off no node that is still completing a job.
  const Assignment& assignment = runs.back()->entry().assignment;
  if (assignment.started_by_hook &&
      !context_.config.hold_until_drained.value_or(assignment.saves_power))
    co_return true;
  co_return co_await runs.back()->await_drain();
}

Status Node::report_worker(const ReportWorker& request, Caller& caller) {
  TRY_LET(reservation, reservation_of_worker(request.id, caller));
  reservation->on_worker_report(request);
  if (const FabricUse& used = request.report.fabric; !used.rails.empty()) {
    const bool changed = used.rails != std::exchange(fabric_, used).rails;
    if (changed) detach(send_stats());
  }
  return kDone;
}

Async<DesiredState> Node::await_desired_state(const AwaitDesiredState& request, Caller& caller) {
  CO_TRY_LET(reservation, reservation_of_worker(request.id, caller));
  co_return co_await reservation->await_desired_state(request);
}

Async<StagingGrant> Node::request_staging_grant(const RequestStagingGrant& request,
                                                Caller& caller) {
  CO_TRY(reservation_of_worker(request.id, caller));
  co_return co_await context_.coordinator.call(request);
}

Async<CacheDirectoryGrant> Node::open_cache_directory(const OpenCacheDirectory& request,
                                                      Caller& caller) {
  CO_TRY_LET(reservation, reservation_of_worker(request.id, caller));
  const Assignment& assignment = reservation->entry().assignment;
  const std::vector<Volume>& volumes = assignment.plan.volumes;
  if (request.volume >= volumes.size()) co_return fail(EINVAL);
  CO_TRY_LET(opened, co_await context_.pool.run([&] {
    return dataset_cache_.open_directory(assignment.owner, volumes[request.volume], request.spec);
  }));
  caller.reply_fd = std::move(opened.second);
  co_return opened.first;
}

Async<FabricUse> Node::examine(const ExamineNode& request, Caller& caller) {
  const Semaphore::Permit permit = co_await examine_lock_.acquire();
  FabricConfig fabric = context_.config.fabric;
  const bool is_own =
      request.provider == fabric.provider && request.interfaces == fabric.interfaces;
  if (is_privileged(caller)) {
    co_await health_.reprobe_failed();
    co_await probe_devices();
    fabric = {request.provider, request.interfaces};
  }
  const auto used =
      co_await context_.pool.run([&] { return probe_fabric(fabric, context_.config.coordinator); });
  if (used && is_own) fabric_ = *used;
  co_await send_stats();
  co_return used;
}

/// Sends the figures now, without waiting for the next long poll, which also carries them.
Task<> Node::send_stats() {
  const ReportStats report{stats()};
  std::ignore = co_await context_.coordinator.call(report, kPromptTimeout * 10);
}

Task<> Node::run_survey(SurveyCommand& survey) {
  const auto found =
      co_await context_.pool.run([&] { return dataset_cache_.survey(survey.filter); });
  if (found) survey.found = *found;
  if (!found) log::warn("{}", found.error().message);
}

Task<> Node::run_append(AppendCommand append) {
  ReportAppend report{append.number, kDone};
  report.appended = co_await append_as_owner(context_.clock, append);
  std::ignore = co_await context_.coordinator.call(report);  // It is sent again otherwise.
}

Task<> Node::run_commands() {
  uint64_t last_append = 0;
  for (std::vector<SurveyCommand> done;;) {
    std::erase_if(reservations_,
                  [](const auto& entry) { return entry.second->can_be_forgotten(); });
    AwaitCommands request{stats(), {}, std::exchange(done, {}), last_append};
    for (const auto& entry : reservations_) request.known.push_back(entry.first);
    const auto commands = co_await context_.coordinator.call(request);
    Status answered = status_of(commands);
    for (size_t next = 0; answered && next < commands->buffers.size(); ++next) {
      const JoinBuffer wanted{commands->buffers[next], context_.config.node_name};
      answered = co_await join(wanted, true);
    }
    for (const AppendCommand& append :
         commands ? commands->appends : std::vector<AppendCommand>()) {
      last_append = append.number;
      detach(run_append(append));
    }
    if (commands) done = commands->surveys;
    for (SurveyCommand& survey : done) co_await run_survey(survey);
    if (!answered) co_await sleep_for(context_.clock, kCommandsRetry);
  }
}

Async<> Node::join(const JoinBuffer& request, bool retries) {
  const BufferId id = request.id;
  const Ping ping;
  if (!retries) CO_TRY(co_await context_.coordinator.call(ping, kPromptTimeout));
  const Instant deadline = context_.clock.now() + kJoinTimeout;
  for (;;) {
    const auto assignment = co_await context_.coordinator.call(request, kLongPoll);
    const std::optional<Assignment> share = assignment ? *assignment : std::nullopt;
    if (share && !reservations_.contains(id)) reserve(*share);
    if (assignment.code() != ENOTCONN) co_return status_of(assignment);
    if (!retries || context_.clock.now() >= deadline) {
      log::warn("job {}: {}", id.job, assignment.error().message);
      co_return assignment.error();
    }
    co_await sleep_for(context_.clock, kJoinInterval);
  }
}

void Node::reserve(const Assignment& assignment) {
  // An earlier run's epilog may never have come, and this run needs its mount point.
  for (const ReservationPtr& run : reservations_of(assignment.id.job)) {
    if (assignment.id.job != 0 && run->entry().assignment.id < assignment.id) run->end();
  }
  const std::vector<std::string> devices = context_.config.pool(assignment.plan.pool).devices;
  const auto cores = split_cores(
      topology_, {assignment.share.cores, assignment.plan.cores, assignment.share.specialised_cores,
                  devices.empty() ? std::nullopt : numa_node_of(devices.front())});
  LedgerEntry entry{.assignment = assignment};
  if (cores) {
    entry.cores = *cores;
  } else {
    entry.refusal = cores.error().message;
  }
  add_reservation(std::move(entry));
}

void Node::add_reservation(LedgerEntry entry) {
  const BufferId id = entry.assignment.id;
  reservations_[id] = std::make_shared<Reservation>(
      context_, std::move(entry), std::bind_front(&Node::check_space, this),
      std::bind_front(&Node::has_other_open_run, this, id));
  reservations_[id]->start();
}

Result<PoolSpace> Node::measure_pool(const std::string& name) const {
  TRY(health_.check(name));
  auto space = measure(context_.config.pool(name));
  if (!space) return Error{ENODEV, space.error().message};
  return space;
}

Status Node::check_space(const Assignment& assignment) {
  const std::string& pool = assignment.plan.pool;
  const Result<PoolSpace> space = measure_pool(pool);
  if (!space) {
    detach(probe_devices());
    return space.error();
  }
  std::vector<Occupant> occupants;
  for (const auto& [id, other] : reservations_) {
    if (other->entry().assignment.plan.pool != pool) continue;
    // A requeued job takes over its earlier run's reservation, if the device has the bytes.
    const bool is_own = id.job == assignment.id.job && other->entry().ended;
    // Where Slurm counts the space as a GRES, it has given this job the space of one that is over.
    occupants.push_back(
        {id.job, is_own ? 0 : other->reserved_bytes(), other->used_bytes(),
         other->entry().ended || (context_.config.gres && pool != kPersistentPool)});
  }
  return node::check_space(assignment.plan.bytes_per_node(assignment.node_count), *space,
                           occupants);
}

bool Node::has_other_open_run(BufferId id) const {
  return std::ranges::any_of(reservations_of(id.job), [id](const ReservationPtr& run) {
    return run->entry().assignment.id != id && run->is_open();
  });
}

NodeStats Node::stats() const {
  NodeStats stats{.name = context_.config.node_name, .fabric = fabric_};
  for (const auto& [name, pool] : context_.config.own_pools()) {
    const Result<PoolSpace> space = measure_pool(name);
    stats.pools.push_back(
        {name, space ? space->capacity_bytes : 0, space ? "" : space.error().message});
  }
  return stats;
}

std::vector<Node::ReservationPtr> Node::reservations_of(uint32_t job) const {
  std::vector<ReservationPtr> runs;
  for (const auto& [id, reservation] : reservations_) {
    if (id.job == job) runs.push_back(reservation);
  }
  return runs;
}

Result<Node::ReservationPtr> Node::reservation_of_worker(BufferId id, const Caller& caller) const {
  const auto found = reservations_.find(id);
  if (found == reservations_.end() || found->second->entry().worker.pid != caller.pid ||
      found->second->entry().assignment.owner.uid != caller.uid) {
    return fail(EACCES, "process {} is not the worker of buffer {}", caller.pid, to_string(id));
  }
  return found->second;
}

}  // namespace cistern::node
