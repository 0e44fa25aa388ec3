#include "bbd/worker/volumes/persistent_client.hpp"

#include "bbd/worker/metadata/undo_protocol.hpp"

namespace cistern::worker {

PersistentClient::PersistentClient(Clock& clock, ThreadPool& lanes, fabric::Transport& transport,
                                   const Attachment& attachment, const ClientCredential& credential,
                                   Owner owner, const std::string& mount_point, bool writes)
    : rpc_(clock, lanes, transport, credential.node,
           static_cast<uint32_t>(attachment.membership.members.size()), credential.key),
      stores_(clock, rpc_),
      mount_(clock, rpc_, stores_, attachment.protection, attachment.bytes_per_node),
      unleased_(clock, rpc_, stores_, attachment.protection, attachment.bytes_per_node),
      batch_creator_(rpc_, stores_, owner),
      change_notifier_(clock, mount_.client, mount_.names, {}),
      since_(attachment.membership.epoch) {
  client::View& view = writes ? unleased_ : mount_;
  tree_ = client::make_buffer_tree(view.names, view.contents, batch_creator_, mount_point, owner,
                                   credential.user);
  mount_.client.take_leases();
  rpc_.service().add(this, &PersistentClient::finish_writes);
}

/// Tries twice, because a member that has long been silent fails over only once a job has attached
/// the buffer.
Async<> PersistentClient::reach() {
  const auto space = co_await stores_.space();
  if (space) co_return kDone;
  co_return status_of(co_await stores_.space());
}

/// Syncs every member, since an earlier process on this node may have written to any of them.
Async<> PersistentClient::quiesce() {
  const Status settled = co_await mount_.client.files.update_all_shards();
  const store::Sync data;
  const Status stored = status_of(co_await rpc_.call_all(data));
  const metadata::SyncAllFiles metadata;
  CO_TRY(co_await rpc_.call_all(metadata));
  for (uint32_t node = 0; node < rpc_.node_count(); ++node)
    CO_TRY(rpc_.check_intact(NodeId{node}, since_));
  co_return stored ? settled : stored;
}

Async<> PersistentClient::finish_writes(const metadata::FinishWrites& /*request*/) {
  co_await stores_.finish_writes();
  co_return co_await mount_.client.files.update_all_shards();
}

}  // namespace cistern::worker
