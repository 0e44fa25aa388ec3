#include "stage/reconcile/replay.hpp"

#include "common/base/checksum.hpp"
#include "stage/copy/directives.hpp"
#include "stage/copy/directories.hpp"
#include "stage/copy/link_targets.hpp"
#include "stage/copy/links.hpp"
#include "stage/placement.hpp"

namespace cistern::stage {

/// One call of replay(). It first starts the copies for all the changes, and then publishes each
/// change in order.
class Replayer::Batch {
 public:
  explicit Batch(Replayer& replayer)
      : replayer_(replayer),
        trees_(replayer.context_.trees),
        to_(trees_.backing().files),
        options_{.tag = replayer.context_.options.tag,
                 .part_bytes = replayer.context_.options.part_bytes},
        dispatcher_(replayer.context_, options_, problems_) {}

  Async<> run(std::span<const Change> changes) {
    std::vector<Step> steps;
    Status prepared = kDone;
    for (const Change& change : changes) {
      Step step{.change = &change};
      prepared = co_await prepare(step);
      if (!prepared) break;
      steps.push_back(std::move(step));
    }
    co_await dispatcher_.flush();
    const Status published = co_await publish_all(steps);
    const Status synced = co_await sync_last();
    if (synced) {
      for (const Move* move : arrived_)
        co_await trees_.buffer().set_drain_tag(move->item->info, drain_tag_for(move->destination));
    }
    for (const auto& [scratch_parent, scratch] : scratches_) {
      const Status removed = co_await remove_all(to_, scratch);
      if (!removed) replayer_.scratch_parents_.erase(scratch_parent);
    }
    for (const auto& [path, before] : opened_)
      std::ignore = co_await restore_permissions(to_, path, before);
    CO_TRY(published);
    co_return synced ? prepared : synced;
  }

 private:
  /// One file or link that is to be put at its destination.
  struct Move {
    const Item* item = nullptr;
    Location destination;
    /// Where its bytes will be when it is published: in the scratch directory, under its old name
    /// at the destination, or already in place.
    Location current_path{};
  };

  /// One change, with its paths on backing storage.
  struct Step {
    const Change* change = nullptr;
    Location destination{};
    /// The old path at the destination, after a rename within the directive's source.
    Location from{};
    Location scratch{};
    std::vector<Move> moves{};

    [[nodiscard]] bool is_directory() const { return change->items.front().path != change->path; }
  };

  Async<> prepare(Step& step) {
    const Change& change = *step.change;
    const Staging& directive = *change.directive;
    const Kind kind = step.is_directory() ? Kind::kDirectory : Kind::kFile;
    step.destination = co_await replayer_.destination_of(directive, change.path, kind);
    if (is_within(change.from, directive.source) && change.from != directive.source)
      step.from = co_await replayer_.destination_of(directive, change.from, kind);
    CO_TRY_LET(scratch, co_await scratch_for(step));
    step.scratch = scratch;
    for (const Item& item : change.items) {
      const std::string rest = item.path.suffix_after(change.path);
      Move& move = step.moves.emplace_back(&item, step.destination.with_suffix(rest));
      if (!step.from.empty() && will_have(step.from.with_suffix(rest), item)) {
        move.current_path = step.from.with_suffix(rest);
        expected_[move.current_path] = {};
      } else if (!step.is_directory() && will_have(move.destination, item)) {
        move.current_path = move.destination;
      } else {
        move.current_path = join_path(scratch, std::to_string(replayer_.next_name_++));
        const Copy copy{item.source, move.current_path, item.info};
        if (item.info.kind == Kind::kFile) co_await dispatcher_.send(copy);
      }
      expected_[move.destination] = identity_of(item.info);
    }
    co_return kDone;
  }

  /// True if `path` will hold this version of `item` after the steps prepared so far.
  [[nodiscard]] bool will_have(const Location& path, const Item& item) const {
    const auto& known = expected_.contains(path) ? expected_ : replayer_.published_;
    const auto found = known.find(path);
    return found != known.end() && found->second == identity_of(item.info);
  }

