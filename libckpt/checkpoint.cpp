#include "libckpt/checkpoint.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "common/base/checksum.hpp"
#include "common/plan/job_environment.hpp"
#include "libckpt/base/paths.hpp"
#include "libckpt/base/warning.hpp"
#include "stage/posix/client_cache.hpp"
#include "stage/posix/posix_tree.hpp"

namespace cistern::ckpt {
namespace {

using std::chrono::steady_clock;

/// How long an open retries while another job has the destination. If that job has just ended, it
/// may not have marked itself as draining yet.
constexpr Duration kBusyTimeout = 5s;
constexpr Duration kWarnAfter = 10s;
constexpr Duration kOpenInterval = 200ms;
constexpr Duration kCommitTimeout = 1min;
/// How long to wait for the other ranks' parts. They are never committed if the leader is replaced
/// between two of them.
constexpr Duration kPartsTimeout = 10min;
constexpr Duration kCommitInterval = 5ms;

Result<OpenedSet> open_when_free(Backend& backend, const CheckpointSet& checkpoint_set) {
  const Instant begun = steady_clock::now();
  for (bool reported = false;; std::this_thread::sleep_for(kOpenInterval)) {
    Result<OpenedSet> opened = backend.open(checkpoint_set);
    const Duration waited = steady_clock::now() - begun;
    if (opened.code() != EAGAIN && (opened.code() != EBUSY || waited > kBusyTimeout)) return opened;
    if (waited > kWarnAfter && !std::exchange(reported, true))
      warn("waiting: " + opened.error().message);
  }
}

/// Hashes what must be the same on all ranks: the regions' names, types and shapes.
int64_t fingerprint_of(std::span<const Region> regions) {
  wire::Writer writer;
  for (const Region& region : regions) {
    writer.put(region.layout.name);
    writer.put(region.layout.type);
    writer.put(region.layout.shape);
  }
  return static_cast<int64_t>(fingerprint(text_of(writer.take())));
}

/// True for a job that has only datasets or persistent buffers. It has $BB_ROOT, but no buffer of
/// its own there.
bool job_lacks_buffer() {
  const std::vector<std::string> names = buffer_variables_in(environ);
  return names.size() > 1 && std::ranges::count(names, "BB_JOB") == 0;
}

}  // namespace

Result<std::unique_ptr<Checkpoint>> Checkpoint::open(std::unique_ptr<Group> group,
                                                     const Result<std::string>& name,
                                                     std::string_view options_text) {
  return open(std::move(group), [&](const std::optional<CheckpointPolicy>& directive) {
    return name ? read_options(*name, options_text, directive) : name.error();
  });
}

Result<std::unique_ptr<Checkpoint>> Checkpoint::open(std::unique_ptr<Group> group,
                                                     const OptionsReader& reader) {
  const std::string root = job_lacks_buffer() ? "" : environment_variable("BB_ROOT");
  std::unique_ptr<Backend> backend =
      root.empty() ? make_direct_backend() : make_worker_backend(root);
  const Result<BufferFacts> facts = backend->describe();
  const Result<Options> options = facts ? reader(facts->directive) : facts.error();
  const std::string identity =
      options ? (root.empty() ? "" : "+") + options->checkpoint_set.directory().text() : "";
  TRY(group->begin(Call::kOpen,
                   {status_of(options), static_cast<int64_t>(fingerprint(identity)),
                    "the checkpoint's name, its destination, or whether there is a buffer"}));
  TRY_LET(opening, group->run_on_rank_0([&] { return open_set(*backend, *options); }));
  return std::unique_ptr<Checkpoint>(
      new Checkpoint(std::move(group), std::move(backend), opening, *options, *facts));
}

Checkpoint::Checkpoint(std::unique_ptr<Group> group, std::unique_ptr<Backend> backend,
                       const Opening& opening, const Options& options, const BufferFacts& facts)
    : group_(std::move(group)),
      backend_(std::move(backend)),
      checkpoint_set_(opening.checkpoint_set),
      opened_(opening.opened),
      must_exceed_(opening.highest_version),
      adviser_(*group_, checkpoint_set_.policy, options.stop),
      restorer_(*group_, *backend_, checkpoint_set_, opened_),
      saver_(*group_, *backend_, checkpoint_set_, opening.sequence,
             {options.arena_bytes.value_or(default_arena_limit(group_->ranks_on_node())),
              facts.capacity_bytes ? std::optional(*facts.capacity_bytes / (1 + opened_.copies))
                                   : std::nullopt}) {}

Result<Checkpoint::Opening> Checkpoint::open_set(Backend& backend, const Options& options) {
  Opening opening{.checkpoint_set = options.checkpoint_set};
  std::error_code error;  // Two spellings of one directory must be one checkpoint set.
  Location& destination = opening.checkpoint_set.policy.destination;
  const auto real = std::filesystem::weakly_canonical(destination.text(), error);
  if (!error && !destination.in_object_store())
    destination = Location::file_system(absolute_path(real));
  TRY_LET(opened, open_when_free(backend, opening.checkpoint_set));
  if (!opened.warning.empty()) warn(opened.warning);
  opening.opened = opened;

  // An earlier job may hold saves that it could not drain yet, and ours must count as newer.
  opening.sequence =
      static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch() / 1us);
  TRY_LET(versions, find_versions(backend, opening.checkpoint_set, opened));
  for (const stage::Version& version : versions) {
    if (version.manifest) opening.sequence = std::max(opening.sequence, version.manifest->sequence);
    if (!options.fresh)
      opening.highest_version = std::max(opening.highest_version, {version.number()});
  }
  return opening;
}

