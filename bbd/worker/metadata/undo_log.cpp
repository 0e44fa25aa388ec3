#include "bbd/worker/metadata/undo_log.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "bbd/worker/metadata/rollback.hpp"
#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {
namespace {

/// A file is resolved at the second review after its change.
constexpr Duration kUndoReviewInterval = 1300ms;
/// With this many Undos, a file is resolved even if it is being rewritten.
constexpr size_t kMaxUndos = 4096;
constexpr size_t kExtentsPerRequest = 8192;
constexpr int kMaxAttempts = 8;

/// Returns the mappings that a change is about to remove from the file.
std::vector<Mapping> replaced_by(const Change& change, const Inode& file) {
  Range range;
  if (const auto* put = std::get_if<PutExtent>(&change))
    range = {put->mapping.offset, put->mapping.end()};
  if (const auto* erase = std::get_if<EraseExtents>(&change)) range = {erase->begin, erase->end};
  return file.extents.locate(range.begin, range.end, SIZE_MAX).mappings;
}

/// The holes inside the file that a change is about to fill, as unstaged extents.
std::vector<Mapping> holes_filled_by(const Change& change, const Inode& file) {
  std::vector<Mapping> holes;
  const auto* put = std::get_if<PutExtent>(&change);
  if (put == nullptr || put->mapping.offset >= file.attributes.size) return holes;
  Garbage elsewhere;
  for (const Mapping& part : file.extents.fit_into_holes(put->mapping, elsewhere)) {
    if (part.offset < file.attributes.size)
      holes.push_back(
          unstaged(file.attributes, part.offset, std::min(part.end(), file.attributes.size)));
  }
  return holes;
}

bool changes_contents(const Changes& changes, const Inode& file) {
  return std::ranges::any_of(changes, [&](const Change& change) {
    const auto* put = std::get_if<PutInode>(&change);
    return put != nullptr && put->attributes.contents_ns != file.attributes.contents_ns;
  });
}

bool still_has(const Inode& file, const Mapping& mapping) {
  uint64_t found = 0;
  file.extents.visit(mapping.offset, mapping.end(), [&](const Mapping& present) {
    if (present == clip(mapping, present.offset, present.end())) found += present.extent.length;
    return true;
  });
  return found == mapping.extent.length;
}

Async<> make_durable_at(fabric::Rpc& rpc, NodeId primary, std::span<const Mapping> mappings,
                        std::vector<Mapping>& lost) {
  while (!mappings.empty()) {
    const auto batch = mappings.first(std::min(mappings.size(), kExtentsPerRequest));
    mappings = mappings.subspan(batch.size());
    store::MakeDurable request;
    for (const Mapping& mapping : batch) request.extents.push_back(mapping.extent);
    CO_TRY_LET(losses, co_await rpc.call(primary, request));
    for (const auto& [index, part] : losses) {
      if (index >= batch.size()) co_return fail(EBADMSG);
      lost.push_back({batch[index].offset + (part.offset - batch[index].extent.offset), part});
    }
  }
  co_return kDone;
}

Error lost_writes() {
  return fail(EIO,
              "writes to a file were lost in a crash, or corrupted before they were replicated");
}

/// True if some of the bytes were lost to something other than a crash, such as corruption. A
/// writer would learn of a crash anyway, but not of that.
bool lost_without_crash(const fabric::Rpc& rpc, std::span<const Mapping> lost) {
  return !std::ranges::all_of(
      lost, [&](const Mapping& one) { return store::predates_crash(rpc, one.extent.segment); });
}

uint64_t bytes_of_all(std::span<const Mapping> mappings) {
  uint64_t bytes = 0;
  for (const Mapping& mapping : mappings) bytes += mapping.extent.length;
  return bytes;
}

bool reaches_tail(const Rollback& rollback, std::span<const Mapping> lost) {
  return std::ranges::any_of(lost, [&](const Mapping& one) { return one.end() > rollback.tail(); });
}

Task<> keep_first_error(Async<> task, Status& outcome) {
  const Status done = co_await task;
  if (outcome) outcome = done;
}

}  // namespace

UndoLog::UndoLog(Clock& clock, fabric::Rpc& rpc, Shard& shard, State& state)
    : clock_(clock), rpc_(rpc), shard_(shard), state_(state), resolved_(clock) {
  rpc.service().add(this, &UndoLog::sync_file);
  rpc.service().add(this, &UndoLog::sync_all_files);
  rpc.service().add(this, &UndoLog::was_synced);
  rpc.service().add(this, &UndoLog::resolve_now);
}