  /// Returns the scratch directory for a step, and makes it if need be. It is in the nearest
  /// directory that was there before the job, since a file takes its group and its ACL from where
  /// it is made.
  Async<Location> scratch_for(const Step& step) {
    const Change& change = *step.change;
    const bool is_top = change.path == change.directive->source;
    const Location top = is_top && !step.is_directory() ? parent_of(step.destination)
                                                        : replayer_.tops_.at(change.directive);
    const Location source = is_top && !step.is_directory() ? change.path : change.directive->source;
    CO_TRY(co_await make_directory(top, source, true));
    Location scratch_parent = is_top ? top : parent_of(step.destination);
    for (; scratch_parent != top && !scratches_.contains(scratch_parent);
         scratch_parent = parent_of(scratch_parent)) {
      if (replayer_.made_directories_.contains(scratch_parent)) continue;
      const auto found = co_await to_.stat(scratch_parent, Links::kFollow);
      if (found && found->kind == Kind::kDirectory) break;
    }
    if (scratches_.contains(scratch_parent)) co_return scratches_.at(scratch_parent);
    if (scratch_parent != top) co_await make_writable(scratch_parent);
    if (replayer_.scratch_parents_.insert(scratch_parent).second) {
      const Status usable = co_await prepare_scratch_parent(scratch_parent);
      if (!usable) replayer_.scratch_parents_.erase(scratch_parent);
      CO_TRY(usable);
    }
    const Location scratch = join_path(scratch_parent, scratch_prefix() + unique_suffix());
    const Info private_directory{.kind = Kind::kDirectory, .permissions = S_IRWXU};
    scratches_[scratch_parent] = scratch;
    CO_TRY(co_await to_.make_directory_like(scratch, private_directory));
    co_return scratch;
  }

  [[nodiscard]] std::string scratch_prefix() const {
    return temporary_prefix(options_) + "closed.";
  }

  /// Removes the scratch directories that an earlier batch, or an earlier leader, has left, and
  /// checks that all workers see the same directory.
  Async<> prepare_scratch_parent(const Location& scratch_parent) {
    const auto names = co_await to_.list(scratch_parent);
    for (const std::string& name : names ? std::span(*names) : std::span<const std::string>()) {
      const Location path = join_path(scratch_parent, name);
      if (name.starts_with(scratch_prefix())) CO_TRY(co_await remove_all(to_, path));
    }
    co_return co_await dispatcher_.check_shared(scratch_parent);
  }

  Task<> make_writable(const Location& path) {
    const auto before = co_await grant_owner_access(to_, path);
    if (before) opened_.emplace_back(path, *before);
  }

  /// Makes `path` as the job has made `source` in the buffer, and likewise its missing parents. At
  /// the top of a destination, `source` may be a file.
  Async<> make_directory(const Location& path, const Location& source, bool is_top = false) {
    if (present_.contains(path)) co_return kDone;
    if (!is_top) {
      const Location parent = parent_of(path);
      const Location above = parent_of(source);
      const bool above_is_top = above == Location::job_files();
      CO_TRY(co_await make_directory(parent, above, above_is_top));
    }
    // The source may have been renamed since. The job's end then sets the directory's permissions.
    Info like{.kind = Kind::kDirectory, .permissions = S_IRWXU, .creation = {0, 077}};
    const auto found = co_await trees_.buffer().stat(source, Links::kFollow);
    if (found) like = co_await with_umask(trees_.buffer(), source, *found);
    CO_TRY_LET(made, co_await to_.make_directories(path, like));
    if (made) replayer_.made_directories_.insert(path);
    present_.insert(path);
    if (made) co_return kDone;
    if (!replayer_.made_directories_.contains(path)) {
      if (!is_top || (like.kind == Kind::kDirectory && !is_open_to_owner(like)))
        co_await make_writable(path);
    } else if (found && found->kind == Kind::kDirectory) {  // The job may have done a chmod.
      const Info writable = opened_to_owner(like);
      CO_TRY(co_await to_.set_attributes(path, writable));
    }
    co_return kDone;
  }

