#include "bbd/worker/metadata/writers.hpp"

#include <algorithm>

namespace cistern::metadata {

Writers::Writers(Shard& shard, Service& service) : shard_(shard) {
  service.add(this, &Writers::begin);
  service.add(this, &Writers::end);
  service.add(this, &Writers::take_snapshot);
}

void Writers::forget(NodeId node) {
  for (auto& [inode, session] : sessions_) {
    if (std::erase_if(session.handles, [&](const auto& one) { return one.first == node; }) > 0) {
      session.killed = true;
      if (const auto file = shard_.state().find(inode))
        detach(ignore_result(set_unfinished(**file, true)));
    }
  }
  std::erase_if(sessions_, [](const auto& entry) { return entry.second.handles.empty(); });
}

void Writers::note_creator(Attributes& file, NodeId node) {
  sessions_[file.inode].handles.emplace(node, kCreatorHandle);
  file.unfinished = true;
  file.at_risk = node == shard_of(file.inode);
}

Async<> Writers::begin(const BeginWriting& request) {
  // A reclaim must not wait to be admitted, since the shard admits nothing until reclaims are over.
  if (!request.reclaimed)
    CO_TRY(co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester));
  CO_TRY_LET(file, shard_.state().find_file(request.inode));
  const auto [session, first] = sessions_.try_emplace(request.inode);
  session->second.handles.emplace(request.node, request.handle);
  if (first && !request.reclaimed) session->second.before = file->attributes;
  if (first && request.reclaimed) session->second.killed = file->attributes.at_risk;
  co_return co_await set_unfinished(*file, true);
}

Async<std::optional<Snapshot>> Writers::end(const EndWriting& request) {
  const auto file =
      co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester);
  std::optional<Snapshot> snapshot;
  const auto found = sessions_.find(request.inode);
  if (found == sessions_.end()) co_return snapshot;
  found->second.handles.erase({request.node, request.handle});
  found->second.killed = found->second.killed || request.killed;
  if (!found->second.handles.empty()) {
    if (file) CO_TRY(co_await set_unfinished(**file, true));
    co_return snapshot;
  }
  const Session session = std::move(found->second);
  sessions_.erase(found);
  CO_TRY(file);

  const Attributes now = (*file)->attributes;
  const std::optional<Attributes>& before = session.before;
  const bool unfinished =
      before && before->contents_ns == now.contents_ns ? before->unfinished : session.killed;
  auto recorded = set_unfinished(**file, unfinished);
  if (request.wants_snapshot && !unfinished && (!before || before->ctime_ns != now.ctime_ns) &&
      !shard_.state().first_unstaged(request.inode, 0, UINT64_MAX))
    snapshot = snapshot_of(**file);
  CO_TRY(co_await recorded);
  co_return snapshot;
}

Async<Snapshot> Writers::take_snapshot(const TakeSnapshot& request) {
  CO_TRY(co_await shard_.admit_loaded(request.inode, InodeAccess::Kind::kRead, std::nullopt));
  CO_TRY_LET(file, shard_.state().find_file(request.inode));
  if (file->attributes.unfinished) co_return fail(EBUSY);
  co_return snapshot_of(*file);
}

/// Records the file's `unfinished` and `at_risk` flags. No program sees them, so no timestamp
/// changes.
Async<> Writers::set_unfinished(const Inode& file, bool unfinished) {
  Attributes attributes = file.attributes;
  const auto session = sessions_.find(attributes.inode);
  const auto is_here = [&](const auto& one) { return one.first == shard_of(attributes.inode); };
  attributes.unfinished = unfinished;
  attributes.at_risk =
      session != sessions_.end() &&
      (session->second.killed || std::ranges::any_of(session->second.handles, is_here));
  if (unfinished == file.attributes.unfinished && attributes.at_risk == file.attributes.at_risk)
    return shard_.record({});
  return shard_.record({PutInode{attributes}});
}

Snapshot Writers::snapshot_of(const Inode& file) {
  const auto id = shard_.issue<SnapshotId>();
  shard_.snapshots().take(id, file);
  return {id, file.attributes};
}

}  // namespace cistern::metadata
