#include "bbd/worker/seat.hpp"

#include "bbd/runtime/log.hpp"

namespace cistern::worker {
namespace {

/// With memory=, a job gets ENOSPC well before the kernel would kill its worker. Half of what is
/// spare is left for a lost member's shard, and the rest is divided between files and extents.
meta::Limits limits_for(const Assignment& assignment) {
  constexpr uint64_t kInodeBytes = 400;
  constexpr uint64_t kExtentBytes = 100;
  constexpr uint64_t kInLeast = 32 * kMiB;
  meta::Limits limits;
  const Plan& plan = assignment.plan;
  if (!plan.memory_bytes) return limits;
  const uint64_t least = plan.least_memory_bytes(assignment.node_count);
  const uint64_t share = (kInLeast + std::max(*plan.memory_bytes, least) - least) / 4;
  limits.inodes = std::min(limits.inodes, share / kInodeBytes);
  limits.extents = std::min(limits.extents, share / kExtentBytes);
  return limits;
}

}  // namespace

Seat::Seat(Setting setting)
    : setting_(std::move(setting)),
      host_(setting_.host),
      report_{.node = setting_.assignment.node, .boot = setting_.boot} {
  if (const Status opened = open(); !opened) give_up(opened.error());
}

Status Seat::open() {
  TRY_LET(transport, host_.open_transport());
  transport_ = std::move(transport);
  engine_ = std::make_unique<Engine>(setting_.device, *transport_, setting_.backing,
                                     setting_.assignment, setting_.mount_point, setting_.past,
                                     limits_for(setting_.assignment));
  if (setting_.bytes_per_second) engine_->rpc().limit_rate(*setting_.bytes_per_second);
  engine_->allowance().ask_site_by(std::bind_front(&Host::take_staging_turn, &host_));
  engine_->rpc().on_call([this] { host_.note_progress(); });
  engine_->rpc().service().add(this, &Seat::report_now);
  engine_->mirror().on_round([this] {
    const std::vector<NodeId> guards = engine_->mirror().guards();
    std::exchange(report_.guards, guards) == guards ? host_.note_progress()
                                                    : host_.note_milestone();
  });
  const Status recovered = engine_->recover();
  report_.device_lost = recovered.code() == ENODEV;
  TRY(recovered);
  engine_->scrubber().start(setting_.scrub);
  report_.address = transport_->address();
  return kDone;
}

void Seat::obey(const Orders& orders) {
  const Membership& membership = orders.membership;
  if (!report_.failure.empty() || membership.members.empty()) return;
  const Member& member = membership.members.at(raw(report_.node));
  // They may be for the process that this one replaces, or for one that has replaced it.
  if (member.address != report_.address || member.heir.has_value() != stands_in()) return;
  engine_->admit(orders.guests);
  if (membership.epoch > engine_->rpc().epoch()) {
    if (const Status joined = join(membership); !joined) {
      give_up(joined.error());
      return;
    }
  }
  if (orders.job_over && !std::exchange(quiescing_, true)) detach(quiesce());
  if (orders.phase == Phase::kRunning) engine_->follow_job();
  if (report_.node != kLeader) return;
  if (orders.phase == Phase::kStagingIn && !std::exchange(staging_in_, true)) detach(stage_in());
  if (orders.phase == Phase::kDraining && orders.drain_attempt > drain_attempt_) {
    drain_attempt_ = orders.drain_attempt;
    detach(drain(drain_attempt_, orders.redirect));
  }
}

Status Seat::join(const Membership& membership) {
  TRY(engine_->join(membership));
  if (!report_.serving && !stands_in()) TRY(host_.open_to_job(*engine_));
  report_.serving = true;
  host_.note_milestone();
  return kDone;
}

WorkerReport Seat::report() const {
  WorkerReport report = report_;
  if (!engine_) return report;
  report.usage = engine_->usage();
  report.is_spent = !stands_in() && engine_->mirror().is_spent();
  return report;
}

Async<> Seat::report_now(const ReportNow& /*request*/) { return host_.report_now(); }

Task<> Seat::quiesce() {
  if (!stands_in()) co_await host_.close_to_job();
  const Status stored = co_await engine_->quiesce();
  // The drain is tried all the same: it reads through checksums, and says what it cannot save.
  if (!stored) log::warn("cannot sync the device: {}", stored.error().message);
  report_.quiet = true;
  host_.note_milestone();
}

/// Calls to a worker fail when it is replaced, which is no reason to trouble the owner.
Task<Outcome> Seat::outlast_restarts(std::function<Task<Outcome>()> attempt) {
  for (;;) {
    const Epoch epoch = engine_->rpc().epoch();
    Outcome outcome = co_await attempt();
    if (outcome.failure.empty() || epoch == engine_->rpc().epoch()) co_return outcome;
  }
}

Task<Outcome> Seat::stage_all_in() {
  Outcome outcome = co_await engine_->stage_in();
  if (outcome.failure.empty()) outcome.add(co_await host_.stage_volumes_in());
  co_return outcome;
}

Task<Outcome> Seat::drain_all(const std::string& redirect) {
  Outcome outcome = co_await engine_->drain(redirect);
  auto staging = host_.stage_volumes_out(redirect);
  outcome.add(co_await staging);
  co_return outcome;
}

Task<> Seat::stage_in() {
  auto staging = outlast_restarts([this] { return stage_all_in(); });
  report_.stage_in = co_await staging;
  host_.note_milestone();
}

Task<> Seat::drain(uint32_t attempt, std::string redirect) {
  auto draining = outlast_restarts([&] { return drain_all(redirect); });
  const Outcome outcome = co_await draining;
  const ReportNow last_figures;
  if (outcome.failure.empty()) std::ignore = co_await engine_->rpc().call_all(last_figures);
  report_.drain = outcome;
  report_.drained_attempt = attempt;
  host_.note_milestone();
}

void Seat::give_up(const Error& error) {
  log::warn("{}", error.message);
  report_.failure = error.message;
  host_.note_milestone();
}

}  // namespace cistern::worker
