#include "stage/reconcile/replay.hpp"

#include "common/base/checksum.hpp"
#include "stage/copy/directives.hpp"
#include "stage/copy/directories.hpp"
#include "stage/copy/link_targets.hpp"
#include "stage/copy/links.hpp"
#include "stage/placement.hpp"

namespace cistern::stage {

class Replayer::Batch {
 public:
  explicit Batch(Replayer& owner)
      : owner_(owner),
        trees_(owner.context_.trees),
        to_(trees_.backing().files),
        options_{.tag = owner.context_.options.tag,
                 .part_bytes = owner.context_.options.part_bytes},
        dispatcher_(owner.context_, options_, findings_) {}

  Async<> run(std::span<const Change> changes) {
    std::vector<Step> steps;
    Status prepared = kDone;
    for (const Change& change : changes) {
      Step step{.change = &change};
      prepared = co_await prepare(step);
      if (!prepared) break;
      steps.push_back(std::move(step));
    }
    co_await dispatcher_.settle();
    const Status shown = co_await show_all(steps);
    const Status synced = co_await sync_last();
    if (synced) {
      for (const Move* move : arrived_)
        co_await trees_.buffer().drain_tag(move->item->info, drain_tag_for(move->destination));
    }
    for (const auto& [home, scratch] : scratches_) {
      const Status removed = co_await remove_all(to_, scratch);
      if (!removed) owner_.homes_.erase(home);
    }
    for (const auto& [path, before] : opened_)
      std::ignore = co_await close_again(to_, path, before);
    CO_TRY(shown);
    co_return synced ? prepared : synced;
  }

 private:
  struct Move {
    const Item* item = nullptr;
    Location destination;
    /// Where its bytes are by its turn: in the hidden directory, under its old name, or in place.
    Location temp_file{};
  };

  struct Step {
    const Change* change = nullptr;
    Location destination{};
    /// Where it is there, if it has been renamed from under the same source.
    Location from{};
    Location scratch{};
    std::vector<Move> moves{};

    [[nodiscard]] bool is_directory() const { return change->items.front().path != change->path; }
  };

  Async<> prepare(Step& step) {
    const Change& change = *step.change;
    const Staging& directive = *change.directive;
    const Kind kind = step.is_directory() ? Kind::kDirectory : Kind::kFile;
    step.destination = co_await owner_.destination_of(directive, change.path, kind);
    if (is_within(change.from, directive.source) && change.from != directive.source)
      step.from = co_await owner_.destination_of(directive, change.from, kind);
    CO_TRY_LET(scratch, co_await scratch_for(step));
    step.scratch = scratch;
    for (const Item& item : change.items) {
      const std::string rest = item.path.suffix_after(change.path);
      Move& move = step.moves.emplace_back(&item, step.destination.with_suffix(rest));
      if (!step.from.empty() && will_have(step.from.with_suffix(rest), item)) {
        move.temp_file = step.from.with_suffix(rest);
        expected_[move.temp_file] = {};
      } else if (!step.is_directory() && will_have(move.destination, item)) {
        move.temp_file = move.destination;
      } else {
        move.temp_file = join_path(scratch, std::to_string(owner_.next_name_++));
        const Copy copy{item.source, move.temp_file, item.info};
        if (item.info.kind == Kind::kFile) co_await dispatcher_.send(copy);
      }
      expected_[move.destination] = identity_of(item.info);
    }
    co_return kDone;
  }

  [[nodiscard]] bool will_have(const Location& path, const Item& item) const {
    const auto& known = expected_.contains(path) ? expected_ : owner_.shown_;
    const auto found = known.find(path);
    return found != known.end() && found->second == identity_of(item.info);
  }

