#include "bbd/worker/fuse/kernel_notifier.hpp"

namespace cistern::fuse {
namespace {

constexpr Duration kStuckTimeout = 5ms;

struct Notification {
  Signal returned;
  bool done = false;
};

Task<> deliver(ThreadPool& pool, std::function<int()> call,
               std::shared_ptr<Notification> notification) {
  co_await pool.run(std::move(call));
  notification->done = true;
  notification->returned.notify_all();
}

}  // namespace

bool KernelNotifier::drop_attributes(InodeId inode) {
  return fuse_lowlevel_notify_inval_inode(session_, raw(inode), -1, 0) != -ENOENT;
}

Task<bool> KernelNotifier::drop_name(const client::Dentry& dentry, Instant deadline) {
  return notify(
      [this, dentry, deadline] {
        if (clock_.now() >= deadline) return 0;
        return fuse_lowlevel_notify_inval_entry(session_, raw(dentry.directory),
                                                dentry.name.c_str(), dentry.name.size());
      },
      deadline);
}

Task<bool> KernelNotifier::drop_pages(InodeId inode, Range range, Instant deadline,
                                      std::function<bool()> is_stuck) {
  return notify(
      [this, inode, range] {
        return fuse_lowlevel_notify_inval_inode(session_, raw(inode),
                                                static_cast<off_t>(range.begin),
                                                static_cast<off_t>(range.end - range.begin));
      },
      deadline, std::move(is_stuck));
}

Task<bool> KernelNotifier::grow(InodeId inode, uint64_t size, std::byte last, Instant deadline) {
  return notify(
      [this, inode, size, last, deadline]() mutable {
        if (clock_.now() >= deadline) return 0;
        fuse_bufvec bytes{.count = 1, .buf = {{.size = 1, .mem = &last}}};
        return fuse_lowlevel_notify_store(session_, raw(inode), static_cast<off_t>(size - 1),
                                          &bytes, FUSE_BUF_NO_SPLICE);
      },
      deadline);
}

Task<bool> KernelNotifier::notify(std::function<int()> call, Instant deadline,
                                  std::function<bool()> is_stuck) {
  const auto notification = std::make_shared<Notification>(Notification{Signal(clock_)});
  detach(deliver(threads_, std::move(call), notification));
  for (bool stuck = false; !notification->done && !stuck && clock_.now() < deadline;) {
    stuck = is_stuck && is_stuck();
    co_await notification->returned.wait_until(is_stuck ? clock_.now() + kStuckTimeout : deadline);
  }
  co_return notification->done;
}

}  // namespace cistern::fuse