Result<std::optional<int64_t>> Checkpoint::restore(std::optional<int64_t> version) {
  unconfirmed_ = false;  // The restore will show whether the last save was committed.
  const auto regions = regions_.all();
  Status ready = saver_.await_stored();
  if (ready) ready = check_no_open_files();
  if (ready) ready = status_of(regions);
  TRY(group_->begin(Call::kRestore, {ready, version.value_or(-1), "the version"}));
  TRY(group_->begin(Call::kRestore,
                    {kDone, fingerprint_of(*regions), "the regions' names, types or shapes"}));
  const Stalled stalled = backend_->stall(true);
  TRY_LET(restored, restorer_.restore(*regions, version));
  saver_.warm_up(regions_.bytes());
  return note_restore(restored);
}

Result<std::optional<Description>> Checkpoint::query(std::optional<int64_t> version,
                                                     const std::string& name) {
  TRY_LET(candidate, peek(version));
  if (candidate == nullptr) return std::optional<Description>();
  const Manifest& manifest = candidate->manifest;
  const auto saved = std::ranges::lower_bound(manifest.regions, name, {}, &SavedRegion::name);
  if (saved == manifest.regions.end() || saved->name != name) {
    return fail(ENOENT, "version {} of {} holds no region {}", manifest.version,
                quote(checkpoint_set_.name), quote(name));
  }
  TRY_LET(layout, layout_of(*saved, group_->rank()));
  return std::optional(Description{manifest.version, manifest.ranks, std::move(layout)});
}

Result<const Candidate*> Checkpoint::peek(std::optional<int64_t> version) {
  TRY(await_commit());
  return restorer_.peek(version);
}

Status Checkpoint::save(int64_t version) {
  const Instant begun = steady_clock::now();
  return note_save(begun, saver_.save(regions_to_save(version), version));
}

Status Checkpoint::capture(int64_t version) {
  unconfirmed_ = false;
  return saver_.capture_regions(regions_to_save(version), version);
}

Status Checkpoint::finish_save(bool valid) {
  const Status verdict = valid ? Status(kDone) : fail(ECANCELED, "the program gave it up");
  return note_save(steady_clock::now(), saver_.finish_save(verdict));
}

Status Checkpoint::save_deferred(int64_t version) {
  const Instant begun = steady_clock::now();
  return note_save(begun, saver_.save_deferred(regions_to_save(version), version));
}

Status Checkpoint::wait(const Result<Level>& level) {
  const Instant begun = steady_clock::now();
  const bool fence = !level || *level == Level::kCaptured;
  // Even a call that fails must wait for a deferred copy, since the program may then change memory.
  const Status reached = fence ? saver_.await_captured() : saver_.await_stored();
  // If the next step fails, its error is the save's outcome, and nothing is left to confirm.
  const bool unconfirmed = std::exchange(unconfirmed_, false);
  TRY(group_->begin(Call::kWait,
                    {reached ? status_of(level) : reached, level ? raw(*level) : 0, "the level"}));
  unconfirmed_ = unconfirmed;
  if (fence) adviser_.pacer().note_fence(steady_clock::now() - begun);
  return check_last_save(*level, *level != Level::kDrained);
}

Result<bool> Checkpoint::has_reached(Level level, bool wait) {
  TRY(saver_.await_stored());
  if (!is_buffered()) return true;
  TRY_LET(committed, is_committed(wait));
  if (!committed || level != Level::kDrained) return committed;
  TRY_LET(news, backend_->await_drain(checkpoint_set_, wait));
  if (!news.drained) TRY(news.last);
  return news.drained;
}

