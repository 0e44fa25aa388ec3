#include "bbd/worker/engine.hpp"

#include "bbd/worker/client/markers.hpp"
#include "common/base/text.hpp"
#include "stage/copy/directives.hpp"
#include "stage/copy/leftovers.hpp"
#include "stage/copy/wildcards.hpp"

namespace cistern::worker {
namespace {

/// Differs between buffers, even of two clusters that share a file system, and reveals no key.
std::string tag_of(const Assignment& assignment) {
  return fmt::format("{}-{:08x}", to_string(assignment.id), crc32c(assignment.key));
}

/// One that stands in for a lost node takes no new data.
store::Quota quota_of(const Assignment& assignment, store::RecoveryMode recovery_mode) {
  if (recovery_mode == store::RecoveryMode::kFailover) return {};
  const Plan& plan = assignment.plan;
  return {plan.bytes_per_node(assignment.node_count), plan.replica_count(assignment.node_count)};
}

std::vector<Staging> expanded_directives(const Plan& plan) {
  std::vector<Staging> all = plan.stage_out;
  all.insert(all.end(), plan.stage_in.begin(), plan.stage_in.end());
  return stage::with_expansions(all);
}

}  // namespace

Engine::Engine(const store::Device& device, fabric::Transport& transport, stage::Backing backing,
               Assignment assignment, const std::string& mount_point,
               store::RecoveryMode recovery_mode, metadata::Limits limits)
    : assignment_(std::move(assignment)),
      directives_(expanded_directives(assignment_.plan)),
      recovery_mode_(recovery_mode),
      rpc_(device.clock, transport, assignment_.node, assignment_.node_count, assignment_.key),
      store_(device, assignment_.node, quota_of(assignment_, recovery_mode)),
      store_requests_(device.clock, store_, rpc_),
      replica_store_(device, rpc_, store_, recovery_mode),
      cleaner_(device.clock, rpc_, store_),
      stores_(device.clock, rpc_, store_, replica_store_),
      usage_totals_(device.clock, rpc_, stores_),
      sweeper_(device.clock, rpc_, stores_, cleaner_),
      shard_(device, rpc_, assignment_.owner, assignment_.plan, limits),
      mirror_(device, rpc_, store_),
      stripes_(device, rpc_, store_, mirror_,
               assignment_.plan.bytes_per_node(assignment_.node_count)),
      stripe_planner_(device.clock, rpc_, assignment_.plan.replica_count(assignment_.node_count)),
      scrubber_(device.clock, store_, mirror_, stripes_),
      lock_requests_(device.clock, shard_, rpc_.service()),
      transactions_(device.clock, rpc_, shard_),
      mount_(device.clock, rpc_, stores_, assignment_.plan.protection,
             store_.space().capacity_bytes),
      unleased_(device.clock, rpc_, stores_, assignment_.plan.protection,
                store_.space().capacity_bytes),
      batch_creator_(rpc_, stores_, assignment_.owner),
      buffer_(client::make_buffer_tree(unleased_.names, unleased_.contents, batch_creator_,
                                       mount_point, assignment_.owner)),
      copy_pool_(device.clock, rpc_, {*buffer_, backing}, assignment_),
      staging_{device.clock, {*buffer_, backing}, copy_pool_, {tag_of(assignment_)}},
      ingest_(device.clock, device.pool, rpc_, *buffer_, assignment_),
      committer_(staging_, rpc_, unleased_.names, assignment_),
      transfers_(staging_, assignment_.node) {
  mirror_.ship(shard_.journal());
  mount_.client.take_leases();
  staging_.directives = directives_;
  if (assignment_.plan.stage_out.empty() && assignment_.plan.cache() == nullptr) return;
  change_notifier_ = std::make_unique<writeback::ChangeNotifier>(device.clock, mount_.client,
                                                                 mount_.names, directives_);
  if (std::ranges::any_of(directives_, &Staging::when_closed))
    drainer_ = std::make_unique<writeback::CloseDrainer>(staging_, rpc_, directives_);
}

Status Engine::recover() {
  TRY(store_.recover(recovery_mode_));
  TRY(stripes_.recover(recovery_mode_));
  TRY(shard_.recover(recovery_mode_));
  lazy_.recover();
  return kDone;
}

Status Engine::join(const Membership& membership) {
  if (membership.epoch > kLastEpoch) return fail(EOVERFLOW, "its workers were restarted too often");
  const bool first = shard_.epoch() == Epoch{};
  TRY(rpc_.join(membership));
  if (first) store_.begin_incarnation(rpc_.member(rpc_.self()).since);
  if (rpc_.member(rpc_.self()).retired) {
    store_.retire();
    detach(replica_store_.delete_replicas());
  }
  for (const NodeId replaced : shard_.join(membership)) {
    lock_requests_.forget(replaced);
    writers_.forget(replaced);
  }
  lazy_.join();
  mirror_.join();
  stripes_.join_epoch();
  if (membership.epoch != Epoch{1}) {
    sweeper_.sweep_soon();
    staging_.options.is_retry = true;
  }
  transactions_.review_soon();
  return kDone;
}

void Engine::admit(const ExternalClientList& external_clients) {
  authoriser_.admit(external_clients);
  for (const ExternalClient& gone : rpc_.admit(external_clients)) {
    shard_.forget(gone.node);
    lock_requests_.forget(gone.node);
    writers_.forget(gone.node);
    if (gone.writes && rpc_.epoch() != Epoch{}) sweeper_.sweep_soon();
  }
}

void Engine::serve(Service& applications, report::Meter* meter) {
  ingest_.serve(applications, meter);
  transfers_.serve(applications, meter);
}

Async<> Engine::quiesce() {
  committer_.note_job_end();
  lazy_.note_job_end();
  co_await ingest_.close();
  co_await transfers_.close();
  const store::Sync data;
  const metadata::SyncAllFiles metadata;
  const Status settled = co_await mount_.client.files.settle_all();
  CO_TRY(co_await store_.sync(data));
  CO_TRY(co_await rpc_.call(rpc_.self(), metadata));
  co_return settled;
}

Task<Outcome> Engine::stage_in() {
  // What an earlier attempt staged in was not synced, so it counts only if no node has rebooted.
  stage::Context context = staging_;
  context.options.resumable = rpc_.epoch() != Epoch{1};
  for (uint32_t node = 0; node < rpc_.node_count(); ++node) {
    if (!rpc_.check_intact(NodeId{node}, Epoch{1})) context.options.resumable = false;
  }
  const std::string nowhere;
  Outcome outcome = co_await stage::run_directives(context, assignment_.plan.stage_in,
                                                   assignment_.plan.facts, nowhere);
  if (!outcome.failure.empty()) co_return outcome;
  const Status fits = co_await lazy_.check_room();
  if (!fits) outcome.failure = fits.error().message;
  co_return outcome;
}

void Engine::follow_job() {
  lazy_.follow_job();
  if (drainer_ && rpc_.self() == kLeader) drainer_->follow();
}

Task<Outcome> Engine::drain(const std::string& redirect) {
  Outcome outcome = co_await committer_.finish(redirect);
  outcome.add(co_await transfers_.finish(redirect));
  const Status in_order = co_await drain_closed(redirect);
  if (!in_order) {
    outcome.add({.failure = prefixed("stage_out: ", in_order.error().message) +
                            "stage_out: when=closed holds back what was closed after that; a retry "
                            "with --destination saves all that it can"});
  }
  for (size_t index = 0; index < assignment_.plan.stage_out.size(); ++index) {
    if (!in_order && assignment_.plan.stage_out[index].when_closed) continue;
    outcome.add(co_await stage_out_once(index, redirect));
  }
  if (outcome.found_nothing) outcome.add(co_await see_to_leftovers(redirect));
  outcome.add(co_await lazy_.finish(redirect));
  if (!outcome.failure.empty()) staging_.options.is_retry = true;
  co_return outcome;
}

/// A rescue keeps no order.
Async<> Engine::drain_closed(const std::string& redirect) {
  if (!drainer_) co_return kDone;
  if (redirect.empty()) co_return co_await drainer_->finish();
  co_await drainer_->stop();
  co_return kDone;
}

/// A retry may come days later, and must not undo what has been done at a destination since.
Task<Outcome> Engine::stage_out_once(size_t index, const std::string& redirect) {
  const std::string marker = fmt::format("staged-out-{}", index);
  const Status done = co_await client::find_marker(*buffer_, marker);
  if (done) co_return Outcome{};
  const std::span one(&assignment_.plan.stage_out.at(index), 1);
  stage::Context context = staging_;
  context.options.resumable = true;
  Outcome outcome = co_await stage::run_directives(context, one, assignment_.plan.facts, redirect);
  // Without the mark, it is only done again.
  if (outcome.failure.empty() && !outcome.found_nothing)
    std::ignore = co_await client::create_marker(*buffer_, marker);
  co_return outcome;
}

/// A stage_out that finds nothing may be mistyped, and then the job's results lie elsewhere.
Task<Outcome> Engine::see_to_leftovers(const std::string& redirect) {
  const auto leftovers = co_await stage::describe_leftovers(*buffer_, directives_);
  if (!leftovers) co_return Outcome{.failure = leftovers.error().message};
  if (redirect.empty() || leftovers->empty()) co_return Outcome{.leftovers = *leftovers};
  stage::Context context = staging_;
  context.skips_saved = true;
  const Staging rescue{.source = std::string(kBufferRoot), .destination = redirect + "/buffer"};
  co_return co_await stage::transfer(context, rescue);
}

Usage Engine::usage() const {
  Moved staged_in = copy_pool_.tally().staged_in;
  staged_in.bytes += lazy_.bytes_read();
  return {.used_bytes = store_.space().used_bytes,
          .staged_in = staged_in,
          .drained = copy_pool_.tally().drained,
          .fetched_bytes = rpc_.fetched_bytes(),
          .remote_requests = rpc_.remote_calls(),
          .metadata_requests = rpc_.service().handled("meta."),
          .checkpoints = committer_.progress(),
          .repaired_blocks = mirror_.repaired_blocks(),
          .exposed_bytes = mirror_.exposed_bytes(),
          .striped_bytes = store_.striped().data_bytes,
          .saved_bytes = ingest_.saved_bytes(),
          .peak_bytes = store_.peak_bytes()};
}

}  // namespace cistern::worker
