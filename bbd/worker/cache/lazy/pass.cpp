#include "bbd/worker/cache/lazy/pass.hpp"

#include <sys/stat.h>

#include <set>

#include "bbd/worker/cache/lazy/conflicts.hpp"
#include "bbd/worker/cache/lazy/removals.hpp"
#include "bbd/worker/client/buffer_tree.hpp"
#include "common/base/checksum.hpp"
#include "stage/copy/directories.hpp"
#include "stage/copy/dispatcher.hpp"

namespace cistern::lazy {
namespace {

using stage::Copy;
using stage::Info;
using stage::Kind;
using stage::Links;

constexpr size_t kMaxUnconfirmed = 4096;

stage::CopyOptions keeping_newer(stage::CopyOptions options) {
  options.keeps_newer = true;
  return options;
}

class Pass {
 public:
  Pass(const stage::Context& staging, fabric::Rpc& rpc, const Location& top,
       const PassOptions& options)
      : staging_(staging),
        clock_(staging.clock),
        rpc_(rpc),
        buffer_(staging.trees.buffer()),
        backing_(staging.trees.backing().files),
        top_(top),
        options_(options),
        copying_{.tag = staging.options.tag, .resumable = true, .is_retry = true},
        dispatcher_(staging, keeping_newer(copying_), problems_),
        removals_(staging, rpc, top) {}

  Task<PassReport> run() {
    const Instant began = clock_.now();
    const auto removed_names = co_await count_removed_names();
    note(status_of(removed_names));
    if (!is_redirected()) note(co_await removals_.gather());
    // The cut-off is taken after the removals are gathered, so that whatever the job finished
    // before those removals is written before them.
    if (options_.min_age) too_recent_from_ns_ = clock_.wall_ns() - options_.min_age->count();
    if (options_.pause > 0s) co_await sleep_for(clock_, options_.pause);
    const Location root = Location::job_files();
    note(co_await visit_entries(root, top_));
    if (!has_copied_) report_.walk_time = clock_.now() - began - options_.pause;
    co_await confirm_all();
    for (const Copy& copy : written_) co_await send(copy);
    co_await confirm_all();
    for (const Location& parent : parents_) {
      if (!problems_.has_failed()) co_await backing_.receiver().sweep(parent, copying_);
    }

    // A file that replaces a removed one may itself have been moved or removed during the walk, and
    // so not copied. Most removals therefore wait for a pass during which no name was removed.
    const auto removed_names_now = co_await count_removed_names();
    const bool no_new_removals =
        removed_names && removed_names_now && *removed_names == *removed_names_now;
    if (options_.last && blocked_ && !problems_.has_failed())
      problems_.note(fail(EIO, "cannot make sure that all is in {}", quote(top_)));
    const bool all = no_new_removals && !blocked_ && options_.min_age.value_or(0s) == 0s;
    const bool removed = co_await removals_.carry_out(all, problems_);
    report_.progressed = report_.progressed || removed;
    std::ranges::move(removals_.take_notices(), std::back_inserter(report_.notices));
    report_.outcome = problems_.outcome();
    co_return report_;
  }

 private:
  [[nodiscard]] bool is_redirected() const { return !options_.redirect.empty(); }

  void note(const Status& status) {
    problems_.note(status);
    blocked_ = blocked_ || !status;
  }

  /// Returns a number that changes with each removal or rename, and with each epoch.
  Async<uint64_t> count_removed_names() {
    const CountChanges request;
    CO_TRY_LET(counts, co_await rpc_.call_all(request));
    uint64_t sum = uint64_t{raw(rpc_.epoch())} << 48U;  // A restarted shard counts afresh.
    for (const ChangeCount& count : counts) sum += count.removed_names;
    co_return sum;
  }

  Async<> visit_entries(const Location& directory, const Location& destination) {
    auto listing = co_await buffer_.scan(directory);
    for (;;) {
      auto page = listing ? Result(std::vector<stage::Entry>()) : listing.error();
      if (listing) page = co_await (*listing)->next();
      if (page.code() == ENOENT) co_return kDone;  // The job has just removed it.
      CO_TRY(page);
      if (page->empty()) co_return kDone;
      for (const stage::Entry& entry : *page) {
        if (!entry.info) {
          if (entry.info.code() != ENOENT) note(entry.info.error());
          continue;
        }
        const Copy copy{join_path(directory, entry.name), join_path(destination, entry.name),
                        *entry.info};
        note(co_await visit(copy));
      }
    }
  }