Result<bool> Checkpoint::should_stop(const Status& ready) {
  return adviser_.should_stop(ready, is_buffered() ? 0 : regions_.bytes());
}

Status Checkpoint::begin_save(int64_t version) {
  const Instant begun = steady_clock::now();
  unconfirmed_ = false;
  TRY_LET(directory, saver_.begin_files(check_may_save(version), version, opened_));
  files_ = {directory, begun};
  return kDone;
}

Result<std::optional<int64_t>> Checkpoint::begin_restore(std::optional<int64_t> version) {
  TRY_LET(found, find_intact(kFilesKind, version));
  if (!found) return std::optional<int64_t>();
  files_ = {found->directory, steady_clock::now(), found};
  return std::optional(found->manifest.version);
}

Result<std::string> Checkpoint::path(const std::string& file) const {
  if (!files_) return fail(EINVAL, "ckpt_path comes after ckpt_begin_save or ckpt_begin_restore");
  const std::string name = std::filesystem::path(file).lexically_normal();
  TRY(check_file_name(name));
  if (name == ".") return files_->directory;
  std::string path = join_path(files_->directory, name);
  if (!files_->restoring) {
    TRY(make_directories(parent_of(path)));
    return path;
  }
  // The name may be a directory's, or a stem to which the application adds.
  const Manifest& manifest = files_->restoring->manifest;
  const auto next = std::ranges::lower_bound(manifest.files, name, {}, &ManifestFile::name);
  if (next == manifest.files.end() || !next->name.starts_with(name)) {
    return fail(ENOENT, "version {} of {} holds no file {}", manifest.version,
                quote(checkpoint_set_.name), quote(name));
  }
  // Another rank may have verified the file, while this node's cache still has it half written.
  if (!restorer_.is_in_buffer(*files_->restoring)) std::ignore = stage::stat_afresh(path);
  return path;
}

Status Checkpoint::link(const std::vector<ManifestLink>& links) {
  return group_->run_on_rank_0([&]() -> Status {
    if (!files_ || files_->restoring) return fail(EINVAL, "no save of files has begun");
    for (const ManifestLink& each : links) {
      if (!is_utf8(each.path)) return fail(EINVAL, "{} is not UTF-8", quote(each.path));
    }
    // The pending manifest is never created here: if it has gone, the files have gone too.
    const std::string path = join_path(files_->directory, kPendingManifestName);
    TRY_LET(pending_manifest, open_file(path, O_RDWR));
    TRY_LET(bytes, read_all(pending_manifest.get(), kGiB));
    TRY_LET(manifest, wire::decode<Manifest>(bytes_of(bytes)));
    std::ranges::copy(links, std::back_inserter(manifest.links));
    return stage::write_and_close(std::move(pending_manifest), wire::encode(manifest), path);
  });
}

Status Checkpoint::end(bool valid) {
  const Status ready =
      files_ ? Status(kDone)
             : fail(EINVAL, "ckpt_end comes after ckpt_begin_save or ckpt_begin_restore");
  TRY_LET(invalid_vote,
          group_->begin(Call::kEnd,
                        {.ready = ready, .vote = valid ? 0 : group_->size() - group_->rank()}));
  const OpenFiles files = std::exchange(files_, std::nullopt).value_or(OpenFiles{});
  if (invalid_vote == 0 && files.restoring) {
    note_restore(files.restoring);
    return kDone;
  }
  if (invalid_vote == 0) return note_save(files.begun, saver_.commit_files());
  if (files.restoring) {
    restorer_.pass_over(*files.restoring);
  } else {
    saver_.discard_files(opened_);
  }
  return fail(ECANCELED, "rank {} found the files invalid, so the version is {}",
              group_->size() - invalid_vote, files.restoring ? "passed over" : "thrown away");
}

Status Checkpoint::save_tensors(const Result<PartFile>& part, int64_t version) {
  const Instant begun = steady_clock::now();
  const Status allowed = check_may_save(version);
  return note_save(begun, saver_.save_tensors(allowed ? part : allowed.error(), version));
}

Result<std::optional<Candidate>> Checkpoint::find_tensors(std::optional<int64_t> version) {
  return find_intact(kTensorsKind, version);
}

void Checkpoint::note_loaded(const Candidate& found, uint64_t bytes) {
  note_restore(found);
  saver_.warm_up(bytes);
}

