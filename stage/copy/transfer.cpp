#include "stage/copy/transfer.hpp"

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/plan/patterns.hpp"
#include "stage/copy/directories.hpp"
#include "stage/copy/leftovers.hpp"
#include "stage/copy/link_targets.hpp"
#include "stage/copy/links.hpp"
#include "stage/copy/wildcards.hpp"
#include "stage/placement.hpp"

namespace cistern::stage {
namespace {

/// Hard links and directories can be finished only after the files before them. Once this many are
/// waiting, the walk pauses to finish them.
constexpr size_t kMaxWaiting = 4096;

CopyOptions options_for(const Context& context, const Staging& staging) {
  CopyOptions options = context.options;
  options.existing = staging.existing;
  options.mode = staging.mode;
  // A checkpoint needs no such check, since it drains into a directory of its own.
  options.keeps_newer = staging.source.in_job_files() && staging.existing != IfExisting::kFail;
  return options;
}

/// One walk over a source. It runs ahead of the copies only as far as the copy pool has room.
class Transfer {
 public:
  Transfer(const Context& context, const Staging& staging)
      : trees_(context.trees),
        staging_(staging),
        from_(trees_.to_read(staging.source)),
        to_(trees_.of(staging.destination)),
        inward_(staging.destination.in_buffer()),
        options_(options_for(context, staging)),
        problems_(inward_),
        dispatcher_(context, options_, problems_),
        linker_(context, options_, dispatcher_, problems_),
        others_(context.directives),
        skips_saved_(context.skips_saved) {}

  Task<Outcome> run() {
    problems_.note(co_await visit_top());
    co_await catch_up();
    Outcome outcome = problems_.outcome();
    outcome.found_nothing = found_nothing_;
    co_return outcome;
  }

 private:
  struct Directory {
    Copy copy;
    /// True if this transfer has made the directory, and so gives it its attributes.
    bool made = false;
    /// The directory's earlier attributes, if it existed and had to be made writable.
    std::optional<Info> opened{};
  };

  /// A directory that the walk is in. Its destination is made once something is to go there.
  struct Level {
    Directory directory;
    Level* parent = nullptr;
    /// The path from the top of the source.
    std::string path{};
    Verdict verdict = Verdict::kIncluded;
    /// How many levels it is below the top, or below the last link that the walk has followed.
    size_t depth = 0;
    /// The result of making the destination. Empty until that has been tried.
    std::optional<Status> destination_status{};
  };

  /// Only the top of the source is followed if it is a link.
  Async<> visit_top() {
    CO_TRY_LET(found, co_await from_.stat(staging_.source, Links::kFollow));
    const Info info = co_await with_umask(from_, staging_.source, found);
    const Copy copy{staging_.source, staging_.destination, info};
    if (info.kind == Kind::kDirectory) {
      Level top{.directory = {copy}, .verdict = verdict_on_top(staging_.patterns)};
      CO_TRY(co_await visit_directory(top));
      co_return top.destination_status ? kDone : note_no_match();
    }
    const Location parent = parent_of(copy.destination);
    CO_TRY(co_await to_.make_directories(parent, info));
    if (!inward_) CO_TRY(co_await dispatcher_.check_shared(parent));
    to_finish_.push_back({{.destination = parent}});
    co_return co_await visit_leaf(copy);
  }

  Async<> visit_directory(Level& level) {
    CO_TRY_LET(listing, co_await from_.scan(level.directory.copy.source));
    if (level.verdict == Verdict::kIncluded) CO_TRY(co_await ensure_destination(level));
    const Status visited = co_await visit_entries(level, *listing);
    if (level.destination_status && *level.destination_status)
      to_finish_.push_back(level.directory);
    co_return visited;
  }

  Async<> visit_entries(Level& level, Listing& listing) {
    for (;;) {
      CO_TRY_LET(page, co_await listing.next());
      if (page.empty()) co_return kDone;
      for (const Entry& entry : page) {
        if (problems_.has_given_up() || (level.destination_status && !*level.destination_status))
          co_return kDone;
        problems_.note(co_await visit_entry(level, entry));
        if (to_finish_.size() + linker_.queued() >= kMaxWaiting) co_await catch_up();
      }
    }
  }

  Async<> visit_entry(Level& level, const Entry& entry) {
    const std::string path = level.path.empty() ? entry.name : join_path(level.path, entry.name);
    const Kind kind = entry.info ? entry.info->kind : Kind::kOther;
    const Verdict verdict = judge(staging_.patterns, level.verdict, path, kind == Kind::kDirectory);
    if (verdict < Verdict::kNotIncluded) co_return kDone;
    CO_TRY(entry.info);
    const Copy& here = level.directory.copy;
    Copy copy{join_path(here.source, entry.name), join_path(here.destination, entry.name),
              *entry.info};
    if (kind == Kind::kSymlink) {
      CO_TRY_LET(followed, co_await visit_symlink(level, path, verdict, copy));
      if (!followed) co_return kDone;
    }
    if (copy.info.kind == Kind::kDirectory) {
      Level below{{copy}, &level, path, verdict, kind == Kind::kSymlink ? 0 : level.depth + 1};
      co_return co_await visit_directory(below);
    }
    if (verdict != Verdict::kIncluded) co_return kDone;
    CO_TRY(co_await ensure_destination(level));
    co_return co_await visit_leaf(copy);
  }

