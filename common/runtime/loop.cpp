#include "common/runtime/loop.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

#include <list>
#include <mutex>
#include <unordered_map>

namespace cistern {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

/// The blocking call that a thread in run_inline() is to make, and the task that waits for it.
struct InlineCall {
  const std::function<bool()>& allowed;
  const std::function<void()>* work = nullptr;
  std::coroutine_handle<> caller{};
};

/// The right to run tasks. The loop's thread and the threads in run_inline() hold it one at a time.
struct LoopLock {
  std::mutex mutex;
  /// Set while a thread in run_inline() holds the mutex.
  InlineCall* inline_call = nullptr;

  template <class Action>
  auto locked(Action action) {
    return [this, action = std::move(action)](auto... arguments) {
      const std::scoped_lock lock(mutex);
      action(arguments...);
    };
  }
};

class AsioPool final : public ThreadPool {
 public:
  AsioPool(asio::io_context& loop, LoopLock& lock, unsigned threads, bool remote)
      : loop_(loop), lock_(lock), remote_(remote), threads_(threads) {}

 private:
  bool submit(const std::function<void()>& work, std::coroutine_handle<> caller) override {
    if (!remote_ && lock_.inline_call != nullptr && lock_.inline_call->work == nullptr &&
        lock_.inline_call->allowed()) {
      lock_.inline_call->work = &work;
      lock_.inline_call->caller = caller;
      return true;
    }
    asio::post(threads_, [this, &work, caller] {
      work();
      asio::post(loop_, lock_.locked(caller));
    });
    return true;
  }

  asio::io_context& loop_;
  LoopLock& lock_;
  bool remote_;
  asio::thread_pool threads_;
};

struct Readiness : std::suspend_always {
  LoopLock& lock;
  Descriptor& descriptor;
  Ready what;
  bool ready = false;

  void await_suspend(std::coroutine_handle<> task) {
    descriptor.async_wait(what == Ready::kToRead ? Descriptor::wait_read : Descriptor::wait_write,
                          lock.locked([this, task](const boost::system::error_code& error) {
                            ready = error != asio::error::operation_aborted;
                            task.resume();
                          }));
  }
};

class AsioLoop final : public Loop {
 public:
  [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }

  [[nodiscard]] int64_t wall_ns() const override {
    return Duration(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  void post(std::function<void()> action) override {
    asio::post(context_, lock_.locked(std::move(action)));
  }

  TimerId after(Duration delay, std::function<void()> action) override {
    const TimerId id{++timers_issued_};
    asio::steady_timer& timer = timers_.try_emplace(id, context_, delay).first->second;
    timer.async_wait(
        lock_.locked([this, id, action = std::move(action)](const boost::system::error_code&) {
          if (timers_.erase(id) != 0) action();
        }));
    return id;
  }

  void cancel(TimerId timer) override { timers_.erase(timer); }

  /// The descriptor is registered with Asio for this wait alone. Registering reports its current
  /// state, so no edge is lost, and between waits its owner is free to close it.
  Task<bool> wait(int fd, Ready what, Instant deadline) override {
    Descriptor descriptor(context_, fd);
    watched_.emplace(fd, &descriptor);
    TimerId timer{};
    if (deadline != Instant::max()) timer = after(deadline - now(), [this, fd] { interrupt(fd); });
    // NOLINTNEXTLINE(misc-const-correctness): co_await changes it.
    Readiness readiness{{}, lock_, descriptor, what};
    co_await readiness;
    cancel(timer);
    watched_.erase(fd);
    descriptor.release();
    co_return readiness.ready;
  }

  void interrupt(int fd) override {
    if (const auto found = watched_.find(fd); found != watched_.end()) found->second->cancel();
  }

  ThreadPool& add_pool(unsigned threads) override {
    return pools_.emplace_back(context_, lock_, threads, false);
  }

  ThreadPool& add_backing_pool(unsigned threads) override {
    return pools_.emplace_back(context_, lock_, threads, true);
  }

  void run_inline(const std::function<void()>& action,
                  const std::function<bool()>& may_block) override {
    InlineCall inline_call{may_block};
    const auto resume_locked = [&](const auto& step) {
      const std::scoped_lock lock(lock_.mutex);
      lock_.inline_call = &inline_call;
      step();
      lock_.inline_call = nullptr;
    };
    resume_locked(action);
    while (inline_call.work != nullptr) {
      (*std::exchange(inline_call.work, nullptr))();
      resume_locked(std::exchange(inline_call.caller, {}));
    }
  }

  void run() override {
    const auto keep_running = asio::make_work_guard(context_);
    context_.restart();
    context_.run();
  }

  void stop() override { context_.stop(); }

 private:
  LoopLock lock_;
  asio::io_context context_{1};
  uint64_t timers_issued_ = 0;
  std::unordered_map<TimerId, asio::steady_timer> timers_;
  std::unordered_map<int, Descriptor*> watched_;
  std::list<AsioPool> pools_;
};

}  // namespace

std::unique_ptr<Loop> Loop::create() { return std::make_unique<AsioLoop>(); }

}  // namespace cistern