Status Checkpoint::close() {
  const Status stored = status_of(group_->begin(Call::kClose, {saver_.await_stored()}));
  restorer_.note_survival();
  if (files_ && !files_->restoring) {
    saver_.discard_files(opened_);
    return fail(EINVAL, "a save was begun and never ended, so it is thrown away");
  }
  TRY(stored);
  return check_last_save(Level::kProtected, false);
}

Status Checkpoint::check_no_open_files() const {
  if (!files_) return kDone;
  return fail(EINVAL, "a version of file mode is still open; call ckpt_end first");
}

Status Checkpoint::check_may_save(int64_t version) const {
  TRY(check_no_open_files());
  if (version < 0) return fail(EINVAL, "version {} is negative", version);
  if (!must_exceed_ || version > *must_exceed_) return kDone;
  return fail(EEXIST,
              "{} has a version {} already, and this program has restored none; call "
              "ckpt_restore first, or open with fresh=yes to start over",
              quote(checkpoint_set_.name), *must_exceed_);
}

Result<std::vector<Region>> Checkpoint::regions_to_save(int64_t version) const {
  TRY(check_may_save(version));
  return regions_.all();
}

Status Checkpoint::await_commit() {
  saver_.await_stored_keeping_error();
  if (!unconfirmed_) return kDone;
  const std::string pending = backend_->pending_directory(opened_, saver_.last_save());
  const Instant deadline = steady_clock::now() + kCommitTimeout;
  while (stage::stat_afresh(pending)) {
    if (steady_clock::now() > deadline)
      return fail(EAGAIN, "the last save is not committed yet; call ckpt_wait first");
    std::this_thread::sleep_for(kCommitInterval);
  }
  return kDone;
}

Result<bool> Checkpoint::is_committed(bool wait) {
  const PartId& save = saver_.last_save();
  const Instant deadline = steady_clock::now() + kPartsTimeout;
  for (std::error_code unknown; unconfirmed_; std::this_thread::sleep_for(kCommitInterval)) {
    TRY_LET(news, backend_->await_drain(checkpoint_set_, false));
    if (news.committed_sequence >= save.sequence) break;
    // Look in this order, since a commit renames the first directory to the second.
    const bool under_way =
        std::filesystem::exists(backend_->pending_directory(opened_, save), unknown) ||
        std::filesystem::exists(fmt::format("{}/{}", opened_.buffer_directory, save.sequence),
                                unknown);
    if (!under_way || steady_clock::now() > deadline)
      return fail(EIO, "version {} of {} was never committed", save.version,
                  quote(checkpoint_set_.name));
    if (!wait) return false;
  }
  return true;
}

Result<std::optional<Candidate>> Checkpoint::find_intact(std::string_view kind,
                                                         std::optional<int64_t> version) {
  unconfirmed_ = false;
  const Status stored = saver_.await_stored();
  TRY(group_->begin(Call::kBeginRestore, {stored ? check_no_open_files() : stored,
                                          version.value_or(-1), "the version"}));
  const Stalled stalled = backend_->stall(true);
  return restorer_.find_intact_files(kind, version);
}

Status Checkpoint::note_save(Instant begun, Status outcome) {
  unconfirmed_ = static_cast<bool>(outcome);
  if (!outcome) return outcome;
  restorer_.clear_peek_cache();
  restorer_.note_survival();
  const Instant now = steady_clock::now();
  adviser_.pacer().note_save(now - begun);
  adviser_.pacer().note_safe(now);
  return kDone;
}

std::optional<int64_t> Checkpoint::note_restore(const std::optional<Candidate>& restored) {
  if (!restored) return std::nullopt;
  must_exceed_.reset();
  adviser_.pacer().note_safe(steady_clock::now());
  return restored->manifest.version;
}

Status Checkpoint::check_last_save(Level level, bool only_new) {
  const bool wait =
      opened_.buffer_directory.empty() ? level != Level::kCaptured : level == Level::kDrained;
  TRY_LET(news,
          group_->run_on_rank_0([&] { return backend_->await_drain(checkpoint_set_, wait); }));
  // Each part was stored, but a leader that restarts between two of them commits neither.
  const PartId& save = saver_.last_save();
  if (level != Level::kCaptured && std::exchange(unconfirmed_, false) &&
      news.committed_sequence < save.sequence) {
    return fail(EIO, "version {} of {} was never committed; {}", save.version,
                quote(checkpoint_set_.name),
                opened_.buffer_directory.empty() ? "do all ranks share the destination?"
                                                 : "a worker was restarted, so save again");
  }
  if (news.last) return kDone;
  const bool reported = std::exchange(reported_attempt_, news.attempts) == news.attempts;
  return reported && only_new ? kDone : news.last;
}

}  // namespace cistern::ckpt