  /// Copies a link as a link, if the copy can lead to the same thing. Otherwise returns true, and
  /// changes `copy` to describe what the link points to.
  Async<bool> visit_symlink(Level& level, const std::string& path, Verdict verdict, Copy& copy) {
    const size_t wildcards = staging_.patterns.wildcards.size();
    const auto levels = static_cast<size_t>(std::ranges::count(path, '/')) + 1;
    if (levels < wildcards) co_return co_await follow(copy);  // As a shell would.
    if (verdict != Verdict::kIncluded) co_return false;
    CO_TRY_LET(target, co_await from_.read_symlink(copy.source));
    // A directory that a wildcard has matched counts as the top of a tree too.
    if (leaves_tree(target, std::min(level.depth, levels - wildcards - 1)) ||
        (levels == wildcards && !target.starts_with('/'))) {
      const auto kept = co_await find_target(level, copy, target);
      if (kept) target = *kept;
      bool followed = false;
      if (!kept) followed = co_await follow(copy);
      if (followed) co_return true;
      if (!kept) problems_.warn(fmt::format("the link {} leads nowhere", quote(copy.source)));
    }
    CO_TRY(co_await ensure_destination(level));
    CO_TRY(co_await linker_.store_symlink(copy, target));
    CO_TRY(co_await bind_if_cached(copy));
    co_return false;
  }

  /// Returns the target for the copy of a link that leaves the tree. Empty if what the link points
  /// to should be copied in its place.
  Task<std::optional<std::string>> find_target(const Level& level, const Copy& link,
                                               const std::string& target) {
    const Location named = co_await from_.real_path(link.source);
    // In a cache, as on backing storage, a write through the link must change the file itself.
    if (staging_.mode == Mode::kCache) co_return named.text();
    std::vector<Staging> copied{staging_};
    for (const Level* top = &level; top != nullptr; top = top->parent) {
      if (top->depth > 0) continue;
      const Copy& directory = top->directory.copy;
      const Location real = co_await from_.real_path(directory.source);
      // If the link points to its own ancestor, a copy of that would hold the link again.
      if (named != real && is_within(real, named)) co_return inward_ ? named.text() : target;
      if (top->parent != nullptr)
        copied.push_back({.source = real, .destination = directory.destination});
    }
    copied.insert(copied.end(), others_.begin(), others_.end());
    co_return co_await retarget(trees_, link, target, copied);
  }

  Task<bool> follow(Copy& link) {
    const auto named = co_await from_.stat(link.source, Links::kFollow);
    if (named) link.info = *named;
    co_return static_cast<bool>(named);
  }

  Async<> visit_leaf(const Copy& copy) {
    if (copy.info.kind != Kind::kFile) {
      problems_.warn(
          fmt::format("{} is not a file, directory or link; left out", quote(copy.source)));
      co_return kDone;
    }
    if (skips_saved_ && !is_only_copy(copy.info)) co_return kDone;
    const bool unfinished = !inward_ && copy.info.unfinished && copy.info.origin == 0;
    // With when=closed, a name at the destination must mean that the file is whole.
    bool partial = unfinished && staging_.when_closed;
    if (unfinished && !partial && !is_tagged(copy))
      partial = co_await would_lose_data(trees_, copy);
    if (partial) {
      const auto diverted = as_partial(copy);
      problems_.warn(diverted.second);
      co_await dispatcher_.send(diverted.first);
      co_return kDone;
    }
    const std::optional<Info> there = co_await find_counterpart(copy);
    if (!there) {
      // In a cache, each name is bound to its own backing path, so hard links are not kept.
      if (staging_.mode == Mode::kCache || !linker_.queue_if_linked(copy))
        co_await dispatcher_.send(copy);
    } else if (there->size == copy.info.size && staging_.mode != Mode::kCache) {
      // Its other names can be links to it, unless it has been edited there.
      if (there->mtime_ns == copy.info.mtime_ns || is_tagged(copy)) linker_.queue_if_linked(copy);
    }
    co_return kDone;
  }

