// The requests that read and change the namespace.
#include <unistd.h>

#include <cstdio>

#include "bbd/fs/buffer_tree.hpp"
#include "bbd/fuse/request.hpp"

namespace cistern::fuse {
namespace {

using fs::Place;

Async<> reply_with_entry(Request request, Async<meta::Attributes> operation) {
  CO_TRY_LET(attributes, co_await operation);
  co_return request.reply_entry(attributes);
}

Async<> lookup(Request request, Place place) {
  const bool checkpoints =
      place.directory == meta::kFilesRoot && place.name == fs::kCheckpointsName;
  auto finding = checkpoints ? request->names.get_attributes(meta::kCheckpointsRoot)
                             : request->names.lookup(place);
  co_return co_await reply_with_entry(request, std::move(finding));
}

Async<> get_attributes(Request request, InodeId inode) {
  CO_TRY_LET(attributes, stale_if_gone(co_await request->names.get_attributes(inode)));
  co_return request.reply_attributes(attributes);
}

Async<> set_attributes(Request request, InodeId inode, struct stat wanted, int fields) {
  const auto has = [fields](int field) { return (fields & field) != 0; };
  if ((has(FUSE_SET_ATTR_UID) && wanted.st_uid != request->owner.uid) ||
      (has(FUSE_SET_ATTR_GID) && wanted.st_gid != request->owner.gid)) {
    co_return fail(EPERM);
  }
  meta::SetAttributes change{.inode = inode};
  if (has(FUSE_SET_ATTR_MODE)) change.permissions = wanted.st_mode;
  if (has(FUSE_SET_ATTR_SIZE)) change.size = wanted.st_size;
  if (has(FUSE_SET_ATTR_ATIME)) change.atime_ns = to_nanoseconds(wanted.st_atim);
  if (has(FUSE_SET_ATTR_MTIME)) change.mtime_ns = to_nanoseconds(wanted.st_mtim);
  if (has(FUSE_SET_ATTR_ATIME_NOW)) change.atime_ns = request->clock.wall_ns();
  if (has(FUSE_SET_ATTR_MTIME_NOW)) change.mtime_ns = request->clock.wall_ns();
  CO_TRY_LET(attributes, stale_if_gone(co_await request->names.set_attributes(change)));
  co_return request.reply_attributes(attributes);
}

Async<> read_link(Request request, InodeId inode) {
  CO_TRY_LET(target, stale_if_gone(co_await request->names.read_link(inode)));
  fuse_reply_readlink(request.get(), target.c_str());
  co_return kDone;
}

Async<> make_node(Request request, meta::Create create) {
  if (S_ISCHR(create.mode) || S_ISBLK(create.mode)) co_return fail(EPERM);
  co_return co_await reply_with_entry(request, request->names.create(create));
}

Async<> make_directory(Request request, Place place, mode_t mode) {
  co_return co_await reply_with_entry(request, request->names.make_directory(place, mode));
}

Async<> link(Request request, InodeId inode, Place place) {
  co_return co_await reply_with_entry(request, request->names.link(inode, place));
}

Async<> remove(Request request, Place place, fs::Removing what) {
  CO_TRY(co_await request->names.remove(place, what));
  co_return request.reply_done();
}

Async<> rename(Request request, Place from, Place to, unsigned flags) {
  if (flags != 0 && flags != RENAME_NOREPLACE) co_return fail(EINVAL);
  if (to.directory == meta::kFilesRoot && to.name == fs::kCheckpointsName) co_return fail(EPERM);
  const auto taken = flags == RENAME_NOREPLACE ? fs::IfTaken::kFail : fs::IfTaken::kReplace;
  CO_TRY(co_await request->names.rename(from, to, taken));
  co_return request.reply_done();
}

Async<> open_directory(Request request, fuse_file_info file) {
  file.fh = ++request->listings_opened;
  fuse_reply_open(request.get(), &file);
  co_return kDone;
}

Async<> read_directory(Request request, InodeId inode, uint64_t handle, size_t size, off_t offset) {
  if (offset == 0 || !request->listings.contains(handle)) {
    CO_TRY_LET(directory, co_await request->names.get_attributes(inode));
    CO_TRY_LET(entries, co_await request->names.list(inode));
    entries.insert(entries.begin(), {{".", {inode, S_IFDIR}}, {"..", {directory.parent, S_IFDIR}}});
    request->listings[handle] = std::move(entries);
  }
  const std::vector<meta::NamedEntry>& listing = request->listings[handle];
  std::string page(size, '\0');
  size_t used = 0;
  for (auto index = static_cast<size_t>(offset); index < listing.size(); ++index) {
    struct stat brief{};
    brief.st_ino = raw(listing[index].entry.inode);
    brief.st_mode = listing[index].entry.type;
    const size_t needed =
        fuse_add_direntry(request.get(), &page[used], size - used, listing[index].name.c_str(),
                          &brief, static_cast<off_t>(index + 1));
    if (needed > size - used) break;
    used += needed;
  }
  co_return request.reply_bytes(bytes_of(page).first(used));
}

Async<> close_directory(Request request, uint64_t handle) {
  request->listings.erase(handle);
  co_return request.reply_done();
}

}  // namespace

void add_name_operations(fuse_lowlevel_ops& table) {
  table.lookup = [](fuse_req_t req, fuse_ino_t parent, const char* name) {
    serve(req, lookup, Place{InodeId{parent}, name});
  };
  table.getattr = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info*) {
    serve(req, get_attributes, InodeId{inode});
  };
  table.setattr = [](fuse_req_t req, fuse_ino_t inode, struct stat* wanted, int fields,
                     fuse_file_info*) {
    serve(req, set_attributes, InodeId{inode}, *wanted, fields);
  };
  table.readlink = [](fuse_req_t req, fuse_ino_t inode) { serve(req, read_link, InodeId{inode}); };
  table.mknod = [](fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode, dev_t) {
    serve(req, make_node, meta::Create{InodeId{parent}, name, mode});
  };
  table.symlink = [](fuse_req_t req, const char* target, fuse_ino_t parent, const char* name) {
    serve(req, make_node, meta::Create{InodeId{parent}, name, S_IFLNK | 0777, target});
  };
  table.mkdir = [](fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode) {
    serve(req, make_directory, Place{InodeId{parent}, name}, mode);
  };
  table.link = [](fuse_req_t req, fuse_ino_t inode, fuse_ino_t parent, const char* name) {
    serve(req, link, InodeId{inode}, Place{InodeId{parent}, name});
  };
  table.unlink = [](fuse_req_t req, fuse_ino_t parent, const char* name) {
    serve(req, remove, Place{InodeId{parent}, name}, fs::Removing::kFile);
  };
  table.rmdir = [](fuse_req_t req, fuse_ino_t parent, const char* name) {
    serve(req, remove, Place{InodeId{parent}, name}, fs::Removing::kDirectory);
  };
  table.rename = [](fuse_req_t req, fuse_ino_t parent, const char* name, fuse_ino_t new_parent,
                    const char* new_name, unsigned flags) {
    serve(req, rename, Place{InodeId{parent}, name}, Place{InodeId{new_parent}, new_name}, flags);
  };
  table.opendir = [](fuse_req_t req, fuse_ino_t, fuse_file_info* file) {
    serve(req, open_directory, *file);
  };
  table.readdir = [](fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset,
                     fuse_file_info* file) {
    serve(req, read_directory, InodeId{inode}, file->fh, size, offset);
  };
  table.releasedir = [](fuse_req_t req, fuse_ino_t, fuse_file_info* file) {
    serve(req, close_directory, file->fh);
  };
}

}  // namespace cistern::fuse
