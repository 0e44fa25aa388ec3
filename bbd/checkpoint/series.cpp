#include "bbd/checkpoint/series.hpp"

#include <algorithm>

#include "bbd/runtime/log.hpp"
#include "common/control/client.hpp"
#include "stage/checkpoint_drain.hpp"
#include "stage/versions.hpp"

namespace cistern::checkpoint {

Series::Series(const stage::Context& staging, Stream stream)
    : staging_(staging),
      buffer_(staging.trees.buffer),
      stream_(std::move(stream)),
      drain_ended_(staging.clock),
      drainer_(staging.clock) {}

Async<> Series::reset(const Stream& stream) {
  stream_ = stream;
  arriving_.clear();
  const std::string directory = directory_of(stream_);
  CO_TRY_LET(names, co_await buffer_.list(directory));
  for (const std::string& name : names) {
    if (!name.starts_with(kArrivingPrefix)) continue;
    CO_TRY(co_await stage::remove_all(buffer_, join_path(directory, name)));
  }
  if (newest_.sequence != 0) co_return kDone;
  CO_TRY_LET(versions, co_await stage::list_versions(buffer_, directory));
  if (versions.empty()) co_return kDone;
  CO_TRY_LET(manifest, versions.front().manifest);
  newest_ = {manifest.sequence, manifest.version};
  co_return kDone;
}

Async<> Series::add_part(const PartStored& report) {
  const uint64_t sequence = report.part.sequence;
  Arrival& growing = arriving_[sequence];
  growing.bytes += report.bytes;
  if (report.files) {
    growing.files.insert(growing.files.end(), report.files->begin(), report.files->end());
  } else {
    growing.stored = report.files.error();
  }
  if (++growing.parts < report.rank_count) co_return kDone;

  Arrival arrival = std::move(growing);
  arriving_.erase(sequence);
  Status committed = arrival.stored;
  if (committed) committed = co_await commit(sequence, arrival);
  if (!committed) {
    std::ignore = co_await stage::remove_all(buffer_, arrival_directory(stream_, sequence));
    committed = committed.error().within(
        fmt::format("a save of {} that needs {} beside the version before it was not stored",
                    quote(stream_.name), format_size(arrival.bytes)));
  }
  last_save_ = committed;
  co_return committed;
}

Async<> Series::commit(uint64_t sequence, Arrival& arrival) {
  const std::string directory = arrival_directory(stream_, sequence);
  const std::string manifest_path = join_path(directory, kManifestName);
  CO_TRY_LET(manifest, co_await stage::read_manifest(buffer_, directory));
  manifest.files = std::move(arrival.files);
  std::ranges::sort(manifest.files, {}, &ManifestFile::name);
  const std::string text = format_manifest(manifest);
  CO_TRY(co_await buffer_.remove(manifest_path));
  CO_TRY(co_await stage::write_new(buffer_, manifest_path, bytes_of(text)));
  CO_TRY(co_await apply_umask(directory));
  CO_TRY(co_await buffer_.rename(directory, path_of(sequence)));
  CO_TRY(co_await buffer_.sync_directory(directory_of(stream_)));

  const Saved superseded = std::exchange(newest_, {sequence, manifest.version});
  start_drain();
  if (superseded.sequence != draining_.sequence) co_await drop(superseded.sequence);
  co_return kDone;
}

Async<> Series::apply_umask(const std::string& directory) {
  CO_TRY_LET(names, co_await buffer_.list(directory));
  stage::Info info{.permissions = 0666 & ~stream_.umask, .mtime_ns = staging_.clock.wall_ns()};
  for (const std::string& name : names)
    CO_TRY(co_await buffer_.stamp(join_path(directory, name), info));
  info.permissions = 0777 & ~stream_.umask;
  co_return co_await buffer_.stamp(directory, info);
}

void Series::start_drain() {
  if (drainer_.running() == 0 && !is_drained()) drainer_.spawn(drain());
}

/// Goes on while newer versions come, skipping those that were superseded before their turn.
Task<> Series::drain() {
  for (Saved tried; tried.sequence != newest_.sequence;) {
    tried = draining_ = newest_;
    const std::string destination = redirected(stream_.policy.destination, redirect_);
    const auto warnings =
        co_await stage::drain_version(staging_, path_of(tried.sequence),
                                      join_path(destination, stream_.name), stream_.policy.keep);
    draining_ = {};
    last_drain_ = status_of(warnings);
    if (warnings) {
      drained_ = tried;
      if (!warnings->empty()) drain_warnings_ = *warnings;
    } else {
      last_drain_ = last_drain_.error().within(fmt::format(
          "version {} of checkpoint {} was not drained", tried.version, quote(stream_.name)));
      log::warn("{}", last_drain_.error().message);
    }
    if (tried.sequence != newest_.sequence) co_await drop(tried.sequence);
  }
  drain_ended_.notify_all();
}

Task<> Series::drop(uint64_t sequence) {
  if (sequence == 0) co_return;
  // Renamed first, so that nobody who lists versions finds half of one.
  const std::string doomed = arrival_directory(stream_, sequence);
  Status dropped = co_await buffer_.rename(path_of(sequence), doomed);
  if (dropped) dropped = co_await stage::remove_all(buffer_, doomed);
  if (!dropped) log::warn("an old checkpoint stays in the buffer: {}", dropped.error().message);
}

Async<bool> Series::drain_state(bool wait) {
  if (wait) {
    start_drain();
    const bool ended =
        co_await drain_ended_.wait_for(kLongPoll, [&] { return drainer_.running() == 0; });
    if (!ended) co_return false;
  }
  CO_TRY(last_drain_);
  co_return is_drained();
}

Task<Outcome> Series::finish(const std::string& redirect) {
  co_await drainer_.join();
  redirect_ = redirect;
  start_drain();
  co_await drainer_.join();
  Outcome outcome{.warnings = drain_warnings_};
  if (!last_drain_) outcome.failure = last_drain_.error().message;
  if (!last_save_) outcome.warnings.push_back(last_save_.error().message);
  co_return outcome;
}

CheckpointProgress Series::progress() const {
  CheckpointProgress progress{.name = stream_.name};
  if (newest_.sequence != 0) progress.committed = newest_.version;
  if (drained_.sequence != 0) progress.drained = drained_.version;
  return progress;
}

std::string Series::path_of(uint64_t sequence) const {
  return join_path(directory_of(stream_), std::to_string(sequence));
}

bool Series::is_drained() const { return drained_.sequence == newest_.sequence; }

}  // namespace cistern::checkpoint
