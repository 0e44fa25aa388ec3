#include "libckpt/restore/restorer.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "common/async/blocking_clock.hpp"
#include "libckpt/base/warning.hpp"
#include "libckpt/restore/restore_plan.hpp"
#include "stage/posix/client_cache.hpp"
#include "stage/posix/posix_tree.hpp"

namespace cistern::ckpt {
namespace {

/// The unit in which the ranks share out the checking of files.
constexpr uint64_t kShareBytes = 64 * kMiB;

/// Other errors, such as a missing permission or a newer format, are no reason to take an older
/// version.
bool is_damage(const Error& error) { return error.code == EIO || error.code == ENOENT; }

Status check_kind(const Manifest& manifest, std::string_view wanted) {
  if (manifest.kind == wanted) return kDone;
  if (manifest.kind == kFilesKind) return fail(EINVAL, "it holds files; use ckpt_begin_restore");
  if (manifest.kind == kArraysKind) return fail(EINVAL, "it holds regions; use ckpt_restore");
  if (manifest.kind == kTensorsKind)
    return fail(EINVAL, "it holds tensors; use cistern.torch.Reader");
  return fail(ENOTSUP, "it is of the unknown kind {}", quote(manifest.kind));
}

Status write_marker(const std::string& directory, const char* name, const std::string& text) {
  TRY_LET(marker, open_file(join_path(directory, name), O_WRONLY | O_CREAT | O_TRUNC, 0666));
  return write_at(marker.get(), 0, bytes_of(text + "\n"));
}

bool is_copy_of(const Result<std::optional<Candidate>>& next, uint64_t sequence) {
  if (!next) return false;
  const std::optional<Candidate>& candidate = *next;
  return candidate && candidate->manifest.sequence == sequence;
}

/// Requires a version whose manifest could be read.
Candidate candidate_for(const stage::Version& version, bool suspect) {
  return {version.directory.text(), *version.manifest, suspect, version.directory};
}

void mark_unreadable(std::span<stage::Version> versions, const Location& unreached) {
  for (stage::Version& copy : versions) {
    if (copy.directory == unreached) copy.manifest = fail(EIO, "it was out of reach");
  }
}

}  // namespace

Result<std::vector<stage::Version>> find_versions(Backend& backend,
                                                  const CheckpointSet& checkpoint_set,
                                                  const OpenedSet& opened) {
  InlinePool pool;
  const auto tree = stage::make_posix_tree(pool);
  const int64_t began_ns = BlockingClock().wall_ns();
  std::vector<stage::Version> versions;
  const Location in_mount = Location::file_system(opened.buffer_directory);
  for (const Location& directory : {in_mount, checkpoint_set.directory()}) {
    if (directory.empty()) continue;
    TRY_LET(found, directory.in_object_store()
                       ? backend.object_store()->list(directory)
                       : run_blocking(stage::list_versions(*tree, directory)));
    const auto is_unreadable = [](const stage::Version& version) { return !version.manifest; };
    if (directory == in_mount && std::ranges::any_of(found, is_unreadable))
      TRY(backend.check_for_outage(began_ns));
    std::ranges::move(found, std::back_inserter(versions));
  }
  stage::sort_newest_first(versions);
  // The rejection marker is on the drained copy, and applies to the buffer's copy too.
  for (size_t i = 1; i < versions.size(); ++i) {
    if (versions[i].rejected && versions[i].manifest && versions[i - 1].manifest &&
        versions[i].manifest->sequence == versions[i - 1].manifest->sequence) {
      versions[i - 1].rejected = true;
    }
  }
  return versions;
}

Restorer::Restorer(Group& group, Backend& backend, const CheckpointSet& checkpoint_set,
                   const OpenedSet& opened)
    : group_(group),
      backend_(backend),
      checkpoint_set_(checkpoint_set),
      opened_(opened),
      open_segment_(std::bind_front(&Backend::open_segment, &backend)),
      restarts_(group, checkpoint_set) {}

Result<std::optional<Candidate>> Restorer::restore(std::span<const Region> regions,
                                                   std::optional<int64_t> version) {
  return try_with_retry(version, [&](Candidate& candidate) -> Status {
    TRY(check_kind(candidate.manifest, kArraysKind));
    const auto plan = RestorePlan::make(candidate.manifest, regions, group_.rank(), group_.size());
    const Status planned = group_.agree(status_of(plan));
    // A query skips a suspect version, so memory that was sized by one fits the version before.
    if (!planned && candidate.suspect && !version) {
      return fail(EIO, "{} was found damaged before", quote(candidate.location));
    }
    TRY(planned);
    TRY(fetch(candidate));
    Status read = group_.agree(plan->carry_out(candidate.directory, open_segment_));
    drop_fetched();
    return read;
  });
}

Result<std::optional<Candidate>> Restorer::find_intact_files(std::string_view kind,
                                                             std::optional<int64_t> version) {
  return try_with_retry(version, [&](Candidate& candidate) -> Status {
    TRY(check_kind(candidate.manifest, kind));
    TRY(fetch(candidate));
    return group_.agree(verify_share(candidate));
  });
}

Result<PartReader> Restorer::reader_of(const Candidate& candidate, const std::string& name) const {
  TRY_LET(file, find_file(candidate.manifest, name));
  return PartReader::open(candidate.directory, *file, open_segment_);
}

void Restorer::pass_over(const Candidate& refused) {
  refused_.insert(refused.manifest.sequence);
  clear_peek_cache();
}

void Restorer::note_survival() {
  restarts_.end_attempt();
  drop_fetched();
}

Status Restorer::fetch(Candidate& candidate) {
  if (!candidate.location.in_object_store()) return kDone;
  drop_fetched();
  // No other handle uses this name, and the next open removes anything with its prefix.
  TRY_LET(copy, group_.run_on_rank_0([&]() -> Result<std::string> {
    std::string path = fmt::format("{}/{}fetched-{}", opened_.buffer_directory, kPendingPrefix,
                                   std::chrono::system_clock::now().time_since_epoch().count());
    const Status fetched = backend_.object_store()->fetch(candidate.location, path);
    if (fetched) return path;
    std::ignore = remove_all(path);
    return fetched.error();
  }));
  candidate.directory = fetched_ = copy;
  return kDone;
}

void Restorer::drop_fetched() {
  if (!fetched_.empty() && group_.rank() == 0) std::ignore = remove_all(fetched_);
  fetched_.clear();
}

Result<const Candidate*> Restorer::peek(std::optional<int64_t> version) {
  if (peeked_ && peeked_->first == version) return &peeked_->second;
  TRY_LET(versions, find_versions(backend_, checkpoint_set_, opened_));
  for (stage::Version& found : versions) {
    if (found.manifest && restarts_.has_reached_limit(found.manifest->sequence))
      found.rejected = true;
  }
  if (!version && !std::ranges::all_of(versions, &stage::Version::damaged)) {
    std::erase_if(versions, [](const stage::Version& found) { return found.damaged; });
  }
  TRY_LET(first, first_usable(versions, version));
  if (first == nullptr) return nullptr;
  return &peeked_.emplace(version, candidate_for(*first, false)).second;
}

/// By the second try, a node that did not answer may be back, or may have been failed over.
Result<std::optional<Candidate>> Restorer::try_with_retry(std::optional<int64_t> version,
                                                          const Attempt& attempt) {
  clear_peek_cache();
  note_survival();
  auto found = try_each(version, attempt);
  return found.code() == ETIMEDOUT ? try_each(version, attempt) : found;
}

Result<std::optional<Candidate>> Restorer::try_each(std::optional<int64_t> version,
                                                    const Attempt& attempt) {
  const int64_t began_ns = BlockingClock().wall_ns();
  std::vector<stage::Version> versions;
  // The sequence number and error of a save whose copy in the buffer could not be read in an
  // outage.
  std::optional<std::pair<uint64_t, Error>> unreached;
  for (Status last = kDone;;) {
    auto next = group_.run_on_rank_0([&] { return next_candidate(versions, version); });
    // That save's drained copy is acceptable, but an older version is not.
    if (unreached && !is_copy_of(next, unreached->first)) return unreached->second;
    if (!next && !last && next.code() == EIO) {
      return fail(EIO, "{}: {}", next.error().message, last.error().message);
    }
    TRY_LET(candidate, std::move(next));
    if (!candidate) return std::move(candidate);
    const bool fallen_back = !last;
    last = try_one(*candidate, attempt);
    if (!last && !is_damage(last.error())) {
      return last.error().within(fmt::format(
          "cannot restore version {} of {}{}", candidate->manifest.version,
          quote(checkpoint_set_.name),
          fallen_back ? " in place of a damaged one (ckpt_query now describes it)" : ""));
    }
    if (const Status reached = check_for_outage(*candidate, last, began_ns); !reached) {
      unreached.emplace(candidate->manifest.sequence, reached.error());
      mark_unreadable(versions, candidate->location);
      continue;
    }
    note_outcome(*candidate, last);
    if (!last) continue;
    if (!version) restarts_.begin_attempt(candidate->manifest.sequence);
    return std::move(candidate);
  }
}

Status Restorer::try_one(Candidate& candidate, const Attempt& attempt) {
  // In this node's cache, the name may still refer to an older save with the same version number.
  if (!candidate.location.in_object_store() && !is_in_buffer(candidate))
    stage::revalidate_path(candidate.location.text());
  Status tried = attempt(candidate);
  if (!tried) drop_fetched();
  if (tried || candidate.directory == candidate.location.text()) return tried;
  return tried.error().within("the copy of " + quote(candidate.location));
}

Status Restorer::check_for_outage(const Candidate& tried, const Status& outcome, int64_t began_ns) {
  if (outcome || !is_in_buffer(tried)) return kDone;
  return group_.agree(backend_.check_for_outage(began_ns));
}

Result<std::optional<Candidate>> Restorer::next_candidate(std::vector<stage::Version>& versions,
                                                          std::optional<int64_t> version) {
  if (versions.empty()) {
    TRY_LET(found, find_versions(backend_, checkpoint_set_, opened_));
    versions = std::move(found);
    for (const stage::Version& each : versions) {
      if (each.manifest || version || !is_damage(each.manifest.error())) continue;
      warn("passing over a damaged version: " + each.manifest.error().message);
    }
  }
  for (;;) {
    TRY_LET(first, first_usable(versions, version));
    if (first == nullptr) return std::optional<Candidate>();
    const uint64_t sequence = first->manifest->sequence;
    if (version || !restarts_.has_reached_limit(sequence)) {
      return std::optional(candidate_for(*first, first->damaged));
    }
    TRY(reject(*first));
    for (stage::Version& copy : versions) {
      if (copy.manifest && copy.manifest->sequence == sequence) copy.rejected = true;
    }
  }
}

Status Restorer::reject(const stage::Version& version) {
  // A rejected version is kept at the destination and marked there, so it must drain first.
  TRY_LET(news, backend_.await_drain(checkpoint_set_, true));
  TRY(news.last);
  const std::string directory =
      join_path(checkpoint_set_.directory(), std::to_string(version.manifest->version)).text();
  const std::string why = fmt::format("{} runs have crashed after restoring version {} of {}",
                                      checkpoint_set_.policy.max_restarts,
                                      version.manifest->version, quote(checkpoint_set_.name));
  TRY(write_marker(directory, kRejectedName, why + ". Delete this file to have it offered again."));
  restarts_.clear_count(version.manifest->sequence);
  warn(fmt::format("{}, so it is passed over; to undo that, delete {}", why,
                   quote(join_path(directory, kRejectedName))));
  return kDone;
}

Result<const stage::Version*> Restorer::first_usable(std::span<const stage::Version> versions,
                                                     std::optional<int64_t> version) const {
  const stage::Version* usable = nullptr;
  bool exists = false;
  for (const stage::Version& each : versions) {
    if (!each.manifest) {
      const bool named = version && name_of(each.directory) == std::to_string(*version);
      // Without a manifest its age is unknown, so it might be the version that is wanted.
      if (version ? named && usable == nullptr : !is_damage(each.manifest.error()))
        return each.manifest.error();
      exists = exists || !version;
    } else if (!version || each.manifest->version == *version) {
      exists = true;
      const uint64_t sequence = each.manifest->sequence;
      const bool skipped = !version && (each.rejected || refused_.contains(sequence));
      if (usable == nullptr && !skipped && !damaged_.contains({sequence, each.directory}))
        usable = &each;
    }
  }
  if (usable != nullptr || (!exists && !version)) return usable;
  const std::string directory = quote(checkpoint_set_.directory());
  if (!exists) return fail(ENOENT, "{} has no version {}", directory, *version);
  if (version) return fail(EIO, "version {} in {} is damaged", *version, directory);
  return fail(EIO, "no version in {} is intact and usable", directory);
}

bool Restorer::is_in_buffer(const Candidate& candidate) const {
  return parent_of(candidate.location).text() == opened_.buffer_directory;
}

void Restorer::note_outcome(const Candidate& tried, const Status& outcome) {
  if (!outcome) damaged_.emplace(tried.manifest.sequence, tried.location);
  if (group_.rank() != 0) return;
  if (!outcome) warn("passing over a damaged version: " + outcome.error().message);
  if (parent_of(tried.location) != checkpoint_set_.directory()) return;
  // Mark the damage, so that retention keeps one more intact version. Errors are ignored, since the
  // destination may be read-only.
  if (tried.location.in_object_store()) {
    if (!outcome || tried.suspect)
      backend_.object_store()->note_damage(tried.location,
                                           outcome ? "" : outcome.error().message + "\n");
  } else if (outcome) {
    ::unlink(join_path(tried.directory, kDamagedName).c_str());
  } else {
    std::ignore = write_marker(tried.directory, kDamagedName, outcome.error().message);
  }
}

Status Restorer::verify_share(const Candidate& candidate) const {
  uint64_t share = 0;
  for (const ManifestFile& file : candidate.manifest.files) {
    for (uint64_t at = 0; at == 0 || at < file.size; at += kShareBytes) {
      if (share++ % group_.size() != group_.rank()) continue;
      TRY_LET(reader, PartReader::open(candidate.directory, file, open_segment_));
      TRY(reader.verify(at, std::min(file.size - at, kShareBytes)));
    }
  }
  return kDone;
}

}  // namespace cistern::ckpt
