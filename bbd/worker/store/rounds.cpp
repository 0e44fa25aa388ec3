#include "bbd/worker/store/rounds.hpp"

namespace cistern::store {
namespace {

constexpr Duration kGatherDelay = 200ms;
constexpr Duration kRetryDelay = 1s;
constexpr Duration kCatchUpTimeout = 60s;

}  // namespace

void Rounds::note_change() {
  ++noted_;
  if (!running_ && timer_ == TimerId{}) start_in(kGatherDelay);
}

void Rounds::hurry() {
  hurried_ = noted_;
  if (!running_ && covered_ < noted_) start_in(0s);
}

Async<> Rounds::catch_up() {
  const uint64_t wanted = noted_;
  const uint64_t earlier_rounds = rounds_begun_;
  hurry();
  co_await ended_.wait_for(kCatchUpTimeout, [&] {
    return covered_ >= wanted || (rounds_ended_ > earlier_rounds && !last_ && last_.code() != EIO);
  });
  if (covered_ >= wanted) co_return kDone;
  co_return last_ ? fail(EIO, "replicating to another node takes too long") : last_;
}

void Rounds::start_in(Duration delay) {
  clock_.cancel(timer_);
  timer_ = clock_.after(delay, [this] { detach(run()); });
}

Task<> Rounds::run() {
  timer_ = {};
  running_ = true;
  ++rounds_begun_;
  hurried_ = 0;
  const uint64_t covering = noted_;
  last_ = co_await round_();
  if (last_) covered_ = covering;
  running_ = false;
  ++rounds_ended_;
  ended_.notify_all();
  if (covered_ == noted_) co_return;
  const Duration pause = last_ ? kGatherDelay : kRetryDelay;
  start_in(hurried_ > covered_ ? 0s : pause);
}

}  // namespace cistern::store
