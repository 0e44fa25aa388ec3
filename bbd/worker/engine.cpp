#include "bbd/worker/engine.hpp"

namespace cistern::worker {

Engine::Engine(const store::Device& device, fabric::Transport& transport, stage::Backing backing,
               Assignment assignment, const std::string& mount_point,
               store::RecoveryMode recovery_mode, metadata::Limits limits)
    : assignment_(std::move(assignment)),
      recovery_mode_(recovery_mode),
      rpc_(device.clock, device.pool, transport, assignment_.node, assignment_.node_count,
           assignment_.key),
      data_(device, rpc_, assignment_.plan, recovery_mode),
      metadata_(device, rpc_, assignment_.owner, assignment_.plan, limits),
      authoriser_(rpc_, metadata_.shard(), data_.store()),
      client_(device.clock, rpc_, data_, assignment_, mount_point),
      staging_(device.clock, rpc_, assignment_, {client_.tree(), backing}, metadata_.shard(),
               client_.stores(), client_.mount()),
      ingest_(device.clock, device.pool, rpc_, client_.tree(), assignment_),
      committer_(staging_.context(), rpc_, client_.unleased().names, assignment_) {
  data_.mirror().ship(metadata_.shard().journal());
}

Status Engine::recover() {
  TRY(data_.recover());
  TRY(metadata_.shard().recover(recovery_mode_));
  staging_.recover();
  return kDone;
}

Status Engine::join(const Membership& membership) {
  if (membership.epoch > kLastEpoch) return fail(EOVERFLOW, "its workers were restarted too often");
  TRY(rpc_.join(membership));
  data_.join();
  metadata_.join(membership);
  staging_.join();
  // A process that has died may have left bytes that no file uses.
  if (membership.epoch != Epoch{1}) client_.sweeper().sweep_soon();
  return kDone;
}

void Engine::admit(const ExternalClientList& external_clients) {
  authoriser_.set_clients(external_clients);
  for (const ExternalClient& gone : rpc_.admit(external_clients)) {
    metadata_.forget_client(gone.node);
    if (gone.writes && rpc_.epoch() != Epoch{}) client_.sweeper().sweep_soon();
  }
}

void Engine::serve(Service& applications, report::Meter* meter) {
  ingest_.serve(applications, meter);
  staging_.serve(applications, meter);
}

Async<> Engine::quiesce() {
  committer_.note_job_end();
  staging_.note_job_end();
  co_await ingest_.close();
  co_await staging_.close_transfers();
  const store::Sync sync_data;
  const metadata::SyncAllFiles sync_metadata;
  const Status settled = co_await client().files.update_all_shards();
  CO_TRY(co_await data_.protected_store().sync(sync_data));
  CO_TRY(co_await rpc_.call(rpc_.self(), sync_metadata));
  co_return settled;
}

Task<Outcome> Engine::drain(const Location& redirect) {
  Outcome outcome = co_await committer_.finish(redirect);
  outcome.add(co_await staging_.stage_out(redirect));
  if (!outcome.failure.empty()) staging_.note_failed_attempt();
  co_return outcome;
}

Usage Engine::usage() const {
  Usage usage{.fetched_bytes = rpc_.fetched_bytes(),
              .remote_requests = rpc_.remote_calls(),
              .metadata_requests = rpc_.service().handled("meta."),
              .checkpoints = committer_.progress(),
              .saved_bytes = ingest_.saved_bytes()};
  data_.describe(usage);
  staging_.describe(usage);
  return usage;
}

}  // namespace cistern::worker
