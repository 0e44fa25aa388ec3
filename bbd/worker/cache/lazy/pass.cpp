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
        dispatcher_(staging, keeping_newer(copying_), findings_),
        removals_(staging, rpc, top) {}

  Task<PassReport> run() {
    const Instant began = clock_.now();
    const auto departures = co_await count_departures();
    note(status_of(departures));
    if (!is_rescue()) note(co_await removals_.gather());
    // So whatever was finished before those removals is written before them.
    if (options_.youth) young_from_ns_ = clock_.wall_ns() - options_.youth->count();
    if (options_.pause > 0s) co_await sleep_for(clock_, options_.pause);
    const Location root = Location::job_files();
    note(co_await visit_entries(root, top_));
    if (!has_copied_) report_.walking = clock_.now() - began - options_.pause;
    co_await confirm_all();
    for (const Copy& copy : written_) co_await send(copy);
    co_await confirm_all();
    for (const Location& parent : parents_) {
      if (!findings_.has_failed()) co_await backing_.receiver().sweep(parent, copying_);
    }

    // What a removal made way for may have been moved or removed in turn, before it was copied.
    const auto departures_now = co_await count_departures();
    const bool calm = departures && departures_now && *departures == *departures_now;
    if (options_.last && blocked_ && !findings_.has_failed())
      findings_.note(fail(EIO, "cannot make sure that all is in {}", quote(top_)));
    const bool all = calm && !blocked_ && options_.youth.value_or(0s) == 0s;
    const bool removed = co_await removals_.carry_out(all, findings_);
    report_.progressed = report_.progressed || removed;
    std::ranges::move(removals_.take_forgone(), std::back_inserter(report_.notices));
    report_.outcome = findings_.outcome();
    co_return report_;
  }

 private:
  [[nodiscard]] bool is_rescue() const { return !options_.redirect.empty(); }

  void note(const Status& status) {
    findings_.note(status);
    blocked_ = blocked_ || !status;
  }

  Async<uint64_t> count_departures() {
    const CountChanges request;
    CO_TRY_LET(counts, co_await rpc_.call_all(request));
    uint64_t sum = uint64_t{raw(rpc_.epoch())} << 48U;  // A restarted shard counts afresh.
    for (const ChangeCount& count : counts) sum += count.departures;
    co_return sum;
  }

  Async<> visit_entries(const Location& directory, const Location& place) {
    auto listing = co_await buffer_.scan(directory);
    for (;;) {
      auto page = listing ? Result(std::vector<stage::Entry>()) : listing.error();
      if (listing) page = co_await (*listing)->next();
      if (page.code() == ENOENT) co_return kDone;  // The job goes on meanwhile.
      CO_TRY(page);
      if (page->empty()) co_return kDone;
      for (const stage::Entry& entry : *page) {
        if (!entry.info) {
          if (entry.info.code() != ENOENT) note(entry.info.error());
          continue;
        }
        const Copy copy{join_path(directory, entry.name), join_path(place, entry.name),
                        *entry.info};
        note(co_await visit(copy));
      }
    }
  }

  Async<> visit(const Copy& copy) {
    const Info& info = copy.info;
    if (info.kind == Kind::kOther) {
      findings_.warn(quote(copy.source) + " is not a file, directory or link; left out");
      co_return kDone;
    }
    const bool untouched = info.origin == fingerprint(copy.destination);
    Result<bool> placed = true;
    if (!untouched) placed = co_await is_placed(copy);
    CO_TRY(placed);
    if (!*placed) CO_TRY(co_await place(copy));
    if (info.kind == Kind::kDirectory) {
      if (!untouched && *placed && !is_rescue()) CO_TRY(co_await prepare_directory(copy));
      CO_TRY(co_await visit_entries(copy.source, copy.destination));
      if (findings_.has_failed()) co_return kDone;  // It stays writable for a retry.
    }
    if (untouched || !*placed || !options_.last || is_rescue()) co_return kDone;
    co_return co_await restamp(copy);
  }

  /// Before anything goes into one that is there already: the job may have opened it, or closed it
  /// to others.
  Async<> prepare_directory(const Copy& copy) {
    if ((copy.info.permissions & S_IWUSR) != 0)
      CO_TRY(co_await let_write(backing_, copy.destination));
    if (copy.info.creation.requested != 0) co_return kDone;  // It has had no chmod.
    auto there = co_await backing_.stat(copy.destination, Links::kKeep);
    const uint32_t closed = ~copy.info.permissions & (S_IRWXG | S_IRWXO);
    if (!there || there->kind != Kind::kDirectory || (there->permissions & closed) == 0)
      co_return kDone;
    there->permissions &= ~closed;
    co_return co_await backing_.stamp(copy.destination, *there);
  }

  /// Whether its contents are there. A file stands for one path, even if it has several names.
  Async<bool> is_placed(const Copy& copy) {
    const GetSource request{InodeId{copy.info.identity}};
    CO_TRY_LET(source, co_await rpc_.call(metadata::shard_of(request.inode), request));
    if (!source || source->path == copy.destination.text()) co_return source.has_value();
    if (!source->cached && source->path.starts_with(copy.destination.text() + ".")) co_return true;
    if (copy.info.links == 1) co_return false;
    const auto there = co_await backing_.stat(copy.destination, Links::kKeep);
    co_return there&& is_copy_of(*there, copy.info);
  }

  Async<> place(const Copy& original) {
    Copy copy{original.source, redirected(original.destination, options_.redirect), original.info};
    if (copy.destination.in_object_store()) {
      co_return fail(
          ENOTSUP,
          "{} is in a cache, which cannot be saved to S3; retry with a directory on a file system",
          quote(copy.source));
    }
    const Kind kind = copy.info.kind;
    if (kind == Kind::kFile && std::cmp_greater_equal(copy.info.version, young_from_ns_)) {
      report_.left_some = true;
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
      report_.left_some = report_.left_some || resolved.destination.empty();
      if (resolved.destination.empty()) co_return kDone;
      if (!resolved.warning.empty()) report_.notices.push_back(resolved.warning);
      if (resolved.destination != copy.destination) diverted_.insert(resolved.destination);
      copy.destination = resolved.destination;
      copy.replaces_ns = resolved.replaces_ns;
      has_copied_ = true;
      if (copy.info.origin == 0) written_.push_back(copy);
      if (copy.info.origin != 0) co_await send(copy);
      co_return kDone;
    }
    // Nothing is written through a link, and no link takes the place of data.
    const auto there = co_await backing_.stat(copy.destination, Links::kKeep);
    if (there && there->kind != kind)
      co_return fail(EEXIST, "{} is in the way of {}", quote(copy.destination), quote(copy.source));
    if (kind == Kind::kSymlink) {
      CO_TRY_LET(target, co_await buffer_.read_symlink(copy.source));
      CO_TRY(co_await backing_.receiver().store_symlink(copy, target, copying_));
      CO_TRY(co_await backing_.sync_directory(last_parent_));
    } else if (!there) {
      CO_TRY(co_await backing_.make_directories(copy.destination, copy.info));
    }
    co_return co_await bind(copy, kind == Kind::kSymlink);
  }

  /// For what has only had its attributes changed. A directory keeps the time that it has there.
  Async<> restamp(const Copy& copy) {
    if (copy.info.kind == Kind::kSymlink) co_return kDone;
    const auto there = co_await backing_.stat(copy.destination, Links::kKeep);
    if (!there || there->kind != copy.info.kind) co_return kDone;
    Info wanted = copy.info;
    if (wanted.kind == Kind::kDirectory) wanted.mtime_ns = there->mtime_ns;
    if (wanted.kind == Kind::kFile) {
      const GetSource request{InodeId{copy.info.identity}};
      CO_TRY_LET(source, co_await rpc_.call(metadata::shard_of(request.inode), request));
      if (!source || !there->has_contents_of(client::info_of(*source)))
        co_return kDone;  // It is somebody else's by now.
    }
    if (there->permissions == wanted.permissions && there->mtime_ns == wanted.mtime_ns)
      co_return kDone;
    CO_TRY(co_await backing_.stamp(copy.destination, wanted));
    co_return co_await bind(copy, true);
  }

  /// A newer file may arrive after the conflict was resolved, so the receiver looks once more.
  Task<> send(const Copy& copy) {
    unconfirmed_.push_back(copy);
    co_await dispatcher_.send(copy);
    if (unconfirmed_.size() == kMaxUnconfirmed) co_await confirm_all();
  }

  /// A file's own bytes are synced first, since a crash would not make them unstaged.
  Task<> confirm_all() {
    co_await dispatcher_.settle();
    const std::vector<Copy> sent = std::exchange(unconfirmed_, {});
    const store::Sync bytes{false};
    if (!sent.empty()) std::ignore = co_await rpc_.call_all(bytes);
    for (const Copy& copy : sent) note(co_await confirm(copy));
  }

  Async<> confirm(const Copy& copy) {
    const auto now = co_await buffer_.stat(copy.source, Links::kKeep);
    const bool same =
        now && now->identity == copy.info.identity && now->version == copy.info.version;
    if (same && now->drain_tag == stage::drain_tag_for(copy.destination))
      co_return co_await bind(copy, true);
    report_.left_some = true;
    // Of a file's names, only the last to arrive has its mark.
    if (same && (copy.info.links == 1 || dispatcher_.has_failed(copy.info))) blocked_ = true;
    const auto there = co_await backing_.stat(copy.destination, Links::kKeep);
    if (is_rescue() || diverted_.contains(copy.destination) || !there ||
        !is_copy_of(*there, copy.info))
      co_return kDone;
    const NoteFormer request{client::source_of(copy.destination, *there, true)};
    co_return co_await rpc_.call(metadata::shard_of(InodeId{copy.info.identity}), request);
  }

  Async<> bind(const Copy& copy, bool has_attributes) {
    if (is_rescue()) co_return kDone;
    CO_TRY_LET(there, co_await backing_.stat(copy.destination, Links::kKeep));
    // Somebody else may have been quicker. The next pass goes again.
    if (there.kind == Kind::kFile && !is_copy_of(there, copy.info)) co_return kDone;
    const Bind request{
        InodeId{copy.info.identity}, static_cast<int64_t>(copy.info.version),
        has_attributes ? copy.info.ctime_ns : 0,
        client::source_of(copy.destination, there, !diverted_.contains(copy.destination))};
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
  stage::Findings findings_{false};
  stage::Dispatcher dispatcher_;
  Removals removals_;
  int64_t young_from_ns_ = INT64_MAX;
  Location last_parent_;
  /// The directories that it has written into.
  std::set<Location> parents_;
  /// These go after the files that were only moved, whose old places they may take.
  std::vector<Copy> written_;
  std::vector<Copy> unconfirmed_;
  /// The names beside their own to which files have gone. The cache does not stand for these.
  std::set<Location> diverted_;
  bool has_copied_ = false;
  /// Something that the job has finished is not there, and may be what a removal made way for.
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
