// The event loop: the real Clock, Poller and thread pools, built on Boost.Asio. It sleeps when it
// has nothing to do.
#pragma once

#include <memory>

#include "common/async/clock.hpp"
#include "common/async/poller.hpp"
#include "common/async/thread_pool.hpp"

namespace cistern {

/// bbd and each worker make one at startup. Tasks run on the thread that calls run(), or on a
/// thread that is inside run_inline(). A mutex lets only one of those threads run tasks at a time.
class Loop : public Clock, public Poller {
 public:
  /// A factory keeps Asio out of this header, since Asio adds seconds to the compilation of every
  /// file that includes it.
  static std::unique_ptr<Loop> create();

  /// Makes a pool of threads for blocking calls. The pool lives as long as the loop.
  virtual ThreadPool& add_pool(unsigned threads) = 0;
  /// Makes a pool for calls to backing storage. Such calls may hang, so they always run on the
  /// pool's own threads, and never on a thread that is inside run_inline().
  virtual ThreadPool& add_backing_pool(unsigned threads) = 0;

  /// Ends any wait on `fd` as if its deadline had come.
  virtual void interrupt(int fd) = 0;

  /// Runs `action` on the calling thread as if that were the loop's thread, once the loop's mutex
  /// is free. Call it only from other threads, such as FUSE's request threads.
  ///
  /// When `action` gives work to a pool, `may_block` is asked. If it returns true, the calling
  /// thread releases the mutex, does the work itself, and then resumes the task that waited for it.
  /// So a request can be served from start to end without waking another thread.
  virtual void run_inline(const std::function<void()>& action,
                          const std::function<bool()>& may_block) = 0;

  /// Runs the loop on the calling thread until stop() is called.
  virtual void run() = 0;
  virtual void stop() = 0;
};

}  // namespace cistern
