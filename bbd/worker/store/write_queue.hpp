// One device's direct writes in flight, through Linux AIO.
//
// A write that has been started survives the death of this process, as one to the page cache does,
// because the kernel finishes it before the process can be reaped. io_uring does not promise that,
// and many sites turn it off.
#pragma once

#include <linux/aio_abi.h>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "common/base/bytes.hpp"

namespace cistern::store {

/// Each real Disk owns one. Calls may be made from several threads at once.
class WriteQueue {
 public:
  /// Is told whether all of the bytes were written.
  using Completion = std::function<void(bool written)>;

  /// At most `depth` writes are in flight.
  explicit WriteQueue(size_t depth) : depth_(depth) {}
  WriteQueue(const WriteQueue&) = delete;
  WriteQueue& operator=(const WriteQueue&) = delete;
  /// Every write must have completed.
  ~WriteQueue();

  /// Starts a write to a descriptor that has O_DIRECT, and blocks only while the queue is full.
  /// `completion` runs on the queue's thread or, if the kernel refuses the write, inside this call.
  /// The descriptor and the bytes must last until then.
  void start(int fd, uint64_t offset, ByteView bytes, Completion completion);

 private:
  struct Write;

  /// The body of the queue's thread, which is started with the first write.
  void reap();
  void complete(Write* started, int64_t result);

  size_t depth_;
  std::mutex mutex_;
  std::condition_variable has_room_;
  size_t in_flight_ = 0;
  aio_context_t context_ = 0;
  std::thread reaper_;
};

}  // namespace cistern::store
