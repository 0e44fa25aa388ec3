#include "bbd/worker/checkpoint/set_committer.hpp"

#include <algorithm>

#include "common/control/client.hpp"
#include "common/runtime/log.hpp"
#include "stage/checkpoint/drain.hpp"
#include "stage/checkpoint/pending_version.hpp"
#include "stage/checkpoint/retention.hpp"
#include "stage/checkpoint/versions.hpp"

namespace cistern::checkpoint {
namespace {

using State = stage::DestinationLock::State;

constexpr size_t kMaxWarningsPerSet = 5;
constexpr std::string_view kDiscardedPrefix = "discarded-";

}  // namespace

SetCommitter::SetCommitter(const stage::Context& staging, CheckpointSet checkpoint_set,
                           const std::string& job, report::SaveLog& log)
    : staging_(staging),
      buffer_(staging.trees.buffer()),
      log_(log),
      checkpoint_set_(std::move(checkpoint_set)),
      lock_(staging.trees.backing(), checkpoint_set_.directory(), job),
      lock_mutex_(staging.clock, 1),
      drain_ended_(staging.clock),
      drainer_(staging.clock),
      announcer_(staging.clock) {}

Async<std::string> SetCommitter::lock_destination() {
  const Semaphore::Permit permit = co_await lock_mutex_.acquire();
  co_return co_await lock_.take(checkpoint_set_.umask);
}

Task<bool> SetCommitter::has_lock() {
  const Semaphore::Permit permit = co_await lock_mutex_.acquire();
  co_return co_await lock_.is_held();
}

Async<> SetCommitter::reset(const CheckpointSet& checkpoint_set) {
  checkpoint_set_ = checkpoint_set;
  pending_saves_.clear();
  const Location directory = directory_of(checkpoint_set_);
  CO_TRY_LET(names, co_await buffer_.list(directory));
  for (const std::string& name : names) {
    const Location path = join_path(directory, name);
    if (name.starts_with(kPendingPrefix)) CO_TRY(co_await discard(path));
    if (name.starts_with(kDiscardedPrefix)) CO_TRY(co_await stage::remove_all(buffer_, path));
  }
  co_return co_await load_newest();
}

Async<> SetCommitter::load_newest() {
  if (loaded_newest_) co_return kDone;
  const Location directory = directory_of(checkpoint_set_);
  CO_TRY_LET(versions, co_await stage::list_versions(buffer_, directory));
  if (versions.empty()) loaded_newest_ = true;
  if (loaded_newest_) co_return kDone;
  CO_TRY_LET(manifest, versions.front().manifest);
  loaded_newest_ = true;
  newest_ = {manifest.sequence, manifest.version};
  for (const stage::Version& older : std::span(versions).subspan(1)) {
    if (older.manifest) co_await drop(older.manifest->sequence);
  }
  co_return kDone;
}

Async<> SetCommitter::add_part(const PartStored& report) {
  const uint64_t sequence = report.part.sequence;
  CO_TRY(co_await load_newest());
  PendingSave& pending = pending_saves_[sequence];
  pending.bytes += report.bytes;
  pending.captured_ns = std::max(pending.captured_ns, staging_.clock.wall_ns() - report.age_ns);
  if (report.files) {
    pending.files.insert(pending.files.end(), report.files->begin(), report.files->end());
  } else if (pending.stored) {
    pending.stored = report.files.error();
  }
  if (++pending.parts < report.part_count) co_return kDone;

  PendingSave whole = std::move(pending);
  pending_saves_.erase(sequence);
  Status committed = whole.stored;
  if (committed) committed = co_await commit(report.part, whole);
  if (!committed) {
    const Location unfinished = pending_directory(checkpoint_set_, sequence);
    std::ignore = co_await discard(unfinished);
    const bool sized = committed.code() == ENOSPC && whole.bytes > 0;
    committed = committed.error().within(fmt::format(
        "version {} of {}{} was not stored", report.part.version, quote(checkpoint_set_.name),
        sized ? fmt::format(", which needs {} beside the version before it,",
                            format_size(whole.bytes))
              : ""));
  }
  last_save_ = committed;
  co_return committed;
}

Async<> SetCommitter::commit(const PartId& save, PendingSave& whole) {
  uint64_t bytes = 0;
  for (const ManifestFile& file : whole.files) bytes += file.size;
  if (save.sequence < newest_.sequence) co_return stage::overtaken();
  const Location directory = pending_directory(checkpoint_set_, save.sequence);
  CO_TRY(co_await stage::write_manifest(staging_.clock, buffer_, directory, save,
                                        std::move(whole.files)));
  CO_TRY(co_await buffer_.rename(directory, path_of(save.sequence)));
  CO_TRY(co_await buffer_.sync_directory(directory_of(checkpoint_set_)));
  log_.note({checkpoint_set_.name, save.sequence, save.version, bytes, whole.captured_ns,
             staging_.clock.wall_ns()});

  Saved superseded{save.sequence, save.version};
  if (save.sequence > newest_.sequence) std::swap(superseded, newest_);
  if (++commits_ % std::max(checkpoint_set_.policy.drain_every, 1U) == 0 || save.urgent)
    start_drain();
  if (superseded.sequence != draining_.sequence) co_await drop(superseded.sequence);

  // A rank begins a save only when all ranks' previous parts are stored, and the answer to the last
  // part waits for the commit. So an earlier save that still lacks parts can never be completed.
  while (!pending_saves_.empty() && pending_saves_.begin()->first < save.sequence) {
    const Location unfinished = pending_directory(checkpoint_set_, pending_saves_.begin()->first);
    pending_saves_.erase(pending_saves_.begin());
    std::ignore = co_await discard(unfinished);
  }
  co_return kDone;
}

Task<> SetCommitter::await_room() {
  while (draining_.sequence != 0 && draining_.sequence != newest_.sequence) {
    co_await drain_ended_.wait();
  }
}

void SetCommitter::start_drain() {
  drain_due_ = true;
  if (drainer_.running() == 0) drainer_.spawn(drain());
}

Task<> SetCommitter::drain() {
  while (drain_due_ && !is_drained()) {
    // The version is chosen only once backing storage has answered, so that after a stall the
    // newest goes first. Errors are ignored here, since the drain meets them again.
    const Location directory = redirected(checkpoint_set_.directory(), redirect_);
    const stage::Info like = stage::made_under(checkpoint_set_.umask, stage::Kind::kDirectory);
    std::ignore = co_await staging_.trees.of(directory).make_directories(directory, like);
    if (state_ == State::kRunning) std::ignore = co_await lock_destination();
    drain_due_ = false;
    co_await drain_newest();
    drain_ended_.notify_all();
    if (last_drain_) {
      const Status removed = co_await stage::remove_retired(staging_, directory);
      if (!removed) warn(removed.error().message);
    }
  }
  drain_due_ = false;
  drain_ended_.notify_all();
}

Task<> SetCommitter::drain_newest() {
  const Saved tried = draining_ = newest_;
  stage::Context context = staging_;
  if (redirect_.empty() && checkpoint_set_.directory().in_object_store())
    context.has_lock = co_await has_lock();
  const auto warnings = co_await stage::drain_version(
      context, path_of(tried.sequence), redirected(checkpoint_set_.directory(), redirect_),
      checkpoint_set_.policy.keep);
  ++attempts_;
  last_drain_ = status_of(warnings);
  if (warnings) {
    drained_ = tried;
    log_.note({.name = checkpoint_set_.name,
               .sequence = tried.sequence,
               .version = tried.version,
               .drained_ns = staging_.clock.wall_ns()});
    for (const std::string& warning : *warnings) warn(warning);
  } else {
    last_drain_ = last_drain_.error().within(fmt::format(
        "version {} of checkpoint {} was not drained", tried.version, quote(checkpoint_set_.name)));
    warn(last_drain_.error().message);
  }
  if (tried.sequence != newest_.sequence) co_await drop(tried.sequence);
  draining_ = {};
}

Task<> SetCommitter::drop(uint64_t sequence) {
  if (sequence == 0) co_return;
  const Location version = path_of(sequence);
  const Status dropped = co_await discard(version);
  if (!dropped) log::warn("an old checkpoint stays in the buffer: {}", dropped.error().message);
}

Async<> SetCommitter::discard(const Location& path) {
  const Location discarded =
      join_path(parent_of(path), fmt::format("{}{}", kDiscardedPrefix, name_of(path)));
  CO_TRY(co_await stage::remove_all(buffer_, discarded));
  const Status moved = co_await buffer_.rename(path, discarded);
  if (moved.code() == ENOENT) co_return kDone;
  CO_TRY(moved);
  co_return co_await stage::remove_all(buffer_, discarded);
}

Task<DrainStatus> SetCommitter::drain_state(bool wait) {
  if (wait && !is_drained()) {
    if (draining_.sequence != newest_.sequence) start_drain();
    const bool ended = co_await drain_ended_.wait_for(
        kLongPoll, [&] { return is_drained() || drainer_.running() == 0; });
    if (!ended) co_return DrainStatus{newest_.sequence, false, attempts_};
  }
  co_return DrainStatus{newest_.sequence, is_drained(), attempts_, last_drain_};
}

void SetCommitter::note_job_end() {
  state_ = State::kDraining;
  announcer_.spawn(update_lock());
}

Task<Outcome> SetCommitter::finish(const Location& redirect) {
  state_ = State::kDraining;
  // The drain goes ahead even without the lock, since sequence numbers keep versions in order.
  if (redirect.empty() && !is_drained()) std::ignore = co_await lock_destination();
  co_await update_lock();
  co_await drainer_.join();
  redirect_ = redirect;
  start_drain();
  co_await drainer_.join();

  Outcome outcome{.warnings = std::exchange(warnings_, {})};
  if (!last_save_) outcome.warnings.push_back(last_save_.error().message);
  if (last_drain_) {
    const Semaphore::Permit permit = co_await lock_mutex_.acquire();
    co_await lock_.release();
  } else {
    outcome.failure = last_drain_.error().message;
    std::erase(outcome.warnings, outcome.failure);
    state_ = State::kHeld;
    co_await update_lock();
  }
  co_return outcome;
}

Task<> SetCommitter::update_lock() {
  const Semaphore::Permit permit = co_await lock_mutex_.acquire();
  co_await lock_.announce(state_);
}

void SetCommitter::warn(const std::string& warning) {
  log::warn("{}", warning);
  if (warnings_.size() < kMaxWarningsPerSet && std::ranges::count(warnings_, warning) == 0) {
    warnings_.push_back(warning);
  }
}

CheckpointProgress SetCommitter::progress() const {
  CheckpointProgress progress{.name = checkpoint_set_.name};
  if (newest_.sequence != 0) progress.committed = newest_.version;
  if (drained_.sequence != 0) progress.drained = drained_.version;
  return progress;
}

Location SetCommitter::path_of(uint64_t sequence) const {
  return join_path(directory_of(checkpoint_set_), std::to_string(sequence));
}

bool SetCommitter::is_drained() const { return drained_.sequence == newest_.sequence; }

}  // namespace cistern::checkpoint
