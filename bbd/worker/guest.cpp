#include "bbd/worker/guest.hpp"

#include "bbd/meta/undo_protocol.hpp"

namespace cistern::worker {

Guest::Guest(Clock& clock, fabric::Transport& transport, const Visit& visit, const Pass& pass,
             Owner owner, const std::string& mount_point, bool writes)
    : rpc_(clock, transport, pass.node, static_cast<uint32_t>(visit.membership.members.size()),
           pass.key),
      stores_(clock, rpc_),
      mount_(clock, rpc_, stores_, visit.protection, visit.bytes_per_node),
      unleased_(clock, rpc_, stores_, visit.protection, visit.bytes_per_node),
      planter_(rpc_, stores_, owner),
      herald_(clock, mount_.client, mount_.names, {}),
      since_(visit.membership.epoch) {
  fs::View& view = writes ? unleased_ : mount_;
  tree_ = fs::make_buffer_tree(view.names, view.contents, planter_, mount_point, owner, pass.user);
  mount_.client.take_leases();
  rpc_.service().add(this, &Guest::finish_writes);
}

/// A member that has long been silent gets an heir only once a job has come, hence a second try.
Async<> Guest::reach() {
  const auto space = co_await stores_.space();
  if (space) co_return kDone;
  co_return status_of(co_await stores_.space());
}

/// Every member syncs, since an earlier process on this node may have written to any.
Async<> Guest::quiesce() {
  const Status settled = co_await mount_.client.files.settle_all();
  const store::Sync data;
  const Status stored = status_of(co_await rpc_.call_all(data));
  const meta::SyncAllFiles metadata;
  CO_TRY(co_await rpc_.call_all(metadata));
  for (uint32_t node = 0; node < rpc_.node_count(); ++node)
    CO_TRY(rpc_.check_intact(NodeId{node}, since_));
  co_return stored ? settled : stored;
}

Async<> Guest::finish_writes(const meta::FinishWrites& /*request*/) {
  co_await stores_.finish_writes();
  co_return co_await mount_.client.files.settle_all();
}

}  // namespace cistern::worker
