#include "bbd/worker/access/permissions.hpp"

namespace cistern::access {
namespace {

/// Ends a search in a cycle of directories, which only forged requests can make.
constexpr uint32_t kMaxHeight = 4096;

}  // namespace

Permissions::Permissions(fabric::Rpc& rpc, const metadata::Shard& shard)
    : rpc_(rpc), shard_(shard) {
  rpc.service().add(this, &Permissions::get_rights);
  rpc.service().add(this, &Permissions::find_path);
}

void Permissions::forget() {
  directories_ = {};
  reached_.clear();
}

Async<Rights> Permissions::rights_to(const Credentials& user, InodeId inode) {
  if (raw(metadata::shard_of(inode)) >= rpc_.node_count()) co_return fail(ENOENT);
  const GetRights request{user, {inode}};
  CO_TRY_LET(rights, co_await rpc_.call(metadata::shard_of(inode), request));
  if (rights.at(0).mode == 0) co_return fail(ENOENT);
  co_return rights.front();
}

Async<std::vector<Rights>> Permissions::get_rights(const GetRights& request) {
  std::vector<Rights> all;
  for (const InodeId inode : request.inodes) {
    CO_TRY_LET(rights, co_await rights_here(request.user, inode, 0));
    all.push_back(rights);
  }
  co_return all;
}

Async<bool> Permissions::find_path(const FindPath& request) {
  const std::vector<InodeId> directories = directories_naming(request.inode);
  for (const InodeId directory : directories) {
    CO_TRY_LET(rights, co_await rights_here(request.user, directory, request.height + 1));
    if (rights.include(X_OK)) co_return true;
  }
  co_return false;
}

Async<Rights> Permissions::rights_here(const Credentials& user, InodeId inode, uint32_t height) {
  const auto found = shard_.state().find(inode);
  if (!found) co_return Rights{};
  const metadata::Attributes attributes = (*found)->attributes;
  Rights rights{.mode = attributes.mode, .owns = attributes.owner.uid == user.uid};
  // The user's own inodes count as reachable. That covers all that were created since
  // `directories_` was built.
  rights.reachable = rights.owns || inode == metadata::kFilesRoot;
  if (!rights.reachable) {
    CO_TRY_LET(reachable, co_await is_reachable(user, inode, height));
    rights.reachable = reachable;
  }
  if (rights.reachable) rights.granted = user.rights_to(attributes.mode, attributes.owner);
  co_return rights;
}

Async<bool> Permissions::is_reachable(const Credentials& user, InodeId inode, uint32_t height) {
  if (reached_.contains({user.uid, inode})) co_return true;
  if (height > kMaxHeight) co_return false;
  const FindPath request{user, inode, height};
  CO_TRY_LET(found, co_await find_path(request));
  if (!found) {
    CO_TRY_LET(elsewhere, co_await rpc_.call_all(request));
    found = std::ranges::count(elsewhere, true) > 0;
  }
  if (found) reached_.emplace(user.uid, inode);
  co_return found;
}

std::vector<InodeId> Permissions::directories_naming(InodeId inode) {
  if (directories_.empty()) {
    directories_.emplace(metadata::kNoInode, metadata::kNoInode);  // So that it is built only once.
    for (const auto& [id, directory] : shard_.state().inodes) {
      for (const auto& named : directory.extras().entries)
        directories_.emplace(named.second.inode, id);
    }
  }
  std::vector<InodeId> found;
  for (auto [next, end] = directories_.equal_range(inode); next != end; ++next)
    found.push_back(next->second);
  return found;
}

}  // namespace cistern::access
