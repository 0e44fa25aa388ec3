#include "bbd/worker/cache/lazy/write_back.hpp"

#include "common/base/text.hpp"

namespace cistern::lazy {
namespace {

constexpr Duration kPassInterval = 2s;
/// A file that has changed within this time is taken to be in the middle of being written.
constexpr Duration kSettleTime = 1s;
/// The interval is at least this many times the last walk, so that walking a large cache takes at
/// most a tenth of the time.
constexpr int kIdlePerWalk = 9;

}  // namespace

WriteBack::WriteBack(const stage::Context& staging, fabric::Rpc& rpc, Location directory)
    : staging_(staging),
      rpc_(rpc),
      directory_(std::move(directory)),
      lock_(staging.clock, 1),
      ending_(staging.clock) {
  rpc.service().add(this, &WriteBack::write_back_now);
}

void WriteBack::start() {
  if (!std::exchange(started_, true)) detach(work());
}

Task<PassReport> WriteBack::run(PassOptions options) {
  const Location top = co_await staging_.trees.backing().files.real_path(directory_);
  options.job_is_over = ended_;
  PassReport report = co_await run_pass(staging_, rpc_, top, options);
  notices_.add({.warnings = report.notices});
  co_return report;
}

Task<> WriteBack::work() {
  std::pair<Epoch, std::vector<ChangeCount>> last_complete;
  for (Duration interval = kPassInterval;;) {
    const bool ended = co_await ending_.wait_for(interval, [this] { return ended_; });
    if (ended) co_return;
    interval = kPassInterval;
    const CountChanges request;
    const auto counts = co_await rpc_.call_all(request);
    if (!counts || last_complete == std::pair(rpc_.epoch(), *counts)) continue;
    const Epoch epoch = rpc_.epoch();
    const Semaphore::Permit lock = co_await lock_.acquire();
    if (ended_) co_return;
    const PassOptions options{.pause = kSettleTime, .min_age = 0s};
    const PassReport report = co_await run(options);
    const std::string& failure = report.outcome.failure;
    if (!failure.empty()) failed_.warn("the cache will try again: " + failure);
    if (failure.empty() && !report.files_remain) last_complete = {epoch, *counts};
    interval = std::max(interval, kIdlePerWalk * report.walk_time);
  }
}

/// Requests that arrive during a pass share the next one. Files that are being written are copied
/// only if nothing else makes progress.
Async<bool> WriteBack::write_back_now(const WriteBackNow& /*request*/) {
  const uint64_t runs_before = urgent_runs_;
  const Semaphore::Permit lock = co_await lock_.acquire();
  if (urgent_runs_ != runs_before) co_return urgent_run_progressed_;
  ++urgent_runs_;
  PassOptions options{.min_age = kSettleTime};
  PassReport report = co_await run(options);
  options.min_age = std::nullopt;
  if (!report.progressed) report = co_await run(options);
  urgent_run_progressed_ = report.progressed;
  co_return urgent_run_progressed_;
}

/// One pass can clear the way for the next, as when a file takes the place of a directory.
Task<Outcome> WriteBack::finish(const Location& redirect) {
  ended_ = true;
  ending_.notify_all();
  const Semaphore::Permit lock = co_await lock_.acquire();
  const metadata::FreeRetained replaced_files;
  std::ignore = co_await rpc_.call_all(replaced_files);
  PassOptions options{.redirect = redirect};
  for (bool again = redirect.empty(); again;) {
    const PassReport report = co_await run(options);
    again = report.progressed;
  }
  options.last = true;
  const PassReport report = co_await run(options);
  Outcome whole = std::exchange(notices_, {});
  whole.add(report.outcome);
  co_return whole;
}

}  // namespace cistern::lazy
