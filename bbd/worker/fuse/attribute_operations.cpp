// The requests that read and change an inode's attributes, and the file system's.
#include <sys/statvfs.h>

#include <algorithm>

#include "bbd/worker/fuse/request.hpp"

namespace cistern::fuse {
namespace {

constexpr uint64_t kStatfsBlockBytes = 4096;

/// Only the "user." namespace is supported. ACLs and capabilities would be stored but not enforced.
bool is_supported(std::string_view xattr) { return xattr.starts_with("user."); }

Async<> get_attributes(Request request, InodeId inode) {
  co_await request->channels.drain(inode);
  auto attributes = co_await request->names.get_attributes(inode);
  if (attributes.code() == ENOENT && request->last_seen.contains(inode)) {
    attributes = request->last_seen[inode];
    attributes->links = 0;
  }
  CO_TRY(stale_if_gone(attributes));
  const bool revalidated = co_await request->pages.revalidate(*attributes);
  const fuse_entry_param entry = request.entry_for(*attributes);
  const bool leased = revalidated && request->root_is_known && request.may_cache(*attributes);
  fuse_reply_attr(request.answer(), &entry.attr, leased ? request->timeouts.grant(inode) : 0);
  co_return kDone;
}

Async<> set_attributes(Request request, InodeId inode, struct stat wanted, int fields) {
  const auto has = [fields](int field) { return (fields & field) != 0; };
  metadata::SetAttributes change{.inode = inode};
  if (has(FUSE_SET_ATTR_MODE)) change.permissions = wanted.st_mode;
  if (has(FUSE_SET_ATTR_UID)) change.uid = wanted.st_uid;
  if (has(FUSE_SET_ATTR_GID)) change.gid = wanted.st_gid;
  if (has(FUSE_SET_ATTR_SIZE)) change.size = wanted.st_size;
  if (has(FUSE_SET_ATTR_ATIME)) change.atime_ns = to_nanoseconds(wanted.st_atim);
  if (has(FUSE_SET_ATTR_MTIME)) change.mtime_ns = to_nanoseconds(wanted.st_mtim);
  if (has(FUSE_SET_ATTR_ATIME_NOW)) change.atime_ns = request->clock.wall_ns();
  if (has(FUSE_SET_ATTR_MTIME_NOW)) change.mtime_ns = request->clock.wall_ns();
  co_await request->channels.revoke(inode);
  auto attributes = co_await request->names.set_attributes(change);
  if (attributes.code() == ENOENT && request->last_seen.contains(inode)) {
    co_return co_await get_attributes(request, inode);
  }
  CO_TRY(stale_if_gone(attributes));
  request->pages.set_size(inode, attributes->size);
  if (request->change_notifier != nullptr && S_ISREG(attributes->mode))
    co_await request->change_notifier->note_change(inode);
  const fuse_entry_param entry = request.entry_for(*attributes);
  fuse_reply_attr(request.answer(), &entry.attr, 0);
  co_return kDone;
}

/// A size of zero asks how large the answer is.
Status reply_sized(Request request, ByteView answer, size_t size) {
  if (size > 0) return answer.size() > size ? fail(ERANGE) : request.reply_bytes(answer);
  fuse_reply_xattr(request.answer(), answer.size());
  return kDone;
}

Async<> get_xattr(Request request, InodeId inode, std::string name, size_t size) {
  if (!is_supported(name)) co_return fail(name.starts_with("security.") ? ENODATA : EOPNOTSUPP);
  CO_TRY_LET(xattrs, stale_if_gone(co_await request->names.get_xattrs(inode)));
  const auto found = std::ranges::find(xattrs, name, &metadata::Xattr::name);
  if (found == xattrs.end()) co_return fail(ENODATA);
  co_return reply_sized(request, found->value, size);
}

Async<> list_xattrs(Request request, InodeId inode, size_t size) {
  CO_TRY_LET(xattrs, stale_if_gone(co_await request->names.get_xattrs(inode)));
  std::string names;
  for (const metadata::Xattr& xattr : xattrs) names.append(xattr.name).push_back('\0');
  co_return reply_sized(request, bytes_of(names), size);
}

Async<> set_xattr(Request request, metadata::SetXattr change) {
  if (!is_supported(change.name)) co_return fail(EOPNOTSUPP);
  if (change.name == "user.") co_return fail(EINVAL);
  CO_TRY(stale_if_gone(co_await request->names.set_xattr(change)));
  co_return request.reply_done();
}

Async<> report_space(Request request) {
  co_await request->channels.drain_all();
  CO_TRY_LET(space, co_await request->contents.space());
  CO_TRY_LET(inodes, co_await request->names.count_inodes());
  struct statvfs figures{};
  figures.f_bsize = figures.f_frsize = kStatfsBlockBytes;
  figures.f_blocks = space.capacity_bytes / kStatfsBlockBytes;
  figures.f_bfree = figures.f_bavail =
      (space.capacity_bytes - std::min(space.used_bytes, space.capacity_bytes)) / kStatfsBlockBytes;
  figures.f_files = inodes.limit;
  figures.f_ffree = figures.f_favail = inodes.limit - std::min(inodes.used, inodes.limit);
  figures.f_namemax = metadata::kMaxNameBytes;
  fuse_reply_statfs(request.answer(), &figures);
  co_return kDone;
}

}  // namespace

void add_attribute_operations(fuse_lowlevel_ops& table) {
  table.getattr = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info*) {
    serve(req, get_attributes, InodeId{inode});
  };
  table.setattr = [](fuse_req_t req, fuse_ino_t inode, struct stat* wanted, int fields,
                     fuse_file_info*) {
    serve(req, set_attributes, InodeId{inode}, *wanted, fields);
  };
  table.getxattr = [](fuse_req_t req, fuse_ino_t inode, const char* name, size_t size) {
    serve(req, get_xattr, InodeId{inode}, name, size);
  };
  table.listxattr = [](fuse_req_t req, fuse_ino_t inode, size_t size) {
    serve(req, list_xattrs, InodeId{inode}, size);
  };
  table.setxattr = [](fuse_req_t req, fuse_ino_t inode, const char* name, const char* value,
                      size_t size, int flags) {
    serve(req, set_xattr,
          metadata::SetXattr{InodeId{inode}, name, copy_of(bytes_of({value, size})), flags});
  };
  table.removexattr = [](fuse_req_t req, fuse_ino_t inode, const char* name) {
    serve(req, set_xattr, metadata::SetXattr{InodeId{inode}, name});
  };
  table.statfs = [](fuse_req_t req, fuse_ino_t) { serve(req, report_space); };
}

}  // namespace cistern::fuse
