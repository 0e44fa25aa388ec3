// The event loop: the real Clock, Poller and thread pools, built on Boost.Asio. It sleeps when it
// has nothing to do.
#pragma once

#include <memory>

#include "common/async/clock.hpp"
#include "common/async/poller.hpp"
#include "common/async/thread_pool.hpp"

namespace cistern {

/// bbd and each worker make one at startup. Tasks run on the thread that calls run(), or on a
/// thread that takes its place: see run_inline(). A mutex lets only one thread run tasks at a time.
class Loop : public Clock, public Poller {
 public:
  /// A factory keeps Asio out of this header, since Asio adds seconds to the compilation of every
  /// file that includes it.
  static std::unique_ptr<Loop> create();

  // Each of these three makes a pool of threads for blocking calls, which lives as long as the
  // loop.

  /// After a call, its task goes on on the loop's own thread.
  virtual ThreadPool& add_pool(unsigned threads) = 0;
  /// For calls that may hang, such as those to backing storage. They always run on the pool's own
  /// threads, and such a thread then resumes the task itself.
  virtual ThreadPool& add_stalling_pool(unsigned threads) = 0;
  /// For `count` *lanes*, each a core's worth of threads that copy and checksum data and talk to
  /// the devices. After a call, its thread resumes the task as in run_inline(), and so also makes
  /// the task's next call.
  virtual ThreadPool& add_lanes(unsigned count) = 0;

  /// Ends any wait on `fd` as if its deadline had come.
  virtual void interrupt(int fd) = 0;

  /// Runs `action` on the calling thread as if that were the loop's thread, once the loop's mutex
  /// is free. Call it only from other threads, such as FUSE's request threads.
  ///
  /// When `action` gives work to the lanes, `may_block` is asked. If it returns true, the calling
  /// thread releases the mutex, does the work itself, and then resumes the task that waited for it.
  /// So a request can be served from start to end without waking another thread.
  virtual void run_inline(const std::function<void()>& action,
                          const std::function<bool()>& may_block) = 0;

  /// Has `action` run as a task would: by the calling thread, which may be any. On the event loop,
  /// that is as with post().
  virtual void dispatch(std::function<void()> action) = 0;

  /// Has the calling thread run `action` as soon as it is without the loop's mutex. It is for
  /// system calls that wake another thread, which may take the caller's core and so stall every
  /// task.
  virtual void after_turn(std::function<void()> action) = 0;

  /// For how long tasks have run in all, on any thread. Only one core at a time can do that work.
  [[nodiscard]] virtual Duration busy_time() const = 0;

  /// Runs the loop on the calling thread until stop() is called.
  virtual void run() = 0;
  virtual void stop() = 0;
};

}  // namespace cistern