  /// Makes the directory that `path` is in. `source` is its counterpart in the buffer.
  Async<> make_parent(const Location& path, const Location& source) {
    const Location parent = parent_of(path);
    const Location above = parent_of(source);
    co_return co_await make_directory(parent, above, above.empty());
  }

  Async<> publish_all(std::span<const Step> steps) {
    for (const Step& step : steps) {
      const Status published = co_await publish(step);
      // A file that could not be copied shows up only now, as ENOENT. The copy's error says why.
      if (published.code() == ENOENT && problems_.has_failed())
        co_return Error{EIO, problems_.outcome().failure};
      if (!published) co_return published.error().within("draining " + quote(step.change->path));
    }
    co_return kDone;
  }

  Async<> publish(const Step& step) {
    if (step.change->path != step.change->directive->source)
      CO_TRY(co_await make_parent(step.destination, step.change->path));
    std::vector replaced{step.destination};
    CO_TRY(co_await replayer_.context_.copy_pool.before_replacing(std::move(replaced)));
    const auto there = co_await to_.stat(step.destination, Links::kKeep);
    if (step.is_directory() && there.code() == ENOENT) {
      CO_TRY(co_await publish_directory(step));
    } else {
      for (const Move& move : step.moves) {  // All of them or none.
        if (problems_.has_failed() && move.item->info.kind == Kind::kFile)
          CO_TRY(co_await to_.stat(move.current_path, Links::kKeep));
      }
      for (const Move& move : step.moves) {
        const bool ours = replayer_.published_.contains(move.destination);
        const IfExisting existing = ours ? IfExisting::kReplace : step.change->directive->existing;
        CO_TRY(co_await put_unless_superseded(step, move, existing));
      }
    }
    if (step.is_directory() && !step.from.empty()) co_await remove_emptied(step.from);
    co_return kDone;
  }

  /// Skips a file whose destination is newer. The stage-out at the job's end then copies it to a
  /// backup name, with a warning.
  Async<> put_unless_superseded(const Step& step, const Move& move, IfExisting existing) {
    Info ours = move.item->info;
    ours.ctime_ns = std::max(ours.ctime_ns, step.change->renamed_ns);
    const auto there = co_await to_.stat(move.destination, Links::kKeep);
    std::optional<int64_t> replaces_ns;
    if (existing != IfExisting::kFail)
      replaces_ns = std::max(ours.ctime_ns, there ? last_written_ns(*there) : 0);
    Status placed = superseded(move.destination);
    if (!replaces_ns || !there || !is_newer(*there, ours, replayer_.context_.clock.wall_ns()))
      placed = co_await put(step, move, move.destination, existing, replaces_ns);
    if (placed) note_arrival(move);
    if (placed.code() != EALREADY) co_return placed;
    replayer_.published_.erase(move.destination);
    co_return kDone;
  }

  /// Publishes a renamed directory as it appeared in the buffer: at once, with all that is in it.
  Async<> publish_directory(const Step& step) {
    const Location whole = join_path(step.scratch, std::to_string(replayer_.next_name_++));
    // What has been drained keeps its old name until it has the new one, so no crash can lose it.
    std::vector<Location> old_names;
    present_.insert(step.scratch);
    for (const Move& move : step.moves) {
      const Location path = move.destination.rebased(step.destination, whole);
      const Location directory = parent_of(path);
      CO_TRY(co_await make_parent(path, move.item->path));
      CO_TRY(co_await sync_before(directory));
      Status linked = fail(ENOTSUP);
      if (replayer_.published_.contains(move.current_path))
        linked = co_await to_.link(move.current_path, path);
      if (linked) old_names.push_back(move.current_path);
      if (!linked) CO_TRY(co_await put(step, move, path, IfExisting::kReplace));
    }
    const Location parent = parent_of(step.destination);
    CO_TRY(co_await sync_before(parent));
    CO_TRY(co_await to_.rename(whole, step.destination));
    for (const Location& made : take_made_under(whole))
      replayer_.made_directories_.insert(made.rebased(whole, step.destination));
    for (const Move& move : step.moves) note_arrival(move);
    CO_TRY(co_await sync_last());
    for (; !old_names.empty(); old_names.pop_back()) {  // Newest first, so marker files go first.
      std::ignore = co_await to_.remove(old_names.back());
      replayer_.published_.erase(old_names.back());
    }
    co_return kDone;
  }