  Async<> visit(const Copy& copy) {
    const Info& info = copy.info;
    if (info.kind == Kind::kOther) {
      problems_.warn(quote(copy.source) + " is not a file, directory or link; left out");
      co_return kDone;
    }
    const bool untouched = info.origin == fingerprint(copy.destination);
    Result<bool> written_back = true;
    if (!untouched) written_back = co_await is_written_back(copy);
    CO_TRY(written_back);
    if (!*written_back) CO_TRY(co_await write_back(copy));
    if (info.kind == Kind::kDirectory) {
      if (!untouched && *written_back && !is_redirected()) CO_TRY(co_await prepare_directory(copy));
      CO_TRY(co_await visit_entries(copy.source, copy.destination));
      if (problems_.has_failed()) co_return kDone;  // It stays writable for a retry.
    }
    if (untouched || !*written_back || !options_.last || is_redirected()) co_return kDone;
    co_return co_await update_attributes(copy);
  }

  /// Adjusts an existing directory on backing storage before anything is written into it. The job
  /// may have made it writable, or taken permissions away from its group and others.
  Async<> prepare_directory(const Copy& copy) {
    if ((copy.info.permissions & S_IWUSR) != 0)
      CO_TRY(co_await make_writable(backing_, copy.destination));
    if (copy.info.creation.requested != 0) co_return kDone;  // The job made no chmod call.
    auto existing = co_await backing_.stat(copy.destination, Links::kKeep);
    const uint32_t closed = ~copy.info.permissions & (S_IRWXG | S_IRWXO);
    if (!existing || existing->kind != Kind::kDirectory || (existing->permissions & closed) == 0)
      co_return kDone;
    existing->permissions &= ~closed;
    co_return co_await backing_.set_attributes(copy.destination, *existing);
  }

  /// True if backing storage has the inode's contents for this name. An inode has only one source,
  /// so the other names of a hard-linked file are compared with their destinations.
  Async<bool> is_written_back(const Copy& copy) {
    const GetSource request{InodeId{copy.info.identity}};
    CO_TRY_LET(source, co_await rpc_.call(metadata::shard_of(request.inode), request));
    if (!source || source->path == copy.destination.text()) co_return source.has_value();
    if (!source->cached && source->path.starts_with(copy.destination.text() + ".")) co_return true;
    if (copy.info.links == 1) co_return false;
    const auto existing = co_await backing_.stat(copy.destination, Links::kKeep);
    co_return existing&& is_copy_of(*existing, copy.info);
  }

  /// Makes a directory or a link at its destination, or queues a file to be copied there.
  Async<> write_back(const Copy& original) {
    Copy copy{original.source, redirected(original.destination, options_.redirect), original.info};
    if (copy.destination.in_object_store()) {
      co_return fail(
          ENOTSUP,
          "{} is in a cache, which cannot be saved to S3; retry with a directory on a file system",
          quote(copy.source));
    }
    const Kind kind = copy.info.kind;
    if (kind == Kind::kFile && std::cmp_greater_equal(copy.info.version, too_recent_from_ns_)) {
      report_.files_remain = true;
      co_return kDone;
    }
    if (const Location parent = parent_of(copy.destination); parent != last_parent_) {
      const Info umask_alone{.creation = {.umask = copy.info.creation.umask}};
      CO_TRY(co_await backing_.make_directories(parent, umask_alone));
      last_parent_ = parent;
      parents_.insert(parent);
    }
    if (kind == Kind::kFile) {
      CO_TRY_LET(resolved, co_await resolve_conflict(staging_, rpc_, copy, options_.job_is_over));
      report_.files_remain = report_.files_remain || resolved.destination.empty();
      if (resolved.destination.empty()) co_return kDone;
      if (!resolved.warning.empty()) report_.notices.push_back(resolved.warning);
      if (resolved.destination != copy.destination) conflict_names_.insert(resolved.destination);
      copy.destination = resolved.destination;
      copy.replaces_ns = resolved.replaces_ns;
      has_copied_ = true;
      if (copy.info.origin == 0) written_.push_back(copy);
      if (copy.info.origin != 0) co_await send(copy);
      co_return kDone;
    }
    // Nothing is written through a link, and no link replaces data.
    const auto existing = co_await backing_.stat(copy.destination, Links::kKeep);
    if (existing && existing->kind != kind)
      co_return fail(EEXIST, "{} is in the way of {}", quote(copy.destination), quote(copy.source));
    if (kind == Kind::kSymlink) {
      CO_TRY_LET(target, co_await buffer_.read_symlink(copy.source));
      CO_TRY(co_await backing_.receiver().store_symlink(copy, target, copying_));
      CO_TRY(co_await backing_.sync_directory(last_parent_));
    } else if (!existing) {
      CO_TRY(co_await backing_.make_directories(copy.destination, copy.info));
    }
    co_return co_await bind(copy, kind == Kind::kSymlink);
  }