  /// It is in the nearest directory that was there before the job, since a file takes its group and
  /// its ACL from where it is made.
  Async<Location> scratch_for(const Step& step) {
    const Change& change = *step.change;
    const bool is_top = change.path == change.directive->source;
    const Location top = is_top && !step.is_directory() ? parent_of(step.destination)
                                                        : owner_.tops_.at(change.directive);
    const Location source = is_top && !step.is_directory() ? change.path : change.directive->source;
    CO_TRY(co_await make_directory(top, source, true));
    Location home = is_top ? top : parent_of(step.destination);
    for (; home != top && !scratches_.contains(home); home = parent_of(home)) {
      if (owner_.made_directories_.contains(home)) continue;
      const auto found = co_await to_.stat(home, Links::kFollow);
      if (found && found->kind == Kind::kDirectory) break;
    }
    if (scratches_.contains(home)) co_return scratches_.at(home);
    if (home != top) co_await make_writable(home);
    if (owner_.homes_.insert(home).second) {
      const Status usable = co_await prepare_home(home);
      if (!usable) owner_.homes_.erase(home);
      CO_TRY(usable);
    }
    const Location scratch = join_path(home, scratch_prefix() + unique_suffix());
    const Info private_directory{.kind = Kind::kDirectory, .permissions = S_IRWXU};
    scratches_[home] = scratch;
    CO_TRY(co_await to_.make_directory_like(scratch, private_directory));
    co_return scratch;
  }

  [[nodiscard]] std::string scratch_prefix() const {
    return temporary_prefix(options_) + "closed.";
  }

  /// Clears away what an earlier batch, or an earlier leader, could not.
  Async<> prepare_home(const Location& home) {
    const auto names = co_await to_.list(home);
    for (const std::string& name : names ? std::span(*names) : std::span<const std::string>()) {
      const Location path = join_path(home, name);
      if (name.starts_with(scratch_prefix())) CO_TRY(co_await remove_all(to_, path));
    }
    co_return co_await dispatcher_.check_shared(home);
  }

  Task<> make_writable(const Location& path) {
    const auto before = co_await open_up(to_, path);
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
    // It may have been renamed since. The job's end then gives it its permissions.
    Info like{.kind = Kind::kDirectory, .permissions = S_IRWXU, .creation = {0, 077}};
    const auto found = co_await trees_.buffer().stat(source, Links::kFollow);
    if (found) like = co_await with_umask(trees_.buffer(), source, *found);
    CO_TRY_LET(made, co_await to_.make_directories(path, like));
    if (made) owner_.made_directories_.insert(path);
    present_.insert(path);
    if (made) co_return kDone;
    if (!owner_.made_directories_.contains(path)) {
      if (!is_top || (like.kind == Kind::kDirectory && !is_open_to_owner(like)))
        co_await make_writable(path);
    } else if (found && found->kind == Kind::kDirectory) {  // The job may have closed it since.
      const Info writable = opened_to_owner(like);
      CO_TRY(co_await to_.stamp(path, writable));
    }
    co_return kDone;
  }

  /// Makes the directory that `path` is in. `source` is its counterpart in the buffer.
  Async<> make_parent(const Location& path, const Location& source) {
    const Location parent = parent_of(path);
    const Location above = parent_of(source);
    co_return co_await make_directory(parent, above, above.empty());
  }

  Async<> show_all(std::span<const Step> steps) {
    for (const Step& step : steps) {
      const Status shown = co_await show(step);
      // A file that could not be copied is missed only now, and the copy knows why.
      if (shown.code() == ENOENT && findings_.has_failed())
        co_return Error{EIO, findings_.outcome().failure};
      if (!shown) co_return shown.error().within("draining " + quote(step.change->path));
    }
    co_return kDone;
  }

  Async<> show(const Step& step) {
    if (step.change->path != step.change->directive->source)
      CO_TRY(co_await make_parent(step.destination, step.change->path));
    std::vector replaced{step.destination};
    CO_TRY(co_await owner_.context_.copy_pool.before_replacing(std::move(replaced)));
    const auto there = co_await to_.stat(step.destination, Links::kKeep);
    if (step.is_directory() && there.code() == ENOENT) {
      CO_TRY(co_await show_whole(step));
    } else {
      for (const Move& move : step.moves) {  // All of them or none.
        if (findings_.has_failed() && move.item->info.kind == Kind::kFile)
          CO_TRY(co_await to_.stat(move.temp_file, Links::kKeep));
      }
      for (const Move& move : step.moves) {
        const bool ours = owner_.shown_.contains(move.destination);
        const IfExisting existing = ours ? IfExisting::kReplace : step.change->directive->existing;
        CO_TRY(co_await put_unless_superseded(step, move, existing));
      }
    }
    if (step.is_directory() && !step.from.empty()) co_await remove_emptied(step.from);
    co_return kDone;
  }

