#include "bbd/worker/cache/lazy/write_back.hpp"

#include "common/base/text.hpp"

namespace cistern::lazy {
namespace {

constexpr Duration kPassInterval = 2s;
/// A file that has changed within this time is taken to be in the middle of being written.
constexpr Duration kSettling = 1s;
/// Looking through a large cache may take a tenth of the time.
constexpr int kRestPerWalk = 9;

}  // namespace

WriteBack::WriteBack(const stage::Context& staging, fabric::Rpc& rpc, Location directory)
    : staging_(staging),
      rpc_(rpc),
      directory_(std::move(directory)),
      lock_(staging.clock, 1),
      ending_(staging.clock) {
  rpc.service().add(this, &WriteBack::hurry);
}

void WriteBack::follow() {
  if (!std::exchange(following_, true)) detach(work());
}

Task<PassReport> WriteBack::run(PassOptions options) {
  const Location top = co_await staging_.trees.backing().files.real_path(directory_);
  options.job_is_over = ended_;
  PassReport report = co_await run_pass(staging_, rpc_, top, options);
  notices_.add({.warnings = report.notices});
  co_return report;
}

Task<> WriteBack::work() {
  std::pair<Epoch, std::vector<ChangeCount>> settled;
  for (Duration rest = kPassInterval;;) {
    const bool ended = co_await ending_.wait_for(rest, [this] { return ended_; });
    if (ended) co_return;
    rest = kPassInterval;
    const CountChanges question;
    const auto counts = co_await rpc_.call_all(question);
    if (!counts || settled == std::pair(rpc_.epoch(), *counts)) continue;
    const Epoch epoch = rpc_.epoch();
    const Semaphore::Permit lock = co_await lock_.acquire();
    if (ended_) co_return;
    const PassOptions options{.pause = kSettling, .youth = 0s};
    const PassReport report = co_await run(options);
    const std::string& failure = report.outcome.failure;
    if (!failure.empty()) failed_.warn("the cache will try again: " + failure);
    if (failure.empty() && !report.left_some) settled = {epoch, *counts};
    rest = std::max(rest, kRestPerWalk * report.walking);
  }
}

/// Those who ask while a pass runs share the next. Files that are being written go last of all.
Async<bool> WriteBack::hurry(const WriteBackNow& /*request*/) {
  const uint64_t asked = hurries_;
  const Semaphore::Permit lock = co_await lock_.acquire();
  if (hurries_ != asked) co_return hurry_helped_;
  ++hurries_;
  PassOptions options{.youth = kSettling};
  PassReport report = co_await run(options);
  options.youth = std::nullopt;
  if (!report.progressed) report = co_await run(options);
  hurry_helped_ = report.progressed;
  co_return hurry_helped_;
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
