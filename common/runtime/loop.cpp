#include "common/runtime/loop.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace cistern {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

/// How many posted actions a thread runs before it leaves the rest to the loop's own thread.
constexpr size_t kMaxActionsPerTurn = 64;
/// A lane's threads take turns on one core, since most are waiting for a device.
constexpr unsigned kThreadsOfLane = 4;

/// The blocking call that a thread in run_inline() is to make, and the task that waits for it.
struct InlineCall {
  const std::function<bool()>& allowed;
  const std::function<void()>* work = nullptr;
  std::coroutine_handle<> caller{};
};

/// Runs tasks on any thread, one thread at a time. A *turn* is one thread's time with the mutex.
class Scheduler {
 public:
  explicit Scheduler(asio::io_context& context) : context_(context) {}

  /// Runs `step`, and then the actions that have been posted, which saves waking a thread for them.
  template <class Step>
  void take_turn(const Step& step, InlineCall* inline_call = nullptr) {
    std::unique_lock lock(mutex_);
    const Instant began = std::chrono::steady_clock::now();
    current = this;
    inline_call_ = inline_call;
    step();
    inline_call_ = nullptr;
    run_posted();
    current = nullptr;
    const auto afterwards = std::exchange(afterwards_, {});
    busy_time_ += std::chrono::steady_clock::now() - began;
    lock.unlock();
    for (const std::function<void()>& action : afterwards) action();
  }

  void run_inline(const std::function<void()>& action, const std::function<bool()>& may_block) {
    InlineCall inline_call{may_block};
    take_turn(action, &inline_call);
    while (inline_call.work != nullptr) {
      (*std::exchange(inline_call.work, nullptr))();
      take_turn(std::exchange(inline_call.caller, {}), &inline_call);
    }
  }

  /// Gives `work` to the thread whose turn it is. False if that thread cannot do it.
  bool keep_inline(const std::function<void()>& work, std::coroutine_handle<> caller) {
    if (inline_call_ == nullptr || inline_call_->work != nullptr || !inline_call_->allowed())
      return false;
    inline_call_->work = &work;
    inline_call_->caller = caller;
    return true;
  }

  /// May be called from any thread.
  void post(std::function<void()> action) {
    if (current == this) {
      posted_.push_back(std::move(action));
    } else {
      asio::post(context_, [this, action = std::move(action)] { take_turn(action); });
    }
  }

  void dispatch(std::function<void()> action) {
    current == this ? posted_.push_back(std::move(action)) : take_turn(action);
  }

  void after_turn(std::function<void()> action) {
    current == this ? afterwards_.push_back(std::move(action)) : action();
  }

  [[nodiscard]] Duration busy_time() const { return busy_time_; }

 private:
  void run_posted() {
    for (size_t count = 0; count < kMaxActionsPerTurn && !posted_.empty(); ++count) {
      const std::function<void()> action = std::move(posted_.front());
      posted_.pop_front();
      action();
    }
    if (posted_.empty() || std::exchange(has_woken_loop_, true)) return;
    asio::post(context_, [this] { take_turn([this] { has_woken_loop_ = false; }); });
  }

  /// The scheduler in which this thread has its turn.
  static inline thread_local const Scheduler* current = nullptr;

  asio::io_context& context_;
  std::mutex mutex_;
  InlineCall* inline_call_ = nullptr;
  std::deque<std::function<void()>> posted_;
  std::vector<std::function<void()>> afterwards_;
  /// The loop's thread has been asked to run what is left in `posted_`.
  bool has_woken_loop_ = false;
  Duration busy_time_{};
};

enum class PoolKind : uint8_t { kPlain, kStalling, kLanes };

class AsioPool final : public ThreadPool {
 public:
  AsioPool(Scheduler& scheduler, unsigned threads, PoolKind kind, unsigned cores = 1)
      : scheduler_(scheduler), kind_(kind), cores_(cores), threads_(threads) {}

  [[nodiscard]] size_t cores() const override { return cores_; }

 private:
  bool submit(const std::function<void()>& work, std::coroutine_handle<> caller) override {
    if (kind_ == PoolKind::kLanes && scheduler_.keep_inline(work, caller)) return true;
    const auto run = [this, &work, caller] {
      work();
      if (kind_ == PoolKind::kPlain) {
        scheduler_.post(caller);
      } else {
        scheduler_.run_inline(caller, [this] { return kind_ == PoolKind::kLanes; });
      }
    };
    scheduler_.after_turn([this, run] { asio::post(threads_, run); });
    return true;
  }

  Scheduler& scheduler_;
  PoolKind kind_;
  unsigned cores_;
  asio::thread_pool threads_;
};

