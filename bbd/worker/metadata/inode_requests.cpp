// InodeRequests: the handlers of the requests about one inode's attributes.
#include <sys/stat.h>
#include <sys/xattr.h>

#include "bbd/worker/metadata/inode_requests.hpp"

namespace cistern::metadata {

InodeRequests::InodeRequests(Shard& shard, Service& service) : shard_(shard) {
  service.add(this, &InodeRequests::get_attributes);
  service.add(this, &InodeRequests::set_attributes);
  service.add(this, &InodeRequests::set_drain_tag);
  service.add(this, &InodeRequests::read_link);
  service.add(this, &InodeRequests::get_xattrs);
  service.add(this, &InodeRequests::set_xattr);
  service.add(this, &InodeRequests::set_open_reference);
  service.add(this, &InodeRequests::find_name);
}

Async<Leased<Attributes>> InodeRequests::get_attributes(const GetAttributes& request) {
  CO_TRY_LET(inode,
             co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester));
  co_return Leased<Attributes>{
      inode->attributes, shard_.leases().grant_read_lease(inode->attributes, request.requester)};
}

Async<Attributes> InodeRequests::set_attributes(const SetAttributes& request) {
  CO_TRY_LET(inode, co_await shard_.admit_loaded(request.inode, InodeAccess::Kind::kChange,
                                                 request.requester, request.size.value_or(0)));
  if (request.size) CO_TRY(shard_.state().find_file(request.inode));
  const Attributes& before = inode->attributes;
  Attributes after =
      request.size ? modified(before, shard_.now_ns()) : changed(before, shard_.now_ns());
  after.size = request.size.value_or(before.size);
  after.atime_ns = request.atime_ns.value_or(before.atime_ns);
  after.mtime_ns = request.mtime_ns.value_or(after.mtime_ns);
  after.mode = (before.mode & S_IFMT) | (request.permissions.value_or(before.mode) & ALLPERMS);
  after.owner = {request.uid.value_or(before.owner.uid), request.gid.value_or(before.owner.gid)};
  if (request.permissions) after.creation.requested = request.requested;
  if (request.permissions || request.mtime_ns) {
    after.origin = request.origin;
    after.drain_tag = 0;
  }

  Changes changes{PutInode{after}};
  if (request.size && after.size <= before.size) {
    changes.emplace_back(EraseExtents{request.inode, after.size, UINT64_MAX});
  }
  if (request.size == 0) shard_.forget_lost_writes(request.inode);
  if (request.source) changes.emplace_back(PutSource{request.inode, request.source});
  const Range cut{std::min(after.size, before.size), before.size};
  auto recorded = shard_.record_contents(request.inode, std::move(changes));
  after = inode->attributes;
  if (request.size) co_await shard_.page_caches().invalidate(request.inode, request.requester, cut);
  CO_TRY(co_await recorded);
  co_return after;
}

Async<> InodeRequests::set_drain_tag(const SetDrainTag& request) {
  CO_TRY_LET(inode,
             co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester));
  Attributes attributes = inode->attributes;
  if (attributes.contents_ns != request.contents_ns || attributes.mtime_ns != request.mtime_ns ||
      (attributes.mode & ALLPERMS) != request.permissions) {
    co_return fail(ESTALE);
  }
  attributes.drain_tag = request.drain_tag;
  const Changes changes{PutInode{attributes}};
  co_return co_await shard_.record(changes);
}

Async<Leased<std::string>> InodeRequests::read_link(const ReadLink& request) {
  CO_TRY_LET(inode,
             co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester));
  if (!S_ISLNK(inode->attributes.mode)) co_return fail(EINVAL);
  co_return Leased<std::string>{
      inode->extras().link_target,
      shard_.leases().grant_read_lease(inode->attributes, request.requester)};
}

Async<Leased<std::vector<Xattr>>> InodeRequests::get_xattrs(const GetXattrs& request) {
  CO_TRY_LET(inode,
             co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester));
  Leased<std::vector<Xattr>> all{
      .lease = shard_.leases().grant_read_lease(inode->attributes, request.requester)};
  for (const auto& [name, value] : inode->extras().xattrs) all.value.push_back({name, value});
  co_return all;
}

Async<> InodeRequests::set_xattr(const SetXattr& request) {
  CO_TRY_LET(inode,
             co_await shard_.admit(request.inode, InodeAccess::Kind::kChange, request.requester));
  const auto& xattrs = inode->extras().xattrs;
  const bool exists = xattrs.contains(request.name);
  if (exists && (request.flags & XATTR_CREATE) != 0) co_return fail(EEXIST);
  if (!exists && (!request.value || (request.flags & XATTR_REPLACE) != 0)) co_return fail(ENODATA);
  size_t total = request.value ? request.name.size() + request.value->size() : 0;
  for (const auto& [name, value] : xattrs) {
    if (name != request.name) total += name.size() + value.size();
  }
  if (total > kMaxXattrBytes) {
    too_many_xattrs_.warn(
        fmt::format("a file's attributes would pass their limit of {} bytes", kMaxXattrBytes));
    co_return fail(ENOSPC);
  }
  const Changes changes{PutXattr{request.inode, request.name, request.value},
                        PutInode{changed(inode->attributes, shard_.now_ns())}};
  co_return co_await shard_.record(changes);
}

Async<Lease> InodeRequests::set_open_reference(const SetOpenReference& request) {
  CO_TRY_LET(inode, shard_.state().find(request.inode));
  shard_.orphans().set_open_reference(request.inode, request.node, request.open);
  if (request.open) co_return Lease::kNone;
  shard_.page_caches().note_close(request.inode, request.node);
  const Lease left = shard_.leases().downgrade_write_lease(inode->attributes, request.node);
  const std::vector<InodeId> closed{request.inode};
  if (inode->attributes.links == 0) CO_TRY(co_await shard_.erase_orphans(closed));
  co_return left;
}

Result<std::string> InodeRequests::find_name(const FindName& request) {
  for (const auto& [id, directory] : shard_.state().inodes) {
    for (const auto& [name, entry] : directory.extras().entries) {
      if (entry.inode == request.inode) return name;
    }
  }
  return fail(ENOENT);
}

}  // namespace cistern::metadata
