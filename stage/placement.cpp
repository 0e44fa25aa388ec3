#include "stage/placement.hpp"

#include "common/base/text.hpp"
#include "stage/name_lock.hpp"

namespace cistern::stage {
namespace {

/// How far ahead another node's clock may be.
constexpr int64_t kMaxClockSkewNs = 60'000'000'000;

/// A rename that gives EEXIST if `to` exists. Without hard links it has to check first, which is
/// not atomic.
Async<> rename_to_free(FileSystem& tree, const Location& from, const Location& to) {
  const Status linked = co_await tree.link(from, to);
  if (linked) co_return co_await tree.remove(from);
  if (linked.code() != ENOTSUP) co_return linked;
  const auto taken = co_await tree.stat(to, Links::kKeep);
  if (taken.code() != ENOENT) co_return taken ? fail(EEXIST) : taken.error();
  co_return co_await tree.rename(from, to);
}

/// Renames `file` to the first free name for a backup of `path`, and returns that name.
Async<Location> rename_to_backup(FileSystem& tree, const Location& file, const Location& path) {
  for (uint32_t number = 1;; ++number) {
    const Location aside = backup_name(path, number);
    const Status moved = co_await rename_to_free(tree, file, aside);
    if (moved) co_return aside;
    if (moved.code() != EEXIST) co_return moved.error();
  }
}

Async<> back_up_and_place(FileSystem& tree, const Location& temp_file,
                          const Location& destination) {
  CO_TRY_LET(there, co_await tree.stat(destination, Links::kKeep));
  if (there.kind == Kind::kDirectory) co_return fail(EISDIR).within(quote(destination));
  CO_TRY_LET(aside, co_await rename_to_backup(tree, temp_file, destination));
  const Status swapped = co_await tree.exchange(aside, destination);
  if (swapped) co_return kDone;
  // Without an exchange, the destination is missing between the last two renames.
  CO_TRY(co_await tree.rename(aside, temp_file));
  CO_TRY(co_await rename_to_backup(tree, destination, destination));
  co_return co_await rename_to_free(tree, temp_file, destination);
}

Async<> take_name(FileSystem& tree, const Location& temp_file, const Location& destination,
                  IfExisting existing) {
  if (existing == IfExisting::kReplace) co_return co_await tree.rename(temp_file, destination);
  const Status placed = co_await rename_to_free(tree, temp_file, destination);
  if (placed.code() != EEXIST) co_return placed;
  const auto same = co_await have_same_contents(tree, temp_file, tree, destination);
  if (same && *same) co_return co_await tree.remove(temp_file);
  if (existing == IfExisting::kFail) co_return in_the_way(destination);
  co_return co_await back_up_and_place(tree, temp_file, destination);
}

/// True if the first `length` bytes of two files are the same.
Async<bool> have_same_prefix(ReadableTree& tree, const Location& one, ReadableTree& other_tree,
                             const Location& other, uint64_t length) {
  CO_TRY_LET(our_file, co_await tree.open_to_read(one));
  CO_TRY_LET(their_file, co_await other_tree.open_to_read(other));
  Bytes our_bytes;
  Bytes their_bytes;
  for (uint64_t at = 0; at < length; at += kMiB) {
    our_bytes.resize(std::min(length - at, kMiB));
    their_bytes.resize(our_bytes.size());
    CO_TRY(co_await our_file->read(at, our_bytes));
    CO_TRY(co_await their_file->read(at, their_bytes));
    if (text_of(our_bytes) != text_of(their_bytes)) co_return false;
  }
  co_return true;
}

/// True if `there` was put at the destination by another attempt at this very copy, such as one on
/// a worker that was taken for dead. That file stays, since a cache may have recorded it as the
/// source of its own file.
Task<bool> is_duplicate(FileSystem& tree, const Location& temp_file, const Copy& copy,
                        const Info& there) {
  if (there.kind != Kind::kFile || there.size != copy.info.size ||
      there.ctime_ns <= copy.info.ctime_ns) {
    co_return false;
  }
  const auto ours = co_await tree.stat(temp_file, Links::kKeep);
  if (!ours || ours->mtime_ns != there.mtime_ns || ours->permissions != there.permissions)
    co_return false;
  const auto same = co_await have_same_prefix(tree, temp_file, tree, copy.destination, there.size);
  co_return same && *same;
}

}  // namespace

Async<bool> have_same_contents(ReadableTree& tree, const Location& one, ReadableTree& other_tree,
                               const Location& other) {
  CO_TRY_LET(ours, co_await tree.stat(one, Links::kKeep));
  CO_TRY_LET(theirs, co_await other_tree.stat(other, Links::kKeep));
  if (ours.kind != theirs.kind || ours.size != theirs.size) co_return false;
  if (ours.kind != Kind::kSymlink)
    co_return co_await have_same_prefix(tree, one, other_tree, other, ours.size);
  CO_TRY_LET(our_target, co_await tree.read_symlink(one));
  CO_TRY_LET(their_target, co_await other_tree.read_symlink(other));
  co_return our_target == their_target;
}

Task<bool> would_lose_data(const Trees& trees, const Copy& copy) {
  if (!copy.info.unfinished || copy.info.origin != 0) co_return false;
  Tree& to = trees.of(copy.destination);
  const auto there = co_await to.stat(copy.destination, Links::kFollow);
  if (!there) co_return there.code() != ENOENT;
  if (there->kind != Kind::kFile || there->size > copy.info.size) co_return true;
  const auto grown = co_await have_same_prefix(trees.to_read(copy.source), copy.source, to,
                                               copy.destination, there->size);
  co_return !grown || !*grown;
}

std::pair<Copy, std::string> as_partial(const Copy& copy) {
  const Copy partial{copy.source, copy.destination.with_suffix(".partial"), copy.info};
  return {partial, fmt::format("{} was never closed by its writer, or a write to it failed, and so "
                               "it goes to {}; rename that if it is good",
                               quote(copy.source), quote(partial.destination))};
}

int64_t last_written_ns(const Info& info) { return std::max(info.mtime_ns, info.written_ns); }

bool is_newer(const Info& there, const Info& ours) {
  return there.kind != Kind::kDirectory && last_written_ns(there) > ours.ctime_ns;
}

bool is_newer(const Info& there, const Info& ours, int64_t now_ns) {
  return is_newer(there, ours) && last_written_ns(there) < now_ns + kMaxClockSkewNs;
}

bool supersedes(const Info& there, const Copy& copy) {
  return is_newer(there, copy.info) && last_written_ns(there) > copy.replaces_ns;
}

Error superseded(const Location& path) { return fail(EALREADY, "{} is newer", quote(path)); }

Async<BackupTarget> find_backup_target(const Trees& trees, const Copy& copy) {
  Tree& to = trees.of(copy.destination);
  for (uint32_t number = 0;; ++number) {
    const Location name = number == 0 ? copy.destination : backup_name(copy.destination, number);
    const auto there = co_await to.stat(name, Links::kKeep);
    if (there.code() == ENOENT) co_return BackupTarget{name};
    CO_TRY(there);
    if (there->kind != Kind::kFile || there->size != copy.info.size) continue;
    const auto same =
        co_await have_same_prefix(trees.to_read(copy.source), copy.source, to, name, there->size);
    if (same && *same) co_return BackupTarget{name, true};
  }
}

std::string kept_both_warning(const Copy& copy, const Location& beside) {
  return fmt::format("{} was written after {}, and so stays; this job's file is {}",
                     quote(copy.destination), quote(copy.source), quote(beside));
}

Async<Location> back_up(FileSystem& tree, const Location& path) {
  return rename_to_backup(tree, path, path);
}

Async<> rename_into_place(FileSystem& tree, const Location& temp_file, const Copy& copy,
                          const CopyOptions& options) {
  if (!options.keeps_newer)
    co_return co_await take_name(tree, temp_file, copy.destination, options.existing);
  const Status linked = co_await tree.link(temp_file, copy.destination);
  if (linked) co_return co_await tree.remove(temp_file);

  // Whoever breaks the lock can remove the file only if it has a temporary name in the
  // destination's directory. For any other file, the lock gets a name that no file has.
  const bool is_temporary = name_of(temp_file).starts_with(temporary_prefix(options));
  NameLock lock(tree, copy.destination,
                is_temporary ? name_of(temp_file) : temporary_prefix(options) + unique_suffix());
  co_await lock.acquire();
  const auto there = co_await tree.stat(copy.destination, Links::kKeep);
  Status placed = superseded(copy.destination);
  if (!there || !supersedes(*there, copy)) {
    bool has_arrived = false;
    if (there) has_arrived = co_await is_duplicate(tree, temp_file, copy, *there);
    auto placing = has_arrived ? tree.remove(temp_file)
                               : take_name(tree, temp_file, copy.destination, options.existing);
    placed = co_await placing;
  }
  const bool was_broken = co_await lock.release();
  if (was_broken && placed.code() == ENOENT) co_return superseded(copy.destination);
  co_return placed;
}

}  // namespace cistern::stage