/// All timers, behind one of Asio's. Most are cancelled long before they are due, and cancelling
/// one of Asio's own would wake the loop's thread.
class Timers {
 public:
  Timers(asio::io_context& context, Scheduler& scheduler)
      : scheduler_(scheduler), alarm_(context) {}

  TimerId add(Instant due, std::function<void()> action) {
    const TimerId id{++issued_};
    actions_.emplace(std::pair(due, id), std::move(action));
    due_.emplace(id, due);
    ring_by(due);
    return id;
  }

  void cancel(TimerId id) {
    if (const auto due = due_.extract(id)) actions_.erase({due.mapped(), id});
  }

 private:
  void ring_by(Instant due) {
    if (due >= rings_at_) return;
    rings_at_ = due;
    alarm_.expires_at(due);
    alarm_.async_wait([this](const boost::system::error_code& error) {
      if (!error) scheduler_.take_turn([this] { run_first(); });
    });
  }

  /// Runs one timer in each turn, so that what it posts runs before the next timer.
  void run_first() {
    rings_at_ = Instant::max();
    if (!actions_.empty() && actions_.begin()->first.first <= std::chrono::steady_clock::now()) {
      const auto timer = actions_.extract(actions_.begin());
      due_.erase(timer.key().second);
      timer.mapped()();
    }
    if (!actions_.empty()) ring_by(actions_.begin()->first.first);
  }

  Scheduler& scheduler_;
  asio::steady_timer alarm_;
  Instant rings_at_ = Instant::max();
  uint64_t issued_ = 0;
  std::map<std::pair<Instant, TimerId>, std::function<void()>> actions_;
  std::unordered_map<TimerId, Instant> due_;
};

struct Readiness : std::suspend_always {
  Scheduler& scheduler;
  Descriptor& descriptor;
  Ready what;
  bool ready = false;

  void await_suspend(std::coroutine_handle<> task) {
    descriptor.async_wait(what == Ready::kToRead ? Descriptor::wait_read : Descriptor::wait_write,
                          [this, task](const boost::system::error_code& error) {
                            ready = error != asio::error::operation_aborted;
                            scheduler.take_turn(task);
                          });
  }
};

class AsioLoop final : public Loop {
 public:
  [[nodiscard]] Instant now() const override { return std::chrono::steady_clock::now(); }

  [[nodiscard]] int64_t wall_ns() const override {
    return Duration(std::chrono::system_clock::now().time_since_epoch()).count();
  }

  void post(std::function<void()> action) override { scheduler_.post(std::move(action)); }

  TimerId after(Duration delay, std::function<void()> action) override {
    const Instant start = now();
    return timers_.add(start + std::min(delay, Instant::max() - start), std::move(action));
  }

  void cancel(TimerId timer) override { timers_.cancel(timer); }

  /// The descriptor is registered with Asio for this wait alone. Registering reports its current
  /// state, so no edge is lost, and between waits its owner is free to close it.
  Task<bool> wait(int fd, Ready what, Instant deadline) override {
    Descriptor descriptor(context_, fd);
    watched_.emplace(fd, &descriptor);
    TimerId timer{};
    if (deadline != Instant::max()) timer = after(deadline - now(), [this, fd] { interrupt(fd); });
    // NOLINTNEXTLINE(misc-const-correctness): co_await changes it.
    Readiness readiness{{}, scheduler_, descriptor, what};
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
    return pools_.emplace_back(scheduler_, threads, PoolKind::kPlain);
  }

  ThreadPool& add_stalling_pool(unsigned threads) override {
    return pools_.emplace_back(scheduler_, threads, PoolKind::kStalling);
  }

  ThreadPool& add_lanes(unsigned count) override {
    return pools_.emplace_back(scheduler_, kThreadsOfLane * count, PoolKind::kLanes, count);
  }

  void run_inline(const std::function<void()>& action,
                  const std::function<bool()>& may_block) override {
    scheduler_.run_inline(action, may_block);
  }

  void dispatch(std::function<void()> action) override { scheduler_.dispatch(std::move(action)); }

  void after_turn(std::function<void()> action) override {
    scheduler_.after_turn(std::move(action));
  }

  [[nodiscard]] Duration busy_time() const override { return scheduler_.busy_time(); }

  void run() override {
    const auto keep_running = asio::make_work_guard(context_);
    context_.restart();
    context_.run();
  }

  void stop() override { context_.stop(); }

 private:
  asio::io_context context_{1};
  Scheduler scheduler_{context_};
  Timers timers_{context_, scheduler_};
  std::unordered_map<int, Descriptor*> watched_;
  std::list<AsioPool> pools_;
};

}  // namespace

std::unique_ptr<Loop> Loop::create() { return std::make_unique<AsioLoop>(); }

}  // namespace cistern
