#include "bbd/coordinator/coordinator.hpp"

#include <sodium.h>
#include <unistd.h>

#include <algorithm>

#include "bbd/coordinator/lifecycle/leftovers.hpp"
#include "bbd/coordinator/lifecycle/membership.hpp"
#include "bbd/coordinator/lifecycle/predecessors.hpp"
#include "common/base/text.hpp"
#include "common/control/client.hpp"
#include "common/encoding/record_file.hpp"
#include "common/runtime/log.hpp"
#include "common/system/account.hpp"

namespace cistern::coordinator {
namespace {

constexpr size_t kKeyBytes = 32;
/// A healthy node is heard from at every long poll.
constexpr Duration kSilenceTimeout = 3 * kLongPoll;
/// For the other nodes, once the first is back from an outage.
constexpr Duration kRecoveryTimeout = 10min;
constexpr Duration kTick = 2s;
/// How often Slurm is asked whether a running job still runs, in case no epilog says that it ended.
constexpr Duration kCheckInterval = 30s;
constexpr Duration kDownInterval = 3s;
/// For the bbd of a node that Slurm shows down to prove that only slurmd is.
constexpr Duration kProbeTimeout = 5s;
constexpr Duration kHistory = 7 * 24h;

/// It blocks.
Status note_account(Record& record) {
  TRY_LET(account, find_account(record.job.owner.uid));
  record.groups = groups_of(account, record.job.owner.gid);
  record.home = account.home;
  return kDone;
}

}  // namespace

Coordinator::Coordinator(Clock& clock, Pool& pool, Scheduler& scheduler, const Config& config,
                         std::string scratch)
    : clock_(clock),
      pool_(pool),
      scheduler_(scheduler),
      config_(config),
      directory_(join_path(config.records_directory(), "buffers")),
      scratch_(std::move(scratch)),
      traces_(join_path(config.records_directory(), "reports")),
      node_registry_(clock),
      withdrawals_(scheduler, join_path(config.records_directory(), "withdrawn"), scratch_),
      admission_(clock, 1) {}

Status Coordinator::start(Service& service) {
  TRY_LET(paths, list_records(directory_));
  for (const std::string& path : paths) {
    TRY_LET(record, load_record<Record>(path, released::buffer_record));
    traces_.load(record.job.id);
    adopt(std::move(record));
  }
  TRY(withdrawals_.load());
  service.add(this, &Coordinator::report_figures);
  service.add(this, &Coordinator::join);
  service.add(this, &Coordinator::report);
  service.add(this, &Coordinator::await_desired_state);
  service.add(this, &Coordinator::request_staging_grant);
  service.add(this, &Coordinator::list);
  service.add(this, &Coordinator::await_buffers);
  service.add(this, &Coordinator::find_undrained);
  service.add(this, &Coordinator::reach_files);
  service.add(this, &Coordinator::retry_drain);
  service.add(this, &Coordinator::discard_buffer);
  service.add(this, &Coordinator::find_tenants);
  service.add(this, &Coordinator::summarise);
  service.add(this, &Coordinator::describe_run);
  service.add(this, &Coordinator::get_traces);
  service.add(this, &Coordinator::await_commands);
  service.add(this, &Coordinator::report_append);
  service.add(this, &Coordinator::start_buffer);
  service.add(this, &Coordinator::await_stage_out);
  service.add(this, &Coordinator::review_job);
  service.add(this, &Coordinator::await_attach_slot);
  service.add(this, &Coordinator::create_persistent);
  service.add(this, &Coordinator::destroy_persistent);
  service.add(this, &Coordinator::await_persistent);
  service.add(this, &Coordinator::list_persistent);
  service.add(this, &Coordinator::survey_datasets);
  detach(reconcile());
  return kDone;
}

Async<NodeCommands> Coordinator::await_commands(const AwaitCommands& request, Caller& caller) {
  CO_TRY(check_site(caller));
  co_return co_await node_registry_.await(request);
}

Async<std::optional<Assignment>> Coordinator::join(const JoinBuffer& request, Caller& caller) {
  CO_TRY(check_site(caller));
  CO_TRY_LET(buffer, co_await find_or_admit(request));
  if (!buffer) {
    CO_TRY(co_await await_dependencies(request));
    co_return std::optional<Assignment>();
  }

  const Record& record = buffer->record;
  const Job& job = record.job;
  if (record.desired.phase > Phase::kRunning) {
    co_return Error{ECANCELED,
                    record.desired.failure.empty() ? "the job has ended" : record.desired.failure};
  }
  const auto share = std::ranges::find(job.nodes, request.node, &NodeShare::name);
  if (share == job.nodes.end()) {
    co_return fail(EINVAL,
                   "Slurm gave the job no node named {}; set name under [node] in bbd.toml "
                   "to the NodeName in slurm.conf",
                   quote(request.node));
  }
  const auto index = static_cast<uint32_t>(share - job.nodes.begin());
  const Assignment assignment{job.id,
                              job.owner,
                              *job.plan,
                              NodeId{index},
                              static_cast<uint32_t>(job.nodes.size()),
                              *share,
                              job.output,
                              record.key,
                              job.title,
                              record.started_by_hook,
                              0,
                              config_.staging,
                              config_.reports.collect && !record.persistence,
                              record.groups,
                              record.home,
                              job.saves_power};
  NodeReport arrived = buffer->inbox.latest(record, assignment.node);
  arrived.gone = false;
  buffer->last_heard[index] = clock_.now();
  CO_TRY(co_await enter(*buffer, assignment.node, arrived));
  co_return std::optional(assignment);
}

Async<> Coordinator::report(const ReportNode& request, Caller& caller) {
  CO_TRY_LET(buffer, hear_from(request.id, request.node, caller));
  keep_trace(request);
  // Before the drain can begin, in case its owner wants none.
  if (request.report.ended && !std::exchange(buffer->end_seen, true))
    co_await check_for_end(*buffer);
  if (request.report.device_failed)
    co_await move_job_away(*buffer, request.node, request.report.failure);
  co_await check_aliases(*buffer, request.report);
  CO_TRY(co_await enter(*buffer, request.node, request.report));
  if (!request.report.delay.empty()) evict_leftovers();
  co_return kDone;
}

Async<DesiredState> Coordinator::await_desired_state(const AwaitDesiredState& request,
                                                     Caller& caller) {
  CO_TRY_LET(buffer, hear_from(request.id, request.node, caller));
  DesiredState& desired = buffer->record.desired;
  const uint64_t probes = buffer->probes;
  co_await buffer->changed.wait_for(kLongPoll, [&] {
    return desired.revision != request.seen_revision || buffer->probes != probes;
  });
  if (request.seen_revision < buffer->members_revision) co_return desired;
  std::vector<MemberInfo> members = std::exchange(desired.membership.members, {});
  DesiredState abridged = desired;
  desired.membership.members = std::move(members);
  co_return abridged;
}

Async<StagingGrant> Coordinator::request_staging_grant(const RequestStagingGrant& request,
                                                       Caller& caller) {
  CO_TRY(check_site(caller));
  co_return co_await staging_grants_.take(request);
}

Async<> Coordinator::enter(Buffer& buffer, NodeId node, const NodeReport& report) {
  if (!buffer.inbox.take(buffer.record, node, report)) co_return kDone;
  co_return co_await buffer.recorder->run();
}

Async<> Coordinator::empty_inbox(Buffer& buffer) {
  Record next = buffer.record;
  buffer.inbox.empty_into(next);
  co_return update(buffer, std::move(next));
}

Async<Coordinator::BufferPtr> Coordinator::find_or_admit(const JoinBuffer& request) {
  const BufferId id = request.id;
  const Semaphore::Permit turn = co_await admission_.acquire();
  const BufferPtr known = buffers_.contains(id) ? buffers_[id] : nullptr;
  if (known && (known->record.desired.phase <= Phase::kRunning || known->record.persistence))
    co_return known;
  if (without_buffer_.contains(id)) co_return BufferPtr();

  CO_TRY_LET(job, co_await pool_.run([&] { return scheduler_.describe(id, request.options); }));
  if (!job) {
    without_buffer_.insert(id);
    co_return BufferPtr();
  }
  if (known && known->record.job.submitted == job->submitted) co_return known;
  if (known && !is_finished(known->record)) {
    co_return fail(EBUSY, "an earlier job {} still has a buffer; submit again", id.job);
  }
  // Without job_submit.lua, only the prolog knows it.
  if (to_string(job->submission_info) == to_string(SubmissionInfo{}))
    job->submission_info = request.submission_info;
  Record record = new_record(std::move(*job), {});
  // The plan of a job whose user is unknown has failed already.
  std::ignore = co_await pool_.run([&] { return note_account(record); });
  co_await check_predecessors(record);
  attach_queue_.leave(id.job);
  if (const Status met = apply_persistent_directives(record); !met) {
    record.job.plan = met.error();
    record = new_record(std::move(record.job), {});
  }
  co_return admit(std::move(record));
}

Result<Coordinator::BufferPtr> Coordinator::admit(Record record) {
  record.key.resize(kKeyBytes);
  randombytes_buf(record.key.data(), record.key.size());
  record.changed_ns = clock_.wall_ns();
  note_moments(record, false, record.changed_ns);
  TRY(traces_.forget(record.job.id));  // Its id may have been used before.
  TRY(save(record));
  log::info("buffer {}: admitted for uid {}", to_string(record.job.id), record.job.owner.uid);
  return adopt(std::move(record));
}

Coordinator::BufferPtr Coordinator::adopt(Record record) {
  const BufferId id = record.job.id;
  // A slurmd that went down under a job's earlier run remembers that, and runs no prolog again.
  const bool lacks_prologs = record.persistence || id.restart > 0;
  if (lacks_prologs && record.desired.phase == Phase::kForming)
    node_registry_.request_start(record.job);
  std::vector<Instant> last_heard(record.nodes.size(), clock_.now());
  const auto buffer = std::make_shared<Buffer>(
      Buffer{std::move(record), std::move(last_heard), clock_.now(), {}, Signal(clock_)});
  buffer->members_revision = buffer->record.desired.revision;
  buffer->recorder = std::make_unique<Coalescer<>>(
      clock_, buffer->record.nodes.size(),
      std::bind_front(&Coordinator::empty_inbox, this, std::ref(*buffer)));
  return buffers_[id] = buffer;
}

Result<Coordinator::BufferPtr> Coordinator::hear_from(BufferId id, NodeId node,
                                                      const Caller& caller) {
  TRY(check_site(caller));
  const auto found = buffers_.find(id);
  if (found == buffers_.end() || raw(node) >= found->second->last_heard.size()) {
    return fail(ENOENT, "the coordinator has no record of buffer {}", to_string(id));
  }
  if (clock_.now() - std::exchange(found->second->last_heard[raw(node)], clock_.now()) >
      kSilenceTimeout)
    found->second->recovering_until = clock_.now() + kRecoveryTimeout;
  found->second->called.erase(raw(node));
  return found->second;
}

Status Coordinator::update(Buffer& buffer, Record next) {
  const Instant now = clock_.now();
  // After a time in which this process was stopped, the silence was not the nodes' doing.
  if (now - std::exchange(last_active_, now) > kLongPoll) listening_since_ = now;
  Observations observed = observe(buffer);
  note_aliases(next, worker_of(next, 0));
  if (next.desired.phase < Phase::kRunning) add_predecessors(next, observed);
  add_relations(next, observed);
  advance(next, observed);
  note_moments(next, observed.job_ended, clock_.wall_ns());
  const bool changed = milestones_of(next) != milestones_of(buffer.record);
  if (changed) {
    next.changed_ns = clock_.wall_ns();
    TRY(save(next));
    buffer.changed.notify_all();
  }
  for (size_t node = 0; node < next.nodes.size(); ++node) {
    if (host_of(next, node) == host_of(buffer.record, node)) continue;
    log::warn("buffer {}: {} stands in for {}", to_string(next.job.id),
              next.job.nodes[host_of(next, node)].name, next.job.nodes[node].name);
  }
  if (next.desired.phase != buffer.record.desired.phase) {
    node_registry_.cancel_start(next.job);
    log::info("buffer {}: {}{}{}", to_string(next.job.id), to_string(next.desired.phase),
              next.desired.failure.empty() ? "" : ": ", next.desired.failure);
  }
  if (wire::encode(next.desired.membership) != wire::encode(buffer.record.desired.membership))
    buffer.members_revision = next.desired.revision;
  buffer.record = std::move(next);
  post_notices(buffer);
  if (changed) tell_relations(buffer.record);
  return kDone;
}

/// Slurm runs none on a node that has been down.
bool Coordinator::awaits_no_epilog(const Buffer& buffer) {
  const Record& record = buffer.record;
  for (size_t node = 0; node < record.nodes.size(); ++node) {
    if (!record.nodes[node].ended && !buffer.been_down.contains(record.job.nodes[node].name))
      return false;
  }
  return true;
}

Observations Coordinator::observe(const Buffer& buffer) const {
  const Instant now = clock_.now();
  Observations observed;
  for (size_t node = 0; node < buffer.last_heard.size(); ++node) {
    const Instant heard = std::max(buffer.last_heard[node], listening_since_);
    observed.silent.push_back(now - heard > kSilenceTimeout);
    if (down_.contains(buffer.record.job.nodes[node].name)) observed.down.insert(node);
    const auto called = buffer.called.find(node);
    if (called != buffer.called.end() &&
        now - std::max(called->second, listening_since_) > kProbeTimeout) {
      observed.unresponsive.insert(node);
    }
    if (host_of(buffer.record, node) == node && now - heard > kLongPoll + kTick)
      observed.node_missing = true;
  }
  observed.now = clock_.wall_ns() / 1'000'000'000;
  observed.keep_held = config_.keep_held / 1s;
  observed.expiry = config_.persistent.expiry / 1s;
  observed.node_wait = config_.node_wait / 1s;
  observed.listened = (now - listening_since_) / 1s;
  observed.recovering = now < buffer.recovering_until;
  observed.hurried = buffer.hurried;
  observed.requeued = buffer.requeued;
  observed.job_failed = buffer.failed || buffer.requeued;
  observed.output_unreachable = buffer.output_unreachable;
  observed.job_ended = buffer.ended_at.has_value();
  observed.epilogs_overdue = buffer.ended_at && (now - *buffer.ended_at >= config_.epilog_grace ||
                                                 awaits_no_epilog(buffer));
  return observed;
}

void Coordinator::evict_leftovers() {
  std::vector<const Record*> records;
  records.reserve(buffers_.size());
  for (const auto& entry : buffers_) records.push_back(&entry.second->record);
  for (const BufferId id : choose_evictions(records)) {
    Buffer& buffer = *buffers_.at(id);
    Record next = buffer.record;
    evict(next);
    std::ignore = update(buffer, std::move(next));  // It is chosen again otherwise.
  }
}

Task<> Coordinator::check_for_end(Buffer& buffer) {
  if (!buffer.ended_at && !buffer.record.persistence) co_await ask_scheduler(buffer);
}

Task<> Coordinator::ask_scheduler(Buffer& buffer) {
  buffer.last_checked = clock_.now();
  const uint32_t job = buffer.record.job.id.job;
  const auto job_state = co_await pool_.run([&] { return scheduler_.job_state(job); });
  if (!job_state) co_return;
  buffer.superseded = !job_state->is_of(buffer.record.job);
  buffer.requeued = buffer.requeued || job_state->has_requeued(buffer.record.job);
  if (job_state->running && !buffer.superseded) co_return;
  if (!buffer.ended_at) buffer.ended_at = clock_.now();
  buffer.failed = buffer.failed || (job_state->failed && !buffer.superseded);
  buffer.hurried = job_state->hurried && !buffer.superseded;
}

Task<> Coordinator::check_for_down_nodes() {
  down_checked_ = clock_.now();
  const auto down = co_await pool_.run([&] { return scheduler_.down_nodes(); });
  down_ = down ? *down : std::set<std::string>();
  const auto is_down = [this](const NodeShare& node) { return down_.contains(node.name); };
  for (const auto& [id, buffer] : buffers_) {
    for (const NodeShare& node : buffer->record.job.nodes) {
      if (is_down(node) && buffer->record.desired.phase <= Phase::kRunning)
        buffer->been_down.insert(node.name);
    }
    if (!can_drop_nodes(buffer->record) || std::ranges::none_of(buffer->record.job.nodes, is_down))
      continue;
    ++buffer->probes;
    for (size_t node = 0; node < buffer->last_heard.size(); ++node)
      buffer->called.try_emplace(node, clock_.now());
    buffer->changed.notify_all();
  }
}

/// Epilogs come late, twice or never, and nodes fall silent, so time too must move buffers on.
Task<> Coordinator::reconcile() {
  for (;;) {
    co_await sleep_for(clock_, kTick);
    without_buffer_.clear();
    const std::map<BufferId, BufferPtr> buffers = buffers_;
    const auto at_risk = [](const auto& entry) {
      const Record& record = entry.second->record;
      return can_drop_nodes(record) && (!record.persistence || record.persistence->idle_since == 0);
    };
    if (std::ranges::none_of(buffers, at_risk)) {
      down_.clear();
    } else if (clock_.now() - down_checked_ >= kDownInterval) {
      co_await check_for_down_nodes();
    }
    evict_leftovers();
    co_await withdraw_nodes();
    for (const auto& entry : buffers) co_await reconcile(entry.second);
  }
}

Task<> Coordinator::reconcile(BufferPtr buffer) {
  const Record& record = buffer->record;
  const BufferId id = record.job.id;
  if (record.hook_failed && record.desired.phase == Phase::kReleased)
    co_await end_stage_out(*buffer);
  expire_report(record);
  post_notices(*buffer);
  if (is_finished(record)) {
    const bool expired =
        Duration(clock_.wall_ns() - record.changed_ns) > kHistory && !traces_.has(id);
    if (expired && buffers_[id] == buffer && remove_all(path_of(id))) buffers_.erase(id);
    co_return;
  }
  const bool starting = record.desired.phase < Phase::kRunning;
  const bool due = starting || awaits_no_epilog(*buffer) ||
                   clock_.now() - buffer->last_checked >= kCheckInterval;
  if (due) co_await check_for_end(*buffer);
  if (const Status updated = update(*buffer, record); !updated) {
    log::warn("buffer {}: {}", to_string(id), updated.error().message);
  }
}

bool Coordinator::is_site(const Caller& caller) const {
  return caller.uid == 0 || caller.uid == config_.slurm_user || caller.uid == ::geteuid();
}

Status Coordinator::check_site(const Caller& caller) const {
  if (is_site(caller)) return kDone;
  return fail(EACCES, "only root and Slurm's own user may ask that");
}

Status Coordinator::save(const Record& record) const {
  return replace_file(path_of(record.job.id), pack_record(record), Durability::kSynced, scratch_);
}

std::string Coordinator::path_of(BufferId id) const { return join_path(directory_, to_string(id)); }

}  // namespace cistern::coordinator
