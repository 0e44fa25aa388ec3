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

/// Anything else, such as a missing permission or a newer format, is no reason to go back in time.
bool is_damage(const Error& error) { return error.code == EIO || error.code == ENOENT; }

Status check_kind(const Manifest& manifest, std::string_view wanted) {
  if (manifest.kind == wanted) return kDone;
  if (manifest.kind == kFilesKind) return fail(EINVAL, "it holds files; use ckpt_begin_restore");
  if (manifest.kind == kArraysKind) return fail(EINVAL, "it holds regions; use ckpt_restore");
  if (manifest.kind == kTensorsKind)
    return fail(EINVAL, "it holds tensors; use cistern.torch.Reader");
  return fail(ENOTSUP, "it is of the unknown kind {}", quote(manifest.kind));
}

Status leave_note(const std::string& directory, const char* name, const std::string& text) {
  TRY_LET(note, open_file(join_path(directory, name), O_WRONLY | O_CREAT | O_TRUNC, 0666));
  return write_at(note.get(), 0, bytes_of(text + "\n"));
}

bool is_copy_of(const Result<std::optional<Candidate>>& offered, uint64_t sequence) {
  if (!offered) return false;
  const std::optional<Candidate>& candidate = *offered;
  return candidate && candidate->manifest.sequence == sequence;
}

/// Requires a version whose manifest could be read.
Candidate candidate_for(const stage::Version& version, bool suspect) {
  return {version.directory.text(), *version.manifest, suspect, version.directory};
}

