// The threads that take the kernel's requests.
//
// Each serves what it gets as a visitor of the loop, so a small request costs no hand-over between
// threads, and waits for no large one's bytes. Waking a thread costs more than most requests do. So
// while all requests are small, one thread takes them and looks for the next for a moment before it
// sleeps. The others stand by, off the kernel's queue, until one is about to block.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "bbd/worker/fuse/buffers.hpp"
#include "common/runtime/loop.hpp"

namespace cistern::fuse {

/// Its threads end only with the mount, so it must live as long as the process.
class Receivers {
 public:
  /// Is given a request, and the buffer that it lies in, on the loop.
  using Handler = std::function<void(ByteSpan request, std::shared_ptr<Buffer> buffer)>;

  Receivers(Loop& loop, Buffers& buffers, Handler handler)
      : loop_(loop), buffers_(buffers), handler_(std::move(handler)) {}

  void start(int connection);

 private:
  void receive(std::shared_ptr<Buffer> buffer);
  [[nodiscard]] bool has_request() const;
  /// False if no thread stands by.
  bool call_one();
  void stand_by();
  void watch() const;

  Loop& loop_;
  Buffers& buffers_;
  Handler handler_;
  int connection_ = -1;
  std::atomic<unsigned> listening_ = 0;
  /// Until when all threads listen, since copying a large request keeps one busy.
  std::atomic<Instant> busy_until_{};
  std::mutex mutex_;
  std::condition_variable called_;
  unsigned standing_by_ = 0;
  unsigned calls_ = 0;
};

}  // namespace cistern::fuse