  /// Writes back an inode of which only the attributes have changed. A directory keeps the mtime
  /// that it has on backing storage.
  Async<> update_attributes(const Copy& copy) {
    if (copy.info.kind == Kind::kSymlink) co_return kDone;
    const auto existing = co_await backing_.stat(copy.destination, Links::kKeep);
    if (!existing || existing->kind != copy.info.kind) co_return kDone;
    Info wanted = copy.info;
    if (wanted.kind == Kind::kDirectory) wanted.mtime_ns = existing->mtime_ns;
    if (wanted.kind == Kind::kFile) {
      const GetSource request{InodeId{copy.info.identity}};
      CO_TRY_LET(source, co_await rpc_.call(metadata::shard_of(request.inode), request));
      if (!source || !existing->has_contents_of(client::info_of(*source)))
        co_return kDone;  // Somebody else has changed the file on backing storage.
    }
    if (existing->permissions == wanted.permissions && existing->mtime_ns == wanted.mtime_ns)
      co_return kDone;
    CO_TRY(co_await backing_.set_attributes(copy.destination, wanted));
    co_return co_await bind(copy, true);
  }

  /// Starts to copy a file. A newer file may reach the destination after the conflict was resolved,
  /// so the receiver checks once more.
  Task<> send(const Copy& copy) {
    unconfirmed_.push_back(copy);
    co_await dispatcher_.send(copy);
    if (unconfirmed_.size() == kMaxUnconfirmed) co_await confirm_all();
  }

  /// Waits for the copies under way, and binds the files that have arrived. The stores are synced
  /// first, since bytes that a crash took from a bound file would not become unstaged.
  Task<> confirm_all() {
    co_await dispatcher_.flush();
    const std::vector<Copy> sent = std::exchange(unconfirmed_, {});
    const store::Sync sync_data{false};
    if (!sent.empty()) std::ignore = co_await rpc_.call_all(sync_data);
    for (const Copy& copy : sent) note(co_await confirm(copy));
  }

  /// Binds a file that has arrived and has not changed since. Otherwise a copy that did arrive is
  /// recorded as a former source, so that a later pass may replace or remove it.
  Async<> confirm(const Copy& copy) {
    const auto now = co_await buffer_.stat(copy.source, Links::kKeep);
    const bool same =
        now && now->identity == copy.info.identity && now->version == copy.info.version;
    if (same && now->drain_tag == stage::drain_tag_for(copy.destination))
      co_return co_await bind(copy, true);
    report_.files_remain = true;
    // A file with several names has the drain tag of only the last one to arrive.
    if (same && (copy.info.links == 1 || dispatcher_.has_failed(copy.info))) blocked_ = true;
    const auto existing = co_await backing_.stat(copy.destination, Links::kKeep);
    if (is_redirected() || conflict_names_.contains(copy.destination) || !existing ||
        !is_copy_of(*existing, copy.info))
      co_return kDone;
    const NoteFormer request{client::source_of(copy.destination, *existing, true)};
    co_return co_await rpc_.call(metadata::shard_of(InodeId{copy.info.identity}), request);
  }

  /// Records the copy's destination as the inode's source. `has_attributes` says that the
  /// attributes have been written back too.
  Async<> bind(const Copy& copy, bool has_attributes) {
    if (is_redirected()) co_return kDone;
    CO_TRY_LET(existing, co_await backing_.stat(copy.destination, Links::kKeep));
    // Somebody else may have replaced the copy already. The next pass then tries again.
    if (existing.kind == Kind::kFile && !is_copy_of(existing, copy.info)) co_return kDone;
    const Bind request{
        InodeId{copy.info.identity}, static_cast<int64_t>(copy.info.version),
        has_attributes ? copy.info.ctime_ns : 0,
        client::source_of(copy.destination, existing, !conflict_names_.contains(copy.destination))};
    const Status bound = co_await rpc_.call(metadata::shard_of(request.inode), request);
    report_.progressed = report_.progressed || bound;
    co_return bound.code() == ESTALE || bound.code() == ENOENT ? kDone : bound;
  }

  const stage::Context& staging_;
  Clock& clock_;
  fabric::Rpc& rpc_;
  stage::FileSystem& buffer_;
  stage::FileSystem& backing_;
  const Location& top_;
  const PassOptions& options_;
  stage::CopyOptions copying_;
  stage::Problems problems_{false};
  stage::Dispatcher dispatcher_;
  Removals removals_;
  int64_t too_recent_from_ns_ = INT64_MAX;
  Location last_parent_;
  /// The directories on backing storage that this pass has written into.
  std::set<Location> parents_;
  /// The files that the job has written. They are copied after the files that were only moved,
  /// whose old paths they may take.
  std::vector<Copy> written_;
  /// The files that have been sent since the last confirm_all().
  std::vector<Copy> unconfirmed_;
  /// The other names under which files were written because of a conflict. These do not count as
  /// part of the cache.
  std::set<Location> conflict_names_;
  bool has_copied_ = false;
  /// True if something that the job has finished did not reach backing storage. It may be what
  /// replaces a removed file, so most removals must wait.
  bool blocked_ = false;
  PassReport report_;
};

}  // namespace

Task<PassReport> run_pass(const stage::Context& staging, fabric::Rpc& rpc, const Location& top,
                          const PassOptions& options) {
  Pass pass(staging, rpc, top, options);
  co_return co_await pass.run();
}

}  // namespace cistern::lazy