  /// The stage-out at the job's end puts such a file beside the newer one, and says so.
  Async<> put_unless_superseded(const Step& step, const Move& move, IfExisting existing) {
    Info ours = move.item->info;
    ours.ctime_ns = std::max(ours.ctime_ns, step.change->renamed_ns);
    const auto there = co_await to_.stat(move.destination, Links::kKeep);
    std::optional<int64_t> replaces_ns;
    if (existing != IfExisting::kFail)
      replaces_ns = std::max(ours.ctime_ns, there ? last_written_ns(*there) : 0);
    Status placed = superseded(move.destination);
    if (!replaces_ns || !there || !is_newer(*there, ours, owner_.context_.clock.wall_ns()))
      placed = co_await put(step, move, move.destination, existing, replaces_ns);
    if (placed) note_arrival(move);
    if (placed.code() != EALREADY) co_return placed;
    owner_.shown_.erase(move.destination);
    co_return kDone;
  }

  /// A directory that has been renamed appears as it did in the buffer, with all that is in it.
  Async<> show_whole(const Step& step) {
    const Location whole = join_path(step.scratch, std::to_string(owner_.next_name_++));
    // What has been drained keeps its old name until it has the new one, so no crash can lose it.
    std::vector<Location> old_names;
    present_.insert(step.scratch);
    for (const Move& move : step.moves) {
      const Location path = move.destination.rebased(step.destination, whole);
      const Location directory = parent_of(path);
      CO_TRY(co_await make_parent(path, move.item->path));
      CO_TRY(co_await sync_before(directory));
      Status linked = fail(ENOTSUP);
      if (owner_.shown_.contains(move.temp_file)) linked = co_await to_.link(move.temp_file, path);
      if (linked) old_names.push_back(move.temp_file);
      if (!linked) CO_TRY(co_await put(step, move, path, IfExisting::kReplace));
    }
    const Location parent = parent_of(step.destination);
    CO_TRY(co_await sync_before(parent));
    CO_TRY(co_await to_.rename(whole, step.destination));
    for (const Location& made : take_made_under(whole))
      owner_.made_directories_.insert(made.rebased(whole, step.destination));
    for (const Move& move : step.moves) note_arrival(move);
    CO_TRY(co_await sync_last());
    for (; !old_names.empty(); old_names.pop_back()) {  // Markers first.
      std::ignore = co_await to_.remove(old_names.back());
      owner_.shown_.erase(old_names.back());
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
    const bool was_shown = owner_.shown_.contains(move.temp_file);
    const CopyOptions options{.tag = options_.tag,
                              .existing = existing,
                              .keeps_newer = replaces_ns && item.info.kind != Kind::kSymlink};
    const Copy copy{item.path, path, item.info, replaces_ns.value_or(0)};
    if (item.info.kind == Kind::kSymlink) {
      const auto target = co_await target_of(*step.change->directive, move);
      Linker linker(owner_.context_, options, dispatcher_, findings_);
      if (target) CO_TRY(co_await linker.store_symlink(copy, *target));
      if (was_shown && move.temp_file != path) co_await remove_link(move.temp_file);
    } else {
      if (!is_within(move.temp_file, step.scratch)) CO_TRY(co_await check_still_ours(move));
      if (was_shown) CO_TRY(co_await to_.stamp(move.temp_file, item.info));
      if (move.temp_file != path) CO_TRY(co_await place(to_, move.temp_file, copy, options));
    }
    owner_.shown_.erase(move.temp_file);
    co_return kDone;
  }

  /// Another job may have replaced a file that has drained, and that is now to be renamed. The
  /// failure makes the drain compare the destination with the buffer.
  Async<> check_still_ours(const Move& move) {
    const auto there = co_await to_.stat(move.temp_file, Links::kKeep);
    if (there && owner_.shown_.contains(move.temp_file) && there->size == move.item->info.size &&
        !is_newer(*there, move.item->info, owner_.context_.clock.wall_ns()))
      co_return kDone;
    owner_.shown_.erase(move.temp_file);
    co_return changed(move.temp_file);
  }

  /// Empty if no directive copies what the link names. The job's end then copies that in its place.
  Task<std::optional<std::string>> target_of(const Staging& directive, const Move& move) {
    const Item& link = *move.item;
    const std::string rest = link.path.suffix_after(directive.source);
    const auto depth = static_cast<size_t>(std::ranges::count(rest, '/')) - 1;
    if (link.link_target.starts_with('/') ||
        (directive.patterns.wildcards.empty() && !leaves_tree(link.link_target, depth)))
      co_return link.link_target;
    const Copy copy{link.path, move.destination, link.info};
    co_return co_await retarget(trees_, copy, link.link_target, owner_.context_.directives);
  }

  /// A link may have been left out, in favour of data that has its name.
  Task<> remove_link(const Location& path) {
    const auto found = co_await to_.stat(path, Links::kKeep);
    if (found && found->kind == Kind::kSymlink) std::ignore = co_await to_.remove(path);
  }

  void note_arrival(const Move& move) {
    owner_.shown_[move.destination] = identity_of(move.item->info);
    arrived_.push_back(&move);
  }

  /// Storage keeps the changes to one directory in order through a crash, but not those to several.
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

  /// Children before their parents.
  std::vector<Location> take_made_under(const Location& top) {
    std::set<Location>& made = owner_.made_directories_;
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

  Replayer& owner_;
  const Trees& trees_;
  FileSystem& to_;
  CopyOptions options_;
  Findings findings_{false};
  Dispatcher dispatcher_;
  /// How the destinations will differ from what has been shown, after the steps so far.
  std::map<Location, Identity> expected_;
  /// By the directory that each is in.
  std::map<Location, Location> scratches_;
  /// Read-only directories, as they were.
  std::vector<std::pair<Location, Info>> opened_;
  std::set<Location> present_;
  Location unsynced_;
  std::vector<const Move*> arrived_;
};

Async<> Replayer::replay(std::span<const Change> changes) {
  Batch batch(*this);
  co_return co_await batch.run(changes);
}

Async<std::vector<Change>> Replayer::review(std::span<const Staging> directives) {
  std::vector<Change> changes;
  for (const Staging& directive : directives) {
    if (!directive.when_closed) continue;
    CO_TRY_LET(found, co_await survey(context_.trees.buffer(), directive, directive.source));
    for (const Item& item : found.items) {
      const Location destination = co_await destination_of(directive, item.path, Kind::kFile);
      const bool arrived = co_await has_arrived(item, destination);
      if (!arrived) changes.push_back({&directive, item.path, {item}});
    }
    // So that the stage-out at the job's end gives them their attributes.
    for (const Item& item : found.directories) {
      const Location destination = co_await destination_of(directive, item.path, Kind::kDirectory);
      if (made_directories_.contains(destination))
        co_await context_.trees.buffer().drain_tag(item.info, drain_tag_for(destination));
    }
  }
  std::ranges::stable_sort(changes, {},
                           [](const Change& one) { return one.items.front().info.ctime_ns; });
  co_return changes;
}

Task<bool> Replayer::has_arrived(const Item& item, const Location& destination) {
  const auto shown = shown_.find(destination);
  if (shown != shown_.end() && shown->second != identity_of(item.info)) co_return false;
  const bool tagged = shown != shown_.end() || item.info.drain_tag == drain_tag_for(destination);
  if (!tagged && item.info.origin != fingerprint(destination)) co_return false;
  const auto there = co_await context_.trees.of(destination).stat(destination, Links::kKeep);
  if (there && tagged) shown_[destination] = identity_of(item.info);
  if (!there) shown_.erase(destination);
  co_return static_cast<bool>(there);
}

Task<Location> Replayer::destination_of(const Staging& directive, const Location& path, Kind kind) {
  if (path == directive.source && kind == Kind::kFile)
    co_return co_await spell_destination(context_.trees, directive, kind);
  if (!tops_.contains(&directive))
    tops_[&directive] = co_await spell_destination(context_.trees, directive, Kind::kDirectory);
  co_return path.rebased(directive.source, tops_.at(&directive));
}

}  // namespace cistern::stage
