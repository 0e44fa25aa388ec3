#include "bbd/worker/store/write_queue.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

namespace cistern::store {

struct WriteQueue::Write {
  iocb control;
  Completion completion;
};

WriteQueue::~WriteQueue() {
  if (!reaper_.joinable()) return;
  ::syscall(SYS_io_destroy, context_);
  reaper_.join();
}

void WriteQueue::start(int fd, uint64_t offset, ByteView bytes, Completion completion) {
  std::unique_lock lock(mutex_);
  if (!reaper_.joinable()) {
    ::syscall(SYS_io_setup, depth_, &context_);  // If this fails, every write is refused.
    reaper_ = std::thread(&WriteQueue::reap, this);
  }
  has_room_.wait(lock, [this] { return in_flight_ < depth_; });
  ++in_flight_;
  auto* write = new Write{{}, std::move(completion)};
  iocb* control = &write->control;
  control->aio_data = reinterpret_cast<uintptr_t>(write);
  control->aio_lio_opcode = IOCB_CMD_PWRITE;
  control->aio_fildes = static_cast<uint32_t>(fd);
  control->aio_buf = reinterpret_cast<uintptr_t>(bytes.data());
  control->aio_nbytes = bytes.size();
  control->aio_offset = static_cast<int64_t>(offset);
  lock.unlock();
  if (::syscall(SYS_io_submit, context_, 1, &control) != 1) complete(write, -errno);
}

void WriteQueue::reap() {
  std::array<io_event, 16> events{};
  for (;;) {
    const long count =
        ::syscall(SYS_io_getevents, context_, 1, events.size(), events.data(), nullptr);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return;  // The context is gone.
    for (const io_event& event : std::span(events).first(static_cast<size_t>(count)))
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel hands the pointer back as a number.
      complete(reinterpret_cast<Write*>(event.data), event.res);
  }
}

void WriteQueue::complete(Write* started, int64_t result) {
  std::unique_lock lock(mutex_);
  const std::unique_ptr<Write> write(started);
  --in_flight_;
  lock.unlock();
  has_room_.notify_one();
  write->completion(std::cmp_equal(result, write->control.aio_nbytes));
}

}  // namespace cistern::store