  /// With `replaces_ns`, a file that was written later than that stays.
  Async<> put(const Step& step, const Move& move, const Location& path, IfExisting existing,
              std::optional<int64_t> replaces_ns = {}) {
    const Item& item = *move.item;
    const Location parent = parent_of(path);
    CO_TRY(co_await make_parent(path, item.path));
    CO_TRY(co_await sync_before(parent));
    const bool was_published = replayer_.published_.contains(move.current_path);
    const CopyOptions options{.tag = options_.tag,
                              .existing = existing,
                              .keeps_newer = replaces_ns && item.info.kind != Kind::kSymlink};
    const Copy copy{item.path, path, item.info, replaces_ns.value_or(0)};
    if (item.info.kind == Kind::kSymlink) {
      const auto target = co_await target_of(*step.change->directive, move);
      Linker linker(replayer_.context_, options, dispatcher_, problems_);
      if (target) CO_TRY(co_await linker.store_symlink(copy, *target));
      if (was_published && move.current_path != path) co_await remove_link(move.current_path);
    } else {
      if (!is_within(move.current_path, step.scratch)) CO_TRY(co_await check_still_ours(move));
      if (was_published) CO_TRY(co_await to_.set_attributes(move.current_path, item.info));
      if (move.current_path != path)
        CO_TRY(co_await rename_into_place(to_, move.current_path, copy, options));
    }
    replayer_.published_.erase(move.current_path);
    co_return kDone;
  }

  /// Checks that no other job has replaced a file that has drained, and that is now to be renamed.
  /// A failure makes the drain compare the destination with the buffer.
  Async<> check_still_ours(const Move& move) {
    const auto there = co_await to_.stat(move.current_path, Links::kKeep);
    if (there && replayer_.published_.contains(move.current_path) &&
        there->size == move.item->info.size &&
        !is_newer(*there, move.item->info, replayer_.context_.clock.wall_ns()))
      co_return kDone;
    replayer_.published_.erase(move.current_path);
    co_return changed(move.current_path);
  }

  /// Returns the target for a link's copy. Empty if no directive copies what the link points to.
  /// The job's end then copies that in the link's place.
  Task<std::optional<std::string>> target_of(const Staging& directive, const Move& move) {
    const Item& link = *move.item;
    const std::string rest = link.path.suffix_after(directive.source);
    const auto depth = static_cast<size_t>(std::ranges::count(rest, '/')) - 1;
    if (link.link_target.starts_with('/') ||
        (directive.patterns.wildcards.empty() && !leaves_tree(link.link_target, depth)))
      co_return link.link_target;
    const Copy copy{link.path, move.destination, link.info};
    co_return co_await retarget(trees_, copy, link.link_target, replayer_.context_.directives);
  }

  /// Removes `path` only if it is a link. It may have been left out because data has that name.
  Task<> remove_link(const Location& path) {
    const auto found = co_await to_.stat(path, Links::kKeep);
    if (found && found->kind == Kind::kSymlink) std::ignore = co_await to_.remove(path);
  }

  void note_arrival(const Move& move) {
    replayer_.published_[move.destination] = identity_of(move.item->info);
    arrived_.push_back(&move);
  }

  /// Call it before changing `directory`. It syncs the directory that was changed last, if that is
  /// another. Storage keeps the changes to one directory in order through a crash, but not those to
  /// several.
  Async<> sync_before(const Location& directory) {
    const Location last = std::exchange(unsynced_, directory);
    if (last.empty() || last == directory) co_return kDone;
    const Status synced = co_await to_.sync_directory(last);
    co_return synced.code() == ENOENT ? kDone : synced;
  }

