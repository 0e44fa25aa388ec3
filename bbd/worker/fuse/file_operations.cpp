// The requests that open, read and write files.
#include <fcntl.h>
#include <unistd.h>

#include "bbd/worker/fuse/request.hpp"
#include "bbd/worker/fuse/request_threads.hpp"

namespace cistern::fuse {
namespace {

/// Gives an open file its handle. Call it before the file's attributes are read.
Task<> issue_handle(Request request, InodeId inode, fuse_file_info& file) {
  file.fh = ++request->handles_issued;
  return request->interception.open({inode, file.fh}, file.flags, fuse_req_ctx(request.get())->pid);
}

Task<> set_up(Request request, const metadata::Attributes& attributes, fuse_file_info& file) {
  // Only the file's shard or its write lease knows where it ends, so an append must bypass the page
  // cache and reach the worker whole. A write-only descriptor cannot be mapped, and has no use for
  // that cache at all.
  const bool readable = (file.flags & O_ACCMODE) != O_WRONLY;
  if ((file.flags & O_APPEND) != 0 || !readable) file.direct_io = 1;
  request->mappings.open(attributes.inode, file.fh, file.flags);
  const bool up_to_date =
      request->timeouts.is_granted(attributes.inode) && request->names.is_leased(attributes);
  const bool keep = co_await request->pages.open(attributes, readable, up_to_date);
  file.keep_cache = keep ? 1 : 0;
}

bool is_for_change_notifier(Request request, const fuse_file_info& file) {
  return request->change_notifier != nullptr && (file.flags & O_ACCMODE) != O_RDONLY;
}

Async<> close(Request request, InodeId inode, uint64_t handle) {
  const OpenFile file{inode, handle};
  co_await request->interception.close(file);
  co_await request->direct_reads.close(handle);
  if (writeback::ChangeNotifier* change_notifier = request.change_notifier_of(handle))
    co_await change_notifier->release(handle);
  request->pages.close(inode);
  request->mappings.close(inode, handle);
  const Status unlocked =
      co_await request->client.locks.close_handle(inode, client::Handle{handle});
  CO_TRY(co_await request->client.files.close(inode));
  co_return unlocked;
}

/// Has the change notifier follow a handle that can write. Closes the file if that fails.
Async<> open_in_change_notifier(Request request, InodeId inode, const fuse_file_info& file,
                                bool made) {
  if (!is_for_change_notifier(request, file)) co_return kDone;
  const Status opened = co_await request->change_notifier->open(file.fh, inode, made);
  if (!opened) std::ignore = co_await close(request, inode, file.fh);
  co_return stale_if_gone(opened);
}

Async<> open(Request request, InodeId inode, fuse_file_info file) {
  CO_TRY(stale_if_gone(co_await request->client.files.open(inode)));
  co_await issue_handle(request, inode, file);
  const auto attributes = stale_if_gone(co_await request->names.get_attributes(inode));
  if (!attributes) {
    const OpenFile unused{inode, file.fh};
    co_await request->interception.close(unused);
    std::ignore = co_await request->client.files.close(inode);
    co_return attributes.error();
  }
  co_await set_up(request, *attributes, file);
  CO_TRY(co_await open_in_change_notifier(request, inode, file, false));
  if (fuse_reply_open(request.answer(), &file) != 0)
    std::ignore = co_await close(request, inode, file.fh);
  co_return kDone;
}

Async<> create(Request request, metadata::Create wanted, fuse_file_info file) {
  wanted.owner = request.caller();
  wanted.umask = request.umask();
  wanted.open = true;
  wanted.unfinished = is_for_change_notifier(request, file);
  const auto created = co_await request->names.create(wanted);
  // Another node was quicker. The kernel looks again, and opens that file.
  if (created.code() == EEXIST && (file.flags & O_EXCL) == 0) co_return fail(ESTALE);
  if (!created) co_return created.error();
  co_await issue_handle(request, created->inode, file);
  co_await set_up(request, *created, file);
  CO_TRY(co_await open_in_change_notifier(request, created->inode, file, true));
  request.note_entry({wanted.directory, wanted.name}, *created);
  const fuse_entry_param entry = request.entry_for(*created);
  if (fuse_reply_create(request.answer(), &entry, &file) != 0)
    std::ignore = co_await close(request, created->inode, file.fh);
  co_return kDone;
}

/// Runs for each close(2). The writes are sent before the locks are released, so that whoever gets
/// a lock next need not recall them.
Async<> flush(Request request, InodeId inode, client::Handle handle, uint64_t process) {
  co_await request->channels.revoke(inode, raw(handle));
  Status written = co_await request->client.files.flush_and_check(inode);
  if (written) written = request->interception.take_error({inode, raw(handle)});
  if (writeback::ChangeNotifier* change_notifier = request.change_notifier_of(raw(handle))) {
    const writeback::Closer closer =
        request->closer_identifier.identify(fuse_req_ctx(request.get())->pid);
    co_await change_notifier->flush(raw(handle), written ? closer : writeback::Closer::kKilled);
  }
  CO_TRY(co_await request->client.locks.close_descriptor(inode, handle, process));
  CO_TRY(written);
  co_return request.reply_done();
}

Async<> release(Request request, InodeId inode, uint64_t handle) {
  CO_TRY(co_await close(request, inode, handle));
  co_return request.reply_done();
}

Task<> reply_from_ring(Request request, std::array<ByteView, 2> parts, report::Source source) {
  request.note_read(parts[0].size() + parts[1].size(), source);
  const auto reply = [&] {
    const std::array<iovec, 2> vector{{{const_cast<std::byte*>(parts[0].data()), parts[0].size()},
                                       {const_cast<std::byte*>(parts[1].data()), parts[1].size()}}};
    return fuse_reply_iov(request.answer(), vector.data(), vector.size());
  };
  co_await request->lanes.run(reply);
}

/// `direct_handle` is set if the descriptor has O_DIRECT.
Async<> read(Request request, InodeId inode, std::optional<uint64_t> direct_handle, size_t size,
             uint64_t offset) {
  if (size > fabric::kMaxDataBytes) co_return fail(EINVAL);
  request->mappings.note_read(inode);
  co_await request->interception.before_read(inode);
  if (direct_handle && size >= kLargeBytes) {
    const DirectReads::Reply reply = std::bind_front(reply_from_ring, request);
    const Range wanted{offset, offset + size};
    const bool served = co_await request->direct_reads.serve(inode, *direct_handle, wanted, reply);
    if (served) co_return kDone;
  }
  const IoBytes bytes(size);
  auto source = report::Source::kLocal;
  CO_TRY_LET(length, stale_if_gone(co_await request->contents.read(
                         inode, offset, bytes, metadata::SnapshotId{}, &source)));
  request.note_read(length, source);
  const ByteView reply = bytes.first(length);
  if (length < kLargeBytes) co_return request.reply_bytes(reply);
  co_return co_await request->lanes.run([&] { return request.reply_bytes(reply); });
}

Async<> write(Request request, InodeId inode, uint64_t handle, ByteView bytes,
              std::optional<uint64_t> offset) {
  const SharedBytes shared(bytes, request->current_buffer);
  const Range range = offset ? Range{*offset, *offset + bytes.size()} : Range{};
  const Pages::Writing writing(request->pages, {inode, range});
  co_await request->channels.revoke(inode);
  CO_TRY(request->interception.take_error({inode, handle}));
  const auto written = co_await request->contents.write(inode, offset, shared);
  if (request->change_notifier != nullptr)
    request->change_notifier->note_write(handle, written, bytes.size());
  CO_TRY_LET(length, stale_if_gone(written));
  if (offset) request->pages.note_growth(inode, *offset + length);
  co_await request->pages.wait_before_write_reply(inode);
  request.note_write(length);
  request->clock.after_turn(std::bind_front(fuse_reply_write, request.answer(), length));
  co_return kDone;
}

/// Writes the dirty pages of a shared mapping. The kernel takes a short write for a whole one, and
/// reports an error only to a later msync or close, whose result many programs ignore.
Async<> write_pages(Request request, InodeId inode, uint64_t handle, ByteView bytes,
                    uint64_t offset) {
  const SharedBytes shared(bytes, request->current_buffer);
  const Pages::Writing writing(request->pages, {inode, {offset, offset + bytes.size()}, true});
  co_await request->channels.revoke(inode);
  Result<size_t> written = 0;
  for (size_t done = 0; written && done < bytes.size(); done += written ? *written : 0) {
    const SharedBytes rest = shared.slice(done);
    written = co_await request->contents.write(inode, offset + done, rest, true);
  }
  if (written) written = bytes.size();
  if (request->change_notifier != nullptr)
    request->change_notifier->note_write(handle, written, bytes.size());
  if (!written) {
    co_await request->mappings.note_lost_stores(inode, written.error());
    co_return Error{written.code() == ENOSPC ? ENOSPC : EIO, written.error().message};
  }
  request->pages.note_growth(inode, offset + bytes.size());
  request.note_write(bytes.size());
  fuse_reply_write(request.answer(), bytes.size());
  co_return kDone;
}

Async<> allocate(Request request, InodeId inode, int mode, uint64_t offset, uint64_t length) {
  const int kind = mode & ~FALLOC_FL_KEEP_SIZE;
  if (kind != 0 && kind != FALLOC_FL_PUNCH_HOLE && kind != FALLOC_FL_ZERO_RANGE)
    co_return fail(EOPNOTSUPP);
  const client::Allocation what{
      .punch = kind != 0, .reserve = kind != FALLOC_FL_PUNCH_HOLE, .grow = kind == mode};
  co_await request->channels.revoke(inode);
  CO_TRY(stale_if_gone(co_await request->contents.allocate(inode, offset, length, what)));
  if (what.grow) request->pages.note_growth(inode, offset + length);
  co_return request.reply_done();
}

Async<> seek(Request request, InodeId inode, uint64_t offset, bool to_data) {
  co_await request->channels.drain(inode);
  CO_TRY_LET(found, stale_if_gone(co_await request->contents.seek(inode, offset, to_data)));
  fuse_reply_lseek(request.answer(), static_cast<off_t>(found));
  co_return kDone;
}

Async<> sync(Request request, OpenFile file) {
  co_await request->channels.drain_all();
  CO_TRY(co_await request->contents.sync(file.inode));
  CO_TRY(request->interception.take_error(file));
  co_return request.reply_done();
}

Async<> control(Request request, OpenFile file, unsigned command, Bytes argument) {
  request->interception.note_asker(file, fuse_req_ctx(request.get())->pid);
  co_await request->channels.serve(request.get(), file, command, argument);
  co_return kDone;
}

}  // namespace

void add_file_operations(fuse_lowlevel_ops& table) {
  table.open = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info* file) {
    serve(req, open, InodeId{inode}, *file);
  };
  table.create = [](fuse_req_t req, fuse_ino_t parent, const char* name, mode_t mode,
                    fuse_file_info* file) {
    serve(req, create, metadata::Create{InodeId{parent}, name, mode}, *file);
  };
  table.flush = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info* file) {
    serve(req, flush, InodeId{inode}, client::Handle{file->fh}, file->lock_owner);
  };
  table.release = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info* file) {
    serve_as(std::nullopt, req, release, InodeId{inode}, file->fh);
  };
  table.read = [](fuse_req_t req, fuse_ino_t inode, size_t size, off_t offset,
                  fuse_file_info* file) {
    const bool is_direct = (file->flags & O_DIRECT) != 0;
    serve(req, read, InodeId{inode}, is_direct ? std::optional(file->fh) : std::nullopt, size,
          static_cast<uint64_t>(offset));
  };
  table.write = [](fuse_req_t req, fuse_ino_t inode, const char* data, size_t size, off_t offset,
                   fuse_file_info* file) {
    const auto at = static_cast<uint64_t>(offset);
    if (file->writepage != 0) {
      serve(req, write_pages, InodeId{inode}, file->fh, bytes_of({data, size}), at);
    } else {
      serve(req, write, InodeId{inode}, file->fh, bytes_of({data, size}),
            (file->flags & O_APPEND) != 0 ? std::nullopt : std::optional(at));
    }
  };
  table.fallocate = [](fuse_req_t req, fuse_ino_t inode, int mode, off_t offset, off_t length,
                       fuse_file_info*) {
    serve(req, allocate, InodeId{inode}, mode, static_cast<uint64_t>(offset),
          static_cast<uint64_t>(length));
  };
  table.lseek = [](fuse_req_t req, fuse_ino_t inode, off_t offset, int whence, fuse_file_info*) {
    serve(req, seek, InodeId{inode}, static_cast<uint64_t>(offset), whence == SEEK_DATA);
  };
  table.fsync = table.fsyncdir = [](fuse_req_t req, fuse_ino_t inode, int, fuse_file_info* file) {
    serve_as(report::Cause::kSyncs, req, sync, OpenFile{InodeId{inode}, file->fh});
  };
  table.ioctl = [](fuse_req_t req, fuse_ino_t inode, unsigned command, void*, fuse_file_info* file,
                   unsigned, const void* argument, size_t size, size_t) {
    serve_as(std::nullopt, req, control, OpenFile{InodeId{inode}, file->fh}, command,
             copy_of({static_cast<const std::byte*>(argument), size}));
  };
}

}  // namespace cistern::fuse
