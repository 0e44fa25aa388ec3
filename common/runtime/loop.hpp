// The real clock, poller and thread pools: one Boost.Asio event loop, asleep when idle.
#pragma once

#include <memory>

#include "common/async/clock.hpp"
#include "common/async/poller.hpp"
#include "common/async/pool.hpp"

namespace cistern {

class Loop : public Clock, public Poller {
 public:
  /// Asio stays behind this function: it costs seconds in every file that includes it.
  static std::unique_ptr<Loop> create();

  /// Threads for blocking calls. They live as long as the loop.
  virtual Pool& add_pool(unsigned threads) = 0;
  /// The same for calls to remote storage, which may hang. No visitor makes those: see
  /// run_inline().
  virtual Pool& add_remote_pool(unsigned threads) = 0;

  /// Ends any wait on `fd` as if its deadline had come.
  virtual void interrupt(int fd) = 0;

  /// Lets another thread take the loop's place for `action`, once the loop's own thread is between
  /// two of its steps. If `may_block` says so, the visitor also makes the blocking calls that
  /// `action` gives to a pool, while the loop goes on, and carries on with the task that waited for
  /// them. A request can so be served from start to end without waking any other thread.
  virtual void run_inline(const std::function<void()>& action,
                          const std::function<bool()>& may_block) = 0;

  /// Runs until stop().
  virtual void run() = 0;
  virtual void stop() = 0;
};

}  // namespace cistern