  /// Returns the attributes of the file at the destination, if there is no need to copy this one:
  /// an earlier attempt has copied it, or it came from there and the job did not change it.
  Task<std::optional<Info>> find_counterpart(const Copy& copy) {
    const Info& info = copy.info;
    const bool known =
        !inward_ && (info.origin == fingerprint(copy.destination) || is_tagged(copy));
    // A file with several names has only one of them as its origin.
    const bool possible = inward_ ? options_.resumable : info.origin != 0 && info.links > 1;
    if (!known && !possible) co_return std::nullopt;
    const auto there = co_await to_.stat(copy.destination, Links::kFollow);
    if (!there) co_return std::nullopt;
    const bool alike = there->size == info.size && there->mtime_ns == info.mtime_ns &&
                       (inward_ ? there->origin == fingerprint(copy.source) : there->links > 1);
    Result<bool> same = known || alike;
    if (!known && alike && !inward_)
      same = co_await have_same_contents(from_, copy.source, to_, copy.destination);
    co_return same && *same ? std::optional(*there) : std::nullopt;
  }

  [[nodiscard]] bool is_tagged(const Copy& copy) const {
    return options_.resumable && copy.info.drain_tag == drain_tag_for(copy.destination);
  }

  Async<> ensure_destination(Level& level) {
    if (level.destination_status) co_return *level.destination_status;
    level.destination_status = co_await make_destination(level);
    co_return level.destination_status.value_or(kDone);
  }

  Async<> make_destination(Level& level) {
    if (level.parent != nullptr) CO_TRY(co_await ensure_destination(*level.parent));
    const Copy& copy = level.directory.copy;
    CO_TRY_LET(made, co_await dispatcher_.make_directory(copy));
    if (level.parent == nullptr && !inward_)
      CO_TRY(co_await dispatcher_.check_shared(copy.destination));
    if (made && options_.resumable && copy.source.in_buffer())
      co_await trees_.buffer().set_drain_tag(copy.info, drain_tag_for(copy.destination));
    // Before the job has started, every directory in the buffer was made by the stage-in.
    const bool made_before =
        inward_ ? options_.resumable && copy.destination != Location::job_files() : is_tagged(copy);
    level.directory.made = made || made_before;
    // Write into a read-only directory, as rsync does. But if the top of the destination is
    // read-only and the job's directory is not, its owner has locked it, and it stays so.
    if (!made && !inward_ && (level.parent != nullptr || !is_open_to_owner(copy.info)))
      level.directory.opened = co_await grant_owner_access(to_, copy.destination);
    co_return kDone;
  }

  /// Waits for the copies so far, and then finishes the links and directories that depend on them.
  Task<> catch_up() {
    co_await dispatcher_.flush();
    co_await linker_.make_queued_links();
    co_await dispatcher_.flush();
    const std::vector<Directory> to_finish = std::exchange(to_finish_, {});
    for (const Directory& directory : to_finish) problems_.note(co_await finish(directory));
  }

  Async<> finish(const Directory& directory) {
    const Location& path = directory.copy.destination;
    // After a failure, the next attempt may resume a large file's temporary file.
    if (!problems_.has_failed()) co_await to_.receiver().sweep(path, options_);
    if (!inward_) CO_TRY(co_await to_.sync_directory(path));
    if (directory.opened) co_return co_await restore_permissions(to_, path, *directory.opened);
    if (!directory.made) co_return kDone;
    // Left writable after a failure, or a retry could not finish its contents.
    const Info info =
        problems_.has_failed() ? opened_to_owner(directory.copy.info) : directory.copy.info;
    CO_TRY(co_await to_.set_directory_attributes(path, info));
    co_return co_await bind_if_cached(directory.copy);
  }

  Async<> bind_if_cached(const Copy& copy) {
    if (staging_.mode != Mode::kCache) co_return kDone;
    co_return co_await trees_.buffer().bind(copy);
  }

  Status note_no_match() {
    const std::string source = quote(written_source(staging_));
    const Error nothing = staging_.patterns.include.empty()
                              ? fail(ENOENT, "nothing matches {}", source)
                              : fail(ENOENT, "nothing in {} matches include=", source);
    if (staging_.missing == IfMissing::kFail) return nothing;
    found_nothing_ = staging_.missing == IfMissing::kWarn;
    if (found_nothing_) problems_.warn(nothing.message);
    return kDone;
  }

  const Trees& trees_;
  const Staging& staging_;
  ReadableTree& from_;
  Tree& to_;
  bool inward_;
  CopyOptions options_;
  Problems problems_;
  Dispatcher dispatcher_;
  Linker linker_;
  std::span<const Staging> others_;
  bool skips_saved_;
  bool found_nothing_ = false;
  /// The directories that the walk has left. Children come before their parents, since finishing a
  /// directory may make it read-only.
  std::vector<Directory> to_finish_;
};

}  // namespace

Task<Outcome> transfer(const Context& context, const Staging& staging) {
  Transfer walk(context, staging);
  co_return co_await walk.run();
}

Async<> transfer_whole(const Context& context, const Staging& staging) {
  const Outcome copied = co_await transfer(context, staging);
  if (copied.failure.empty()) co_return kDone;
  co_return Error{EIO, std::string(split(copied.failure, '\n').front())};
}

}  // namespace cistern::stage
