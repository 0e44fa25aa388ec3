#include "bbd/worker/access/extent_rights.hpp"

#include "bbd/worker/client/cleaner.hpp"

namespace cistern::access {
namespace {

auto interval_of(const store::Extent& extent) {
  return boost::icl::interval<uint64_t>::right_open(extent.offset, extent.offset + extent.length);
}

bool suffice(const Rights& rights, Purpose purpose) {
  if (purpose == Purpose::kDispose) return rights.include(R_OK | W_OK);
  return rights.include(R_OK) || rights.include(X_OK);
}

}  // namespace

ExtentRights::ExtentRights(fabric::Rpc& rpc, const store::Store& store) : rpc_(rpc), store_(store) {
  rpc.service().add(this, &ExtentRights::check_here);
}

void ExtentRights::note_appended(uint32_t uid, const store::Extent& extent) {
  for (const Purpose purpose : {Purpose::kRead, Purpose::kDispose}) grant(uid, purpose, extent);
}

Async<> ExtentRights::check(const Credentials& user, Purpose purpose,
                            std::span<const store::Extent> extents) {
  std::map<NodeId, CheckExtents> requests;
  for (const store::Extent& extent : extents) {
    const NodeId primary = store::primary_of(extent.segment);
    if (raw(primary) >= rpc_.node_count() || extent.length > UINT64_MAX - extent.offset)
      co_return fail(EACCES);
    requests.try_emplace(primary, CheckExtents{user, purpose})
        .first->second.extents.push_back(extent);
  }
  for (const auto& request : requests) CO_TRY(co_await rpc_.call(request.first, request.second));
  co_return kDone;
}

Async<> ExtentRights::check_here(const CheckExtents& request) {
  const uint32_t uid = request.user.uid;
  for (const store::Extent& extent : request.extents) {
    if (is_granted(uid, request.purpose, extent)) continue;
    CO_TRY(co_await load_grants(request.user, request.purpose, extent.segment));
    if (!is_granted(uid, request.purpose, extent)) co_return fail(EACCES);
  }
  co_return kDone;
}

Async<> ExtentRights::load_grants(const Credentials& user, Purpose purpose, SegmentId id) {
  const auto segment = store_.segments().find(id);
  if (segment == store_.segments().end()) co_return kDone;
  const store::Extent whole{id, 0, segment->second.length()};
  std::vector<metadata::FindUses> by_shard =
      client::find_uses_requests(id, segment->second.owners());
  bool is_mixed = false;
  for (metadata::FindUses& files : by_shard) {
    const GetRights request{user, std::exchange(files.inodes, {})};
    CO_TRY_LET(rights, co_await rpc_.call(metadata::shard_of(request.inodes.front()), request));
    for (size_t index = 0; index < rights.size(); ++index) {
      if (suffice(rights[index], purpose)) files.inodes.push_back(request.inodes[index]);
      is_mixed = is_mixed || (rights[index].mode != 0 && !suffice(rights[index], purpose));
    }
  }
  if (!is_mixed) grant(user.uid, purpose, whole);
  for (const metadata::FindUses& files : by_shard) {
    if (!is_mixed || files.inodes.empty()) continue;
    CO_TRY_LET(extents, co_await client::find_extents(rpc_, files));
    for (const store::Extent& extent : extents) grant(user.uid, purpose, extent);
  }
  co_return kDone;
}

void ExtentRights::grant(uint32_t uid, Purpose purpose, const store::Extent& extent) {
  granted_[{uid, purpose, extent.segment}] += interval_of(extent);
}

bool ExtentRights::is_granted(uint32_t uid, Purpose purpose, const store::Extent& extent) const {
  const auto found = granted_.find({uid, purpose, extent.segment});
  return found != granted_.end() && boost::icl::contains(found->second, interval_of(extent));
}

}  // namespace cistern::access