void strike_out(std::span<stage::Version> versions, const Location& unreached) {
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
  // The mark is on the drained copy, and holds for both.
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
  return try_in_turn(version, [&](Candidate& candidate) -> Status {
    TRY(check_kind(candidate.manifest, kArraysKind));
    const auto plan = RestorePlan::make(candidate.manifest, regions, group_.rank(), group_.size());
    const Status planned = group_.agree(status_of(plan));
    // Memory that was sized by a query is sized for the version before a suspect one.
    if (!planned && candidate.suspect && !version) {
      return fail(EIO, "{} was found damaged before", quote(candidate.home));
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
  return try_in_turn(version, [&](Candidate& candidate) -> Status {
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
  forget();
}

void Restorer::note_survival() {
  restarts_.end_try();
  drop_fetched();
}

Status Restorer::fetch(Candidate& candidate) {
  if (!candidate.home.in_object_store()) return kDone;
  drop_fetched();
  // The name is one that the next open clears away, and that no other handle has.
  TRY_LET(copy, group_.from_first([&]() -> Result<std::string> {
    std::string path = fmt::format("{}/{}fetched-{}", opened_.buffer_directory, kPendingPrefix,
                                   std::chrono::system_clock::now().time_since_epoch().count());
    const Status fetched = backend_.object_store()->fetch(candidate.home, path);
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
    if (found.manifest && restarts_.is_spent(found.manifest->sequence)) found.rejected = true;
  }
  if (!version && !std::ranges::all_of(versions, &stage::Version::damaged)) {
    std::erase_if(versions, [](const stage::Version& found) { return found.damaged; });
  }
  TRY_LET(first, first_usable(versions, version));
  if (first == nullptr) return nullptr;
  return &peeked_.emplace(version, candidate_for(*first, false)).second;
}

/// A node that did not answer may be back by the second try, or have been dropped.
Result<std::optional<Candidate>> Restorer::try_in_turn(std::optional<int64_t> version,
                                                       const Attempt& attempt) {
  forget();
  note_survival();
  auto found = try_each(version, attempt);
  return found.code() == ETIMEDOUT ? try_each(version, attempt) : found;
}

Result<std::optional<Candidate>> Restorer::try_each(std::optional<int64_t> version,
                                                    const Attempt& attempt) {
  const int64_t began_ns = BlockingClock().wall_ns();
  std::vector<stage::Version> versions;
  // The buffer's copy of a save, which could not be read in an outage.
  std::optional<std::pair<uint64_t, Error>> unreached;
  for (Status last = kDone;;) {
    auto offered = group_.from_first([&] { return offer(versions, version); });
    // Its drained copy will do, but no older version.
    if (unreached && !is_copy_of(offered, unreached->first)) return unreached->second;
    if (!offered && !last && offered.code() == EIO) {
      return fail(EIO, "{}: {}", offered.error().message, last.error().message);
    }
    TRY_LET(candidate, std::move(offered));
    if (!candidate) return std::move(candidate);
    const bool fallen_back = !last;
    last = try_one(*candidate, attempt);
    if (!last && !is_damage(last.error())) {
      return last.error().within(fmt::format(
          "cannot restore version {} of {}{}", candidate->manifest.version,
          quote(checkpoint_set_.name),
          fallen_back ? " in place of a damaged one (ckpt_query now describes it)" : ""));
    }
    if (const Status reached = check_reach(*candidate, last, began_ns); !reached) {
      unreached.emplace(candidate->manifest.sequence, reached.error());
      strike_out(versions, candidate->home);
      continue;
    }
    note_outcome(*candidate, last);
    if (!last) continue;
    if (!version) restarts_.begin_try(candidate->manifest.sequence);
    return std::move(candidate);
  }
}

Status Restorer::try_one(Candidate& candidate, const Attempt& attempt) {
  // To this node, the name may still mean a version that this one has displaced.
  if (!candidate.home.in_object_store() && !is_in_buffer(candidate))
    stage::revalidate_path(candidate.home.text());
  Status tried = attempt(candidate);
  if (!tried) drop_fetched();
  if (tried || candidate.directory == candidate.home.text()) return tried;
  return tried.error().within("the copy of " + quote(candidate.home));
}

Status Restorer::check_reach(const Candidate& tried, const Status& outcome, int64_t began_ns) {
  if (outcome || !is_in_buffer(tried)) return kDone;
  return group_.agree(backend_.check_for_outage(began_ns));
}

Result<std::optional<Candidate>> Restorer::offer(std::vector<stage::Version>& versions,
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
    if (version || !restarts_.is_spent(sequence)) {
      return std::optional(candidate_for(*first, first->damaged));
    }
    TRY(reject(*first));
    for (stage::Version& copy : versions) {
      if (copy.manifest && copy.manifest->sequence == sequence) copy.rejected = true;
    }
  }
}

Status Restorer::reject(const stage::Version& version) {
  TRY_LET(news, backend_.await_drain(checkpoint_set_,
                                     true));  // It is to be kept, and marked where it is kept.
  TRY(news.last);
  const std::string directory =
      join_path(checkpoint_set_.directory(), std::to_string(version.manifest->version)).text();
  const std::string why = fmt::format("{} runs have crashed after restoring version {} of {}",
                                      checkpoint_set_.policy.max_restarts,
                                      version.manifest->version, quote(checkpoint_set_.name));
  TRY(leave_note(directory, kRejectedName, why + ". Delete this file to have it offered again."));
  restarts_.forget(version.manifest->sequence);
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
      // How new it is cannot be known, so it might be the one that is wanted.
      if (version ? named && usable == nullptr : !is_damage(each.manifest.error()))
        return each.manifest.error();
      exists = exists || !version;
    } else if (!version || each.manifest->version == *version) {
      exists = true;
      const uint64_t sequence = each.manifest->sequence;
      const bool shunned = !version && (each.rejected || refused_.contains(sequence));
      if (usable == nullptr && !shunned && !damaged_.contains({sequence, each.directory}))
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
  return parent_of(candidate.home).text() == opened_.buffer_directory;
}

void Restorer::note_outcome(const Candidate& tried, const Status& outcome) {
  if (!outcome) damaged_.emplace(tried.manifest.sequence, tried.home);
  if (group_.rank() != 0) return;
  if (!outcome) warn("passing over a damaged version: " + outcome.error().message);
  if (parent_of(tried.home) != checkpoint_set_.directory()) return;
  // For retention, which then keeps an intact version more. The place may be read-only.
  if (tried.home.in_object_store()) {
    if (!outcome || tried.suspect)
      backend_.object_store()->note_damage(tried.home,
                                           outcome ? "" : outcome.error().message + "\n");
  } else if (outcome) {
    ::unlink(join_path(tried.directory, kDamagedName).c_str());
  } else {
    std::ignore = leave_note(tried.directory, kDamagedName, outcome.error().message);
  }
}

Status Restorer::verify_share(const Candidate& candidate) const {
  uint64_t turn = 0;
  for (const ManifestFile& file : candidate.manifest.files) {
    for (uint64_t at = 0; at == 0 || at < file.size; at += kShareBytes) {
      if (turn++ % group_.size() != group_.rank()) continue;
      TRY_LET(reader, PartReader::open(candidate.directory, file, open_segment_));
      TRY(reader.verify(at, std::min(file.size - at, kShareBytes)));
    }
  }
  return kDone;
}

}  // namespace cistern::ckpt
