// The threads that read a mount's requests from /dev/fuse: two for each lane, and two more.
//
// Waking a thread costs more than most requests do. So each thread serves the request that it has
// read, by taking the event loop's place (see Loop::run_inline). A small request then needs no
// hand-over between threads, and does not wait while a large one's bytes are copied.
//
// While all requests are small, one thread takes them all, and polls for the next for 100 µs before
// it sleeps. The others *stand by*: they do not read from the kernel until a large request comes,
// or the active thread is about to block.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "common/runtime/loop.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::fuse {

/// A read or write of at least this size is large. Its bytes are copied to or from the kernel while
/// other threads serve other requests.
inline constexpr size_t kLargeBytes = 32 * kKiB;

inline constexpr size_t kPageBytes = 4 * kKiB;

/// Each session has one. Its threads end only with the mount, so it must live as long
/// as the process.
class RequestThreads {
 public:
  /// Is given each request, and the buffer that holds it. It runs as if on the event loop.
  using Handler = std::function<void(ByteSpan request, std::shared_ptr<IoBuffer> buffer)>;

  RequestThreads(Loop& loop, size_t lanes, Handler handler)
      : loop_(loop), threads_(2 + (2 * lanes)), handler_(std::move(handler)) {}

  /// Starts the threads. `connection` is the mount's /dev/fuse.
  void start(int connection);

 private:
  /// The body of each thread. Returns once the file system is unmounted.
  void receive();
  [[nodiscard]] bool has_request() const;
  /// Wakes a thread that stands by. False if none does.
  bool wake_one();
  void stand_by();
  /// Polls until there is a request, for at most 100 µs.
  void spin() const;

  Loop& loop_;
  size_t threads_;
  Handler handler_;
  int connection_ = -1;
  /// How many threads are in read(2).
  std::atomic<unsigned> listening_ = 0;
  /// No thread stands by until this time, 20 ms after the last large request, since copying such a
  /// request keeps a thread busy.
  std::atomic<Instant> busy_until_{};
  /// Guards `standing_by_` and `wakeups_`.
  std::mutex mutex_;
  std::condition_variable woken_;
  unsigned standing_by_ = 0;
  unsigned wakeups_ = 0;
};

}  // namespace cistern::fuse
