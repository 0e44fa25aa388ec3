#include "bbd/worker/member.hpp"

#include "common/runtime/log.hpp"

namespace cistern::worker {
namespace {

/// Limits the shard's inodes and extents so that, with memory=, a job gets ENOSPC well before the
/// kernel would kill its worker. Metadata may use 32 MiB of the minimum memory, and all that is
/// above the minimum. Half of that is left for the shard of a member that fails over to this node,
/// and the rest is divided equally between inodes and extents.
metadata::Limits limits_for(const Assignment& assignment) {
  constexpr uint64_t kInodeBytes = 400;
  constexpr uint64_t kExtentBytes = 100;
  constexpr uint64_t kMetadataInMinimum = 32 * kMiB;
  metadata::Limits limits;
  const Plan& plan = assignment.plan;
  if (!plan.memory_bytes) return limits;
  const uint64_t minimum = plan.min_memory_bytes(assignment.node_count);
  const uint64_t share = (kMetadataInMinimum + std::max(*plan.memory_bytes, minimum) - minimum) / 4;
  limits.inodes = std::min(limits.inodes, share / kInodeBytes);
  limits.extents = std::min(limits.extents, share / kExtentBytes);
  return limits;
}

}  // namespace

Member::Member(MemberSetup setup)
    : setup_(std::move(setup)),
      host_(setup_.host),
      report_{.node = setup_.assignment.node, .boot = setup_.boot} {
  if (const Status opened = open(); !opened) give_up(opened.error());
}

Status Member::open() {
  TRY_LET(transport, host_.open_transport());
  transport_ = std::move(transport);
  engine_ = std::make_unique<Engine>(setup_.device, *transport_, setup_.backing, setup_.assignment,
                                     setup_.mount_point, setup_.recovery_mode,
                                     limits_for(setup_.assignment));
  if (setup_.bytes_per_second) engine_->rpc().limit_rate(*setup_.bytes_per_second);
  engine_->staging().limiter().set_grant_source(
      std::bind_front(&MemberHost::request_staging_grant, &host_));
  engine_->rpc().on_call([this] { host_.note_progress(); });
  engine_->rpc().service().add(this, &Member::report_now);
  engine_->data().on_progress([this] {
    const std::vector<NodeId> failover_candidates = engine_->data().mirror().failover_candidates();
    std::exchange(report_.failover_candidates, failover_candidates) == failover_candidates
        ? host_.note_progress()
        : host_.note_milestone();
  });
  const Status recovered = engine_->recover();
  report_.device_lost = recovered.code() == ENODEV;
  TRY(recovered);
  engine_->data().scrubber().start(setup_.scrub);
  report_.address = transport_->address();
  return kDone;
}

void Member::converge_to(const DesiredState& desired) {
  const Membership& membership = desired.membership;
  if (!report_.failure.empty() || membership.members.empty()) return;
  const MemberInfo& member = membership.members.at(raw(report_.node));
  // The desired state may be meant for the process that this one replaces, or for one that has
  // replaced this one.
  if (member.address != report_.address || member.failover_target.has_value() != is_promoted())
    return;
  engine_->admit(desired.external_clients);
  if (membership.epoch > engine_->rpc().epoch()) {
    if (const Status joined = join(membership); !joined) {
      give_up(joined.error());
      return;
    }
  }
  if (desired.job_over && !std::exchange(quiescing_, true)) detach(quiesce());
  if (desired.phase == Phase::kRunning) engine_->staging().follow_job();
  if (report_.node != kLeader) return;
  if (desired.phase == Phase::kStagingIn && !std::exchange(staging_in_, true)) detach(stage_in());
  if (desired.phase == Phase::kDraining && desired.drain_attempt > drain_attempt_) {
    drain_attempt_ = desired.drain_attempt;
    detach(drain(drain_attempt_, desired.redirect));
  }
}

Status Member::join(const Membership& membership) {
  TRY(engine_->join(membership));
  if (!report_.serving && !is_promoted()) TRY(host_.open_to_job(*engine_));
  report_.serving = true;
  host_.note_milestone();
  return kDone;
}

WorkerReport Member::report() const {
  WorkerReport report = report_;
  if (!engine_) return report;
  report.usage = engine_->usage();
  report.device_unwritable = !is_promoted() && engine_->data().mirror().device_unwritable();
  return report;
}

Async<> Member::report_now(const ReportNow& /*request*/) { return host_.report_now(); }

Task<> Member::quiesce() {
  if (!is_promoted()) co_await host_.close_to_job();
  const Status stored = co_await engine_->quiesce();
  // The drain goes ahead even so, since it verifies checksums and reports what it cannot save.
  if (!stored) log::warn("cannot sync the device: {}", stored.error().message);
  report_.quiesced = true;
  host_.note_milestone();
}

Task<Outcome> Member::retry_across_epochs(std::function<Task<Outcome>()> attempt) {
  for (;;) {
    const Epoch epoch = engine_->rpc().epoch();
    Outcome outcome = co_await attempt();
    if (outcome.failure.empty() || epoch == engine_->rpc().epoch()) co_return outcome;
  }
}

Task<Outcome> Member::stage_all_in() {
  Outcome outcome = co_await engine_->staging().stage_in();
  if (outcome.failure.empty()) outcome.add(co_await host_.stage_volumes_in());
  co_return outcome;
}

Task<Outcome> Member::drain_all(const Location& redirect) {
  Outcome outcome = co_await engine_->drain(redirect);
  auto staging = host_.stage_volumes_out(redirect);
  outcome.add(co_await staging);
  co_return outcome;
}

Task<> Member::stage_in() {
  auto staging = retry_across_epochs([this] { return stage_all_in(); });
  report_.stage_in = co_await staging;
  host_.note_milestone();
}

Task<> Member::drain(uint32_t attempt, Location redirect) {
  auto draining = retry_across_epochs([&] { return drain_all(redirect); });
  const Outcome outcome = co_await draining;
  const ReportNow final_report;
  if (outcome.failure.empty()) std::ignore = co_await engine_->rpc().call_all(final_report);
  report_.drain = outcome;
  report_.drained_attempt = attempt;
  host_.note_milestone();
}

void Member::give_up(const Error& error) {
  log::warn("{}", error.message);
  report_.failure = error.message;
  host_.note_milestone();
}

}  // namespace cistern::worker
