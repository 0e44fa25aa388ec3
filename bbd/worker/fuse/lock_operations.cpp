// The requests of flock(2), and of fcntl(2) for locks.
#include <fcntl.h>
#include <sys/file.h>

#include "bbd/worker/fuse/request.hpp"

namespace cistern::fuse {
namespace {

using metadata::FileLock;

FileLock lock_of(const fuse_file_info& file, const struct flock& wanted) {
  FileLock lock{.owner = {.id = file.lock_owner},
                .begin = static_cast<uint64_t>(wanted.l_start),
                .pid = static_cast<uint32_t>(wanted.l_pid)};
  if (wanted.l_len != 0) lock.end = lock.begin + static_cast<uint64_t>(wanted.l_len);
  if (wanted.l_type == F_RDLCK) lock.type = FileLock::Type::kShared;
  if (wanted.l_type == F_WRLCK) lock.type = FileLock::Type::kExclusive;
  return lock;
}

Async<> test_lock(Request request, InodeId inode, FileLock lock) {
  lock.owner.node = request->client.rpc().self();
  CO_TRY_LET(found, co_await request->client.locks.test(inode, lock));
  struct flock answer{.l_type = F_UNLCK};
  if (const std::optional<FileLock> other = found) {
    answer.l_type = other->type == FileLock::Type::kShared ? F_RDLCK : F_WRLCK;
    answer.l_start = static_cast<off_t>(other->begin);
    answer.l_len = other->end == UINT64_MAX ? 0 : static_cast<off_t>(other->end - other->begin);
    answer.l_pid = other->owner.node == lock.owner.node ? static_cast<pid_t>(other->pid) : 0;
  }
  fuse_reply_lock(request.answer(), &answer);
  co_return kDone;
}

Async<> wait_for_lock(Request request, InodeId inode, client::Handle handle, const FileLock& lock) {
  const auto wait = std::make_shared<client::LockWait>(client::LockWait{Signal(request->clock)});
  request->lock_waits.insert(wait.get());
  fuse_req_interrupt_func(
      request.get(),
      [](fuse_req_t, void* waiting) { static_cast<client::LockWait*>(waiting)->interrupt(); },
      wait.get());
  const auto set = co_await request->client.locks.set(inode, handle, lock, wait);
  fuse_req_interrupt_func(request.get(), nullptr, nullptr);
  request->lock_waits.erase(wait.get());
  co_return set.code() == EINTR && request->closing ? fail(ENOTCONN) : set;
}

Async<> set_lock(Request request, InodeId inode, client::Handle handle, FileLock lock,
                 bool blocking) {
  lock.owner.node = request->client.rpc().self();
  if (lock.type != FileLock::Type::kNone)
    lock.mapped = co_await request->mappings.is_mapped(inode, fuse_req_ctx(request.get())->pid);
  auto setting = blocking ? wait_for_lock(request, inode, handle, lock)
                          : request->client.locks.set(inode, handle, lock);
  const Status set = co_await setting;
  if (set.code() == EBUSY) {
    co_await request->mappings.note_refused_lock(inode);
    co_return fail(ENOLCK);
  }
  CO_TRY(set);
  if (!lock.mapped || !request->mappings.has_lost_stores(inode)) co_return request.reply_done();
  lock.type = FileLock::Type::kNone;
  std::ignore = co_await request->client.locks.set(inode, handle, lock);  // Or else at the close.
  co_return fail(EIO, "a mapping has lost stores");
}

/// A blocking request waits for another process and not for storage, so its time is not metered.
void serve_lock(fuse_req_t request, InodeId inode, const fuse_file_info& file, const FileLock& lock,
                bool blocking) {
  serve_as(blocking ? std::nullopt : std::optional(report::Cause::kMetadata), request, set_lock,
           inode, client::Handle{file.fh}, lock, blocking);
}

}  // namespace

void add_lock_operations(fuse_lowlevel_ops& table) {
  table.getlk = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info* file, struct flock* wanted) {
    serve(req, test_lock, InodeId{inode}, lock_of(*file, *wanted));
  };
  table.setlk = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info* file, struct flock* wanted,
                   int sleep) {
    serve_lock(req, InodeId{inode}, *file, lock_of(*file, *wanted), sleep != 0);
  };
  table.flock = [](fuse_req_t req, fuse_ino_t inode, fuse_file_info* file, int operation) {
    FileLock lock{.owner = {.id = file->lock_owner, .is_flock = true}};
    if ((operation & LOCK_SH) != 0) lock.type = FileLock::Type::kShared;
    if ((operation & LOCK_EX) != 0) lock.type = FileLock::Type::kExclusive;
    serve_lock(req, InodeId{inode}, *file, lock, (operation & LOCK_NB) == 0);
  };
}

}  // namespace cistern::fuse