Garbage UndoLog::apply(InodeId file, Changes& changes) {
  Inode& inode = state_.inodes.at(file);
  Garbage garbage;
  Undo undo;
  if (const Source* source = state_.sources.find(file);
      source != nullptr && changes_contents(changes, inode)) {
    undo.source = *source;
    inode.sync.was_synced = true;
  }
  if (!inode.sync.was_synced) {
    state_.apply(changes, garbage);
    if (!garbage.empty())
      inode.sync.has_uncovered_bytes = true;  // Its first sync may be under way.
    return garbage;
  }
  const uint64_t old_size = inode.attributes.size;
  for (const Change& change : changes) {
    std::ranges::copy(replaced_by(change, inode), std::back_inserter(undo.replaced));
    // Record the holes that it fills too, or the new bytes there would be taken for the source's.
    if (undo.source || inode.sync.has_had_source)
      std::ranges::copy(holes_filled_by(change, inode), std::back_inserter(undo.replaced));
    state_.apply({change}, garbage);
  }
  if (inode.attributes.size != old_size) {
    undo.old_size = old_size;
    undo.tail = std::min(old_size, inode.attributes.size);
  }
  if (undo.source || undo.old_size || !undo.replaced.empty()) {
    state_.apply({changes.emplace_back(PutUndo{file, std::move(undo)})}, garbage);
    watch();
  }
  return {};
}

void UndoLog::mark_all_synced() {
  for (auto& entry : state_.inodes) entry.second.sync.was_synced = true;
}

uint64_t UndoLog::retained_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [file, undos] : state_.undos) {
    for (const store::Extent& extent : extents_of(undos)) bytes += extent.length;
  }
  return bytes;
}

Async<> UndoLog::sync_file(const SyncFile& request) {
  if (request.whole)
    CO_TRY(co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester));
  const auto found = state_.inodes.find(request.inode);
  const uint32_t mode = found == state_.inodes.end() ? 0 : found->second.attributes.mode;
  if (S_ISREG(mode)) CO_TRY(co_await make_file_durable(request.inode, request.whole));
  if (S_ISDIR(mode) && request.whole) CO_TRY(co_await make_entries_durable(request.inode));
  co_return co_await shard_.journal().sync();
}

Async<> UndoLog::make_file_durable(InodeId file, bool whole) {
  SyncState& before = state_.inodes.at(file).sync;
  before.was_synced = true;
  const Scope scope = whole || before.has_uncovered_bytes ? Scope::kWhole : Scope::kChanged;
  CO_TRY_LET(verdict, co_await resolve(file, scope));
  const auto inode = state_.inodes.find(file);
  if (inode == state_.inodes.end()) co_return kDone;
  SyncState& after = inode->second.sync;
  if (std::exchange(after.has_unreported_error, false) || verdict != Verdict::kSafe)
    co_return lost_writes();
  if (scope == Scope::kWhole) after.has_uncovered_bytes = false;
  co_return kDone;
}

/// Makes the bytes of a directory's files durable. It covers the files on this shard, which include
/// all that were created in the directory.
Async<> UndoLog::make_entries_durable(InodeId directory) {
  std::vector<Mapping> mappings;
  for (const auto& [name, entry] : state_.inodes.at(directory).extras().entries) {
    if (const auto file = state_.find_file(entry.inode))
      std::ranges::copy(stored_within(**file, 0, UINT64_MAX), std::back_inserter(mappings));
  }
  CO_TRY_LET(lost, co_await make_durable(mappings));
  co_return lost_without_crash(rpc_, lost) ? lost_writes() : Status(kDone);
}

Async<> UndoLog::sync_all_files(const SyncAllFiles& /*request*/) {
  mark_all_synced();
  const Status resolved = co_await resolve_all();
  CO_TRY(co_await shard_.journal().sync());
  co_return resolved;
}

// NOLINTNEXTLINE(readability-make-member-function-const): Service takes no const handlers.
Result<bool> UndoLog::was_synced(const WasSynced& request) {
  const auto file = state_.find_file(request.inode);
  return file && (*file)->sync.was_synced;
}

Async<> UndoLog::resolve_now(const Resolve& request) {
  if (!state_.undos.contains(request.inode)) co_return kDone;
  CO_TRY(co_await resolve(request.inode, Scope::kChanged));
  if (request.await_release) CO_TRY(co_await shard_.await_releases());
  co_return kDone;
}

Async<> UndoLog::resolve_all() {
  std::vector<InodeId> files;
  files.reserve(state_.undos.size());
  for (const auto& entry : state_.undos) files.push_back(entry.first);
  watch();  // The timer retries the files that fail.
  return resolve_each(std::move(files));
}

