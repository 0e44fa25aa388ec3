// The requests that open, read and write files.
#include <fcntl.h>
#include <sys/statvfs.h>

#include "bbd/fuse/request.hpp"

namespace cistern::fuse {
namespace {

constexpr uint64_t kStatfsBlockBytes = 4096;

/// Only the file's shard knows where the file ends, so an append must reach us whole, past the page
/// cache, and the offset that comes with it means nothing.
void choose_caching(fuse_file_info& file) {
  if ((file.flags & O_APPEND) != 0) file.direct_io = 1;
}

Async<> open(Request request, InodeId inode, fuse_file_info file) {
  CO_TRY(stale_if_gone(co_await request->names.hold(inode, true)));
  choose_caching(file);
  if (fuse_reply_open(request.get(), &file) != 0) {
    std::ignore = co_await request->names.hold(inode, false);
  }
  co_return kDone;
}

Async<> create(Request request, meta::Create wanted, fuse_file_info file) {
  const auto created = co_await request->names.create(wanted);
  // Another node was quicker. The kernel looks again, and opens that file.
  if (created.code() == EEXIST && (file.flags & O_EXCL) == 0) co_return fail(ESTALE);
  if (!created) co_return created.error();
  choose_caching(file);
  const fuse_entry_param entry = request.entry_for(*created);
  if (fuse_reply_create(request.get(), &entry, &file) != 0) {
    std::ignore = co_await request->names.hold(created->inode, false);
  }
  co_return kDone;
}

Async<> release(Request request, InodeId inode) {
  CO_TRY(co_await request->names.hold(inode, false));
  co_return request.reply_done();
}

Async<> read(Request request, InodeId inode, size_t size, uint64_t offset) {
  Bytes bytes(size);
  CO_TRY_LET(length, co_await request->contents.read(inode, offset, bytes));
  co_return request.reply_bytes(ByteView(bytes).first(length));
}

Async<> write(Request request, InodeId inode, Bytes bytes, std::optional<uint64_t> offset) {
  CO_TRY_LET(length, co_await request->contents.write(inode, offset, bytes));
  fuse_reply_write(request.get(), length);
  co_return kDone;
}

Async<> sync(Request request, InodeId inode) {
  CO_TRY(co_await request->contents.sync(inode));
  co_return request.reply_done();
}

Async<> describe(Request request) {
  CO_TRY_LET(space, co_await request->contents.space());
  struct statvfs figures{};
  figures.f_bsize = figures.f_frsize = kStatfsBlockBytes;
  figures.f_blocks = space.capacity_bytes / kStatfsBlockBytes;
  figures.f_bfree = figures.f_bavail =
      (space.capacity_bytes - std::min(space.used_bytes, space.capacity_bytes)) / kStatfsBlockBytes;
  figures.f_namemax = meta::kMaxNameBytes;
  fuse_reply_statfs(request.get(), &figures);
  co_return kDone;
}

}  // namespace

void add_file_operations(fuse_lowlevel_ops& table) {
  table.open = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info* file) {
    serve(req, open, InodeId{inode}, *file);
  };
  table.create = [](fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode,
                    fuse_file_info* file) {
    serve(req, create, meta::Create{InodeId{parent}, name, mode, "", true}, *file);
  };
  table.release = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info*) {
    serve(req, release, InodeId{inode});
  };
  table.read = [](fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset, fuse_file_info*) {
    serve(req, read, InodeId{inode}, size, static_cast<uint64_t>(offset));
  };
  table.write = [](fuse_req_t req, fuse_ino_t inode, const char* data, size_t size, off_t offset,
                   fuse_file_info* file) {
    const bool append = (file->flags & O_APPEND) != 0 && file->writepage == 0;
    serve(req, write, InodeId{inode}, copy_of(bytes_of({data, size})),
          append ? std::nullopt : std::optional(static_cast<uint64_t>(offset)));
  };
  table.fsync = table.fsyncdir = [](fuse_req_t req, fuse_ino_t inode, int, fuse_file_info*) {
    serve(req, sync, InodeId{inode});
  };
  table.statfs = [](fuse_req_t req, fuse_ino_t) { serve(req, describe); };
}

}  // namespace cistern::fuse
