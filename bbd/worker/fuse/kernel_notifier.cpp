#include "bbd/worker/fuse/kernel_notifier.hpp"

namespace cistern::fuse {
namespace {

constexpr Duration kStuckTimeout = 5ms;

struct Notice {
  Signal returned;
  bool done = false;
};

Task<> deliver(Pool& pool, std::function<int()> call, std::shared_ptr<Notice> notice) {
  co_await pool.run(std::move(call));
  notice->done = true;
  notice->returned.notify_all();
}

}  // namespace

bool KernelNotifier::drop_attributes(InodeId inode) {
  return fuse_lowlevel_notify_inval_inode(session_, raw(inode), -1, 0) != -ENOENT;
}

Task<bool> KernelNotifier::drop_name(const client::Dentry& place, Instant deadline) {
  return notify(
      [this, place, deadline] {
        if (clock_.now() >= deadline) return 0;
        return fuse_lowlevel_notify_inval_entry(session_, raw(place.directory), place.name.c_str(),
                                                place.name.size());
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
  co_await yield(clock_);  // Away from any thread that the kernel's requests need.
  const auto notice = std::make_shared<Notice>(Notice{Signal(clock_)});
  detach(deliver(threads_, std::move(call), notice));
  for (bool stuck = false; !notice->done && !stuck && clock_.now() < deadline;) {
    stuck = is_stuck && is_stuck();
    co_await notice->returned.wait_until(is_stuck ? clock_.now() + kStuckTimeout : deadline);
  }
  co_return notice->done;
}

}  // namespace cistern::fuse