  /// Syncs the directory that was changed last.
  Async<> sync_last() {
    const Location none;
    co_return co_await sync_before(none);
  }

  /// Forgets and returns the directories made at and under `top`, children before their parents.
  std::vector<Location> take_made_under(const Location& top) {
    std::set<Location>& made = replayer_.made_directories_;
    std::vector<Location> taken;
    for (auto next = made.lower_bound(top);
         next != made.end() && next->text().starts_with(top.text()); ++next) {
      if (is_within(*next, top)) taken.push_back(*next);
    }
    for (const Location& path : taken) {
      made.erase(path);
      present_.erase(path);
    }
    std::ranges::reverse(taken);
    return taken;
  }

  Task<> remove_emptied(const Location& top) {
    const std::vector<Location> made = take_made_under(top);
    for (const Location& path : made) {
      const auto found = co_await to_.stat(path, Links::kKeep);
      if (found && found->kind == Kind::kDirectory) std::ignore = co_await to_.remove(path);
    }
  }

  Replayer& replayer_;
  const Trees& trees_;
  FileSystem& to_;
  CopyOptions options_;
  Problems problems_{false};
  Dispatcher dispatcher_;
  /// How the destinations will differ from what has been published, after the steps so far.
  std::map<Location, Identity> expected_;
  /// The scratch directories, by the directory that each is in.
  std::map<Location, Location> scratches_;
  /// The read-only directories that were made writable, with their earlier attributes.
  std::vector<std::pair<Location, Info>> opened_;
  /// The directories that are known to exist.
  std::set<Location> present_;
  /// The directory that was changed last, and has yet to be synced.
  Location unsynced_;
  std::vector<const Move*> arrived_;
};

Async<> Replayer::replay(std::span<const Change> changes) {
  Batch batch(*this);
  co_return co_await batch.run(changes);
}

Async<std::vector<Change>> Replayer::find_missing(std::span<const Staging> directives) {
  std::vector<Change> changes;
  for (const Staging& directive : directives) {
    if (!directive.when_closed) continue;
    CO_TRY_LET(found, co_await find_items(context_.trees.buffer(), directive, directive.source));
    for (const Item& item : found.items) {
      const Location destination = co_await destination_of(directive, item.path, Kind::kFile);
      const bool arrived = co_await has_arrived(item, destination);
      if (!arrived) changes.push_back({&directive, item.path, {item}});
    }
    // Tag the directories made here, so that the stage-out at the job's end sets their attributes.
    for (const Item& item : found.directories) {
      const Location destination = co_await destination_of(directive, item.path, Kind::kDirectory);
      if (made_directories_.contains(destination))
        co_await context_.trees.buffer().set_drain_tag(item.info, drain_tag_for(destination));
    }
  }
  std::ranges::stable_sort(changes, {},
                           [](const Change& one) { return one.items.front().info.ctime_ns; });
  co_return changes;
}

Task<bool> Replayer::has_arrived(const Item& item, const Location& destination) {
  const auto published = published_.find(destination);
  if (published != published_.end() && published->second != identity_of(item.info)) co_return false;
  const bool tagged =
      published != published_.end() || item.info.drain_tag == drain_tag_for(destination);
  if (!tagged && item.info.origin != fingerprint(destination)) co_return false;
  const auto there = co_await context_.trees.of(destination).stat(destination, Links::kKeep);
  if (there && tagged) published_[destination] = identity_of(item.info);
  if (!there) published_.erase(destination);
  co_return static_cast<bool>(there);
}

Task<Location> Replayer::destination_of(const Staging& directive, const Location& path, Kind kind) {
  if (path == directive.source && kind == Kind::kFile)
    co_return co_await canonical_destination(context_.trees, directive, kind);
  if (!tops_.contains(&directive))
    tops_[&directive] = co_await canonical_destination(context_.trees, directive, Kind::kDirectory);
  co_return path.rebased(directive.source, tops_.at(&directive));
}

}  // namespace cistern::stage