void UndoLog::watch() {
  if (state_.undos.empty() || timer_ != TimerId{}) return;
  timer_ = clock_.after(kUndoReviewInterval, [this] {
    timer_ = {};
    review();
    watch();
  });
}

void UndoLog::review() {
  const std::set<InodeId> seen = std::exchange(seen_, {});
  std::vector<InodeId> due;
  for (const auto& [file, undos] : state_.undos) {
    if (!seen.contains(file) || is_being_rewritten(file)) {
      seen_.insert(file);
    } else if (!resolving_.contains(file)) {
      due.push_back(file);
    }
  }
  if (!due.empty()) detach(ignore_result(resolve_each(std::move(due))));
}

/// True if the file has been truncated and is still open, so that what replaces its old bytes may
/// be yet to come.
bool UndoLog::is_being_rewritten(InodeId file) const {
  const std::span<const Undo> undos = state_.undos_of(file);
  const auto cuts = [](const Undo& undo) { return undo.old_size && *undo.old_size > undo.tail; };
  return undos.size() < kMaxUndos && shard_.orphans().is_open(file) &&
         std::ranges::any_of(undos, cuts);
}

Async<> UndoLog::resolve_each(std::vector<InodeId> files) {
  Status outcome = kDone;
  Gate all(clock_);
  for (const InodeId file : files) {
    Semaphore::Permit permit = co_await resolvers_.acquire();
    all.spawn(resolve_with_permit(file, std::move(permit), outcome));
  }
  co_await all.join();
  if (!outcome) failed_.warn("a file's new bytes are not safe yet: " + outcome.error().message);
  co_return outcome;
}

Task<> UndoLog::resolve_with_permit(InodeId file, [[maybe_unused]] Semaphore::Permit permit,
                                    Status& outcome) {
  const auto verdict = co_await resolve(file, Scope::kChanged);
  if (outcome) outcome = status_of(verdict);
}

/// Repeats try_resolving() until the outcome is final, so it never returns kTryAgain.
Async<UndoLog::Verdict> UndoLog::resolve(InodeId file, Scope scope) {
  while (!resolving_.insert(file).second) co_await resolved_.wait();
  Result<Verdict> verdict = fail(EIO, "a file keeps changing while it is rolled back");
  bool rolled_back = false;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    const Result<Verdict> tried = co_await try_resolving(file, scope);
    // After a rollback, the rest of the new bytes have to be safe before the old ones go.
    rolled_back = rolled_back || (tried && *tried == Verdict::kRolledBack);
    if (tried && *tried >= Verdict::kRolledBack) continue;
    verdict = tried && rolled_back ? Verdict::kRolledBack : tried;
    break;
  }
  resolving_.erase(file);
  resolved_.notify_all();
  co_return verdict;
}

Async<UndoLog::Verdict> UndoLog::try_resolving(InodeId file, Scope scope) {
  auto inode = state_.find_file(file);
  if (!inode) co_return Verdict::kSafe;
  const size_t count = state_.undos_of(file).size();
  // A file with a source can fetch lost bytes again, so kWhole does not apply to it. That lasts
  // only until its next change, so what has changed is made durable anyway.
  const std::vector<Mapping> changed =
      scope == Scope::kWhole && state_.sources.find(file) == nullptr
          ? stored_within(**inode, 0, UINT64_MAX)
          : Rollback(state_.undos_of(file)).changed(**inode);
  CO_TRY_LET(lost, co_await make_durable(changed));
  if (!lost.empty()) {
    const auto admitted = co_await shard_.admit(file, InodeAccess::Kind::kChange, std::nullopt);
    if (!admitted && admitted.code() != ENOENT) co_return admitted.error();
  }

  inode = state_.find_file(file);
  if (!inode) co_return Verdict::kSafe;
  const auto is_in_use = [&](const Mapping& mapping) { return still_has(**inode, mapping); };
  if (state_.sources.find(file) != nullptr) lost.clear();  // They can be fetched again.
  if (!std::ranges::all_of(lost, is_in_use)) co_return Verdict::kTryAgain;
  if (!lost.empty()) {
    const Rollback rollback(state_.undos_of(file));
    const std::vector<Mapping> loaded = rollback.from_source(lost);
    const bool only_loaded = bytes_of_all(loaded) == bytes_of_all(lost);
    if (!only_loaded && (roll_back(**inode, lost) || roll_back_to_source(**inode, lost))) {
      detach(shard_.page_caches().invalidate(file, std::nullopt, kWholeFile));
      co_return Verdict::kRolledBack;
    }
    if (only_loaded && rollback.source())
      co_return co_await reload(file, *rollback.source(), loaded);
    // It is tried again once the file has been closed.
    if (rollback.source() || reaches_tail(rollback, lost)) co_return Verdict::kLost;
  }
  if (count > 0) {
    shard_.release_once_synced(extents_of(state_.undos_of(file).first(count)));
    detach(ignore_result(shard_.record({DropUndos{file, count}})));
  }
  co_return lost.empty() ? Verdict::kSafe : Verdict::kLost;
}

