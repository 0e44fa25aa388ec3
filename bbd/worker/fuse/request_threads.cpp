#include "bbd/worker/fuse/request_threads.hpp"

#include <linux/fuse.h>
#include <poll.h>
#include <unistd.h>

#include <cstring>
#include <thread>

#include "common/intercept/channel.h"

namespace cistern::fuse {
namespace {

constexpr Duration kSpinTime = 100us;
constexpr Duration kBusyTime = 20ms;
/// A request is read in this far before a page boundary, so that a write's data starts on a page.
constexpr size_t kWriteHeaderBytes = sizeof(fuse_in_header) + sizeof(fuse_write_in);

/// Returns how many bytes a request reads or writes, which is 0 for other requests. A channel's
/// ioctl counts as a large one.
size_t transfer_of(ByteView request) {
  struct {
    fuse_in_header header;
    union {
      fuse_read_in read;  // fuse_write_in begins with the same fields.
      fuse_ioctl_in ioctl;
    };
  } start{};
  std::memcpy(&start, request.data(), std::min(sizeof start, request.size()));
  if (start.header.opcode == FUSE_IOCTL && start.ioctl.cmd == CISTERN_CHANNEL_IOCTL)
    return kLargeBytes;
  const bool transfers = start.header.opcode == FUSE_READ || start.header.opcode == FUSE_WRITE;
  return transfers ? start.read.size : 0;
}

}  // namespace

void RequestThreads::start(int connection) {
  connection_ = connection;
  for (size_t count = 0; count < threads_; ++count)
    std::thread(&RequestThreads::receive, this).detach();
}

/// The kernel bounds the requests in flight: one for each waiting thread, and a few read-aheads.
void RequestThreads::receive() {
  for (;;) {
    std::shared_ptr<IoBuffer> buffer = take_io_buffer();
    const ByteSpan room = ByteSpan(buffer->bytes).subspan(kPageBytes - kWriteHeaderBytes);
    ++listening_;
    // NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): no lock is held.
    const ssize_t length = ::read(connection_, room.data(), room.size());
    --listening_;
    if (length < 0 && (errno == EINTR || errno == ENOENT)) continue;  // ENOENT: it was withdrawn.
    if (length <= 0) return;                                          // Unmounted.
    const ByteSpan request = room.first(static_cast<size_t>(length));
    const size_t transfer = transfer_of(request);
    if (transfer >= kLargeBytes) {
      busy_until_ = loop_.now() + kBusyTime;
      wake_one();
    }
    // A small transfer is over before another thread would be awake.
    const bool brief = transfer > 0 && transfer < kLargeBytes;
    // This thread may make the request's blocking calls itself if no other request would wait.
    const auto may_block = [&] {
      return (brief && !has_request()) || listening_ > 0 || wake_one();
    };
    loop_.run_inline([&] { handler_(request, std::move(buffer)); }, may_block);
    if (loop_.now() >= busy_until_.load() && listening_ > 0) {
      stand_by();
    } else if (transfer < kLargeBytes) {
      spin();
    }
  }
}

bool RequestThreads::has_request() const {
  pollfd queue{connection_, POLLIN, 0};
  return ::poll(&queue, 1, 0) != 0;
}

bool RequestThreads::wake_one() {
  const std::scoped_lock lock(mutex_);
  if (standing_by_ == 0) return false;
  --standing_by_;
  ++wakeups_;
  woken_.notify_one();
  return true;
}

void RequestThreads::stand_by() {
  std::unique_lock lock(mutex_);
  ++standing_by_;
  woken_.wait(lock, [this] { return wakeups_ > 0; });
  --wakeups_;
}

void RequestThreads::spin() const {
  const Instant deadline = loop_.now() + kSpinTime;
  while (!has_request() && loop_.now() < deadline) std::this_thread::yield();
}

}  // namespace cistern::fuse