/// Loads lost ranges from the source again. If that fails, the next review tries again.
Async<UndoLog::Verdict> UndoLog::reload(InodeId file, Source source, std::vector<Mapping> lost) {
  for (const Mapping& mapping : lost) {
    const Status reloaded = co_await reload_(file, source, mapping);
    if (!reloaded) co_return Verdict::kLost;
  }
  co_return Verdict::kTryAgain;
}

Async<std::vector<Mapping>> UndoLog::make_durable(const std::vector<Mapping>& mappings) {
  std::map<NodeId, std::vector<Mapping>> by_primary;
  for (const Mapping& one : mappings)
    by_primary[store::primary_of(one.extent.segment)].push_back(one);
  std::vector<Mapping> lost;
  Status outcome = kDone;
  Gate calls(clock_);
  for (const auto& [primary, its_mappings] : by_primary)
    calls.spawn(keep_first_error(make_durable_at(rpc_, primary, its_mappings, lost), outcome));
  co_await calls.join();
  CO_TRY(outcome);
  co_return lost;
}

bool UndoLog::roll_back(const Inode& file, std::span<const Mapping> lost) {
  const InodeId id = file.attributes.inode;
  Rollback rollback(state_.undos_of(id));
  if (rollback.needs_source()) return false;
  uint64_t size = file.attributes.size;
  Changes changes;
  if (reaches_tail(rollback, lost)) {
    if (!may_roll_back_tail(file, rollback.tail())) return false;
    rollback.restore_tail(id, size, changes);
  }
  for (const Mapping& mapping : lost) rollback.restore(id, mapping, changes);
  if (changes.empty()) return false;

  changes.emplace_back(PutInode{note_rollback(file, lost, size)});
  changes.emplace_back(DropUndos{id, state_.undos_of(id).size()});
  changes.emplace_back(PutUndo{id, rollback.remaining_undo()});
  detach(ignore_result(shard_.record_durably(changes, rollback.superseded())));
  return true;
}

/// Gives the file its source's contents again, all of them unstaged.
bool UndoLog::roll_back_to_source(const Inode& file, std::span<const Mapping> lost) {
  const InodeId id = file.attributes.inode;
  const std::span<const Undo> undos = state_.undos_of(id);
  const Rollback rollback(undos);
  const std::optional<Source>& source = rollback.source();
  if (!source || !rollback.needs_source() || !may_roll_back_tail(file, 0)) return false;

  Attributes attributes = note_rollback(file, lost, source->size);
  attributes.mtime_ns = source->mtime_ns;
  Changes changes{PutInode{attributes}, EraseExtents{id, 0, UINT64_MAX}, PutSource{id, source},
                  DropUndos{id, undos.size()}};
  if (source->size > 0) changes.emplace_back(PutExtent{id, unstaged(attributes, 0, source->size)});
  detach(ignore_result(shard_.record_durably(changes, extents_of(undos))));
  return true;
}

Attributes UndoLog::note_rollback(const Inode& file, std::span<const Mapping> lost, uint64_t size) {
  const InodeId id = file.attributes.inode;
  if (lost_without_crash(rpc_, lost)) state_.inodes.at(id).sync.has_unreported_error = true;
  log::warn("writes to inode {:x} were lost before they were synced, so it has its earlier bytes",
            raw(id));
  Attributes attributes = modified(file.attributes, shard_.now_ns());
  attributes.size = size;
  attributes.unfinished = true;  // So that it never replaces a good copy on backing storage.
  return attributes;
}

/// Rolling the tail back also drops the bytes that have survived there, so no writer may be left
/// who would not learn of it. A writer whose bytes were on a crashed node does learn: it gets EIO
/// from its next sync.
bool UndoLog::may_roll_back_tail(const Inode& file, uint64_t tail) const {
  const auto was_in_crash = [this](const Mapping& mapping) {
    return store::predates_crash(rpc_, mapping.extent.segment);
  };
  return !shard_.orphans().is_open(file.attributes.inode) ||
         std::ranges::all_of(stored_within(file, tail, UINT64_MAX), was_in_crash);
}

}  // namespace cistern::metadata
