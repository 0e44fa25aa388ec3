#include "stage/transfer.hpp"

#include "common/checksum.hpp"
#include "common/plan/patterns.hpp"
#include "common/text.hpp"
#include "stage/links.hpp"
#include "stage/placement.hpp"

namespace cistern::stage {
namespace {

/// Links and directories wait for the files before them. At this many the walk waits too.
constexpr size_t kMaxWaiting = 4096;

/// One walk over a source. The walk runs ahead of the copies only as far as the crew has room.
class Transfer {
 public:
  Transfer(const Context& context, const Staging& staging)
      : trees_(context.trees),
        staging_(staging),
        from_(trees_.of(staging.source)),
        to_(trees_.of(staging.destination)),
        inward_(Trees::in_buffer(staging.destination)),
        terms_{context.terms.tag,        staging.existing, context.terms.resumable,
               context.terms.part_bytes, staging.mode,     context.terms.is_retry},
        findings_(inward_),
        shipper_(context, terms_, findings_),
        linker_(trees_, terms_, shipper_, findings_) {}

  Task<Outcome> run() {
    findings_.note(co_await visit_top());
    co_await catch_up();
    co_return findings_.outcome();
  }

 private:
  struct Directory {
    Copy copy;
    /// This transfer has made it, and so gives it its attributes.
    bool made = false;
  };

  /// A directory that the walk is in. Its destination is made once something is to go there.
  struct Level {
    Directory directory;
    Level* parent = nullptr;
    /// From the top of the source.
    std::string path{};
    Verdict verdict = Verdict::kIncluded;
    std::optional<Status> reached{};
  };

  /// Only the top of the source is followed if it is a link.
  Async<> visit_top() {
    CO_TRY_LET(info, co_await from_.stat(staging_.source, Links::kFollow));
    const Copy copy{staging_.source, staging_.destination, info};
    if (info.kind == Kind::kDirectory) {
      Level top{.directory = {copy}, .verdict = verdict_on_top(staging_.patterns)};
      CO_TRY(co_await visit_directory(top));
      co_return top.reached ? kDone : note_no_match();
    }
    const std::string parent = parent_of(copy.destination);
    CO_TRY(co_await make_directories(to_, parent));
    left_.push_back({{.destination = parent}});
    co_return co_await visit_leaf(copy);
  }

  Async<> visit_directory(Level& level) {
    CO_TRY_LET(listing, co_await from_.scan(level.directory.copy.source));
    if (level.verdict == Verdict::kIncluded) CO_TRY(co_await reach(level));
    const Status visited = co_await visit_entries(level, *listing);
    if (level.reached && *level.reached) left_.push_back(level.directory);
    co_return visited;
  }

  Async<> visit_entries(Level& level, Listing& listing) {
    for (;;) {
      CO_TRY_LET(page, co_await listing.next());
      if (page.empty()) co_return kDone;
      for (const Entry& entry : page) {
        if (findings_.has_given_up() || (level.reached && !*level.reached)) co_return kDone;
        findings_.note(co_await visit_entry(level, entry));
        if (left_.size() + linker_.waiting() >= kMaxWaiting) co_await catch_up();
      }
    }
  }

  Async<> visit_entry(Level& level, const Entry& entry) {
    const bool is_directory = entry.info && entry.info->kind == Kind::kDirectory;
    const std::string path = level.path.empty() ? entry.name : join_path(level.path, entry.name);
    const Verdict verdict = judge(staging_.patterns, level.verdict, path, is_directory);
    if (verdict == Verdict::kExcluded) co_return kDone;
    CO_TRY(entry.info);
    const Copy& here = level.directory.copy;
    const Copy copy{join_path(here.source, entry.name), join_path(here.destination, entry.name),
                    *entry.info};
    if (is_directory) {
      Level below{{copy}, &level, path, verdict};
      co_return co_await visit_directory(below);
    }
    if (verdict != Verdict::kIncluded) co_return kDone;
    CO_TRY(co_await reach(level));
    co_return co_await visit_leaf(copy);
  }

  Async<> visit_leaf(const Copy& copy) {
    if (copy.info.kind == Kind::kSymlink) {
      CO_TRY(co_await linker_.copy_symlink(copy));
      co_return co_await bind_if_cached(copy);
    }
    if (copy.info.kind != Kind::kFile) {
      findings_.warn(
          fmt::format("{} is not a file, directory or link; left out", quote(copy.source)));
      co_return kDone;
    }
    if (staging_.when_closed && copy.info.unfinished && copy.info.origin == 0) {
      const Copy partial{copy.source, copy.destination + ".partial", copy.info};
      findings_.warn(fmt::format("{} was never closed by its writer, and so goes to {}",
                                 quote(copy.source), quote(partial.destination)));
      co_await shipper_.send(partial);
      co_return kDone;
    }
    const std::optional<Info> there = co_await find_counterpart(copy);
    if (!there) {
      // In a cache, each name stands for its own path.
      if (staging_.mode == Mode::kCache || !linker_.take(copy)) co_await shipper_.send(copy);
    } else if (there->size == copy.info.size && staging_.mode != Mode::kCache) {
      // Its other names can be links to it, unless it has been edited there.
      if (there->mtime_ns == copy.info.mtime_ns || is_marked(copy)) linker_.take(copy);
    }
    co_return kDone;
  }

  /// The file at the destination, if there is no need to copy this one: an earlier attempt has, or
  /// it came from there and the job did not change it.
  Task<std::optional<Info>> find_counterpart(const Copy& copy) {
    const Info& info = copy.info;
    const bool known =
        !inward_ && (info.origin == fingerprint(copy.destination) || is_marked(copy));
    // A file with several names remembers only one of them.
    const bool possible = inward_ ? terms_.resumable : info.origin != 0 && info.links > 1;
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

  [[nodiscard]] bool is_marked(const Copy& copy) const {
    return terms_.resumable && copy.info.mark == arrival_mark(copy.destination);
  }

  Async<> reach(Level& level) {
    if (level.reached) co_return *level.reached;
    level.reached = co_await make_destination(level);
    co_return level.reached.value_or(kDone);
  }

  Async<> make_destination(Level& level) {
    if (level.parent != nullptr) CO_TRY(co_await reach(*level.parent));
    const Copy& copy = level.directory.copy;
    CO_TRY_LET(made, co_await shipper_.make_directory(copy));
    if (made && terms_.resumable) co_await from_.mark(copy.info, arrival_mark(copy.destination));
    // Before the job has started, all that is in the buffer is the stage-in's.
    const bool made_before =
        inward_ ? terms_.resumable && copy.destination != kBufferRoot : is_marked(copy);
    level.directory.made = made || made_before;
    co_return kDone;
  }

  Task<> catch_up() {
    co_await shipper_.settle();
    co_await linker_.make_waiting();
    co_await shipper_.settle();
    const std::vector<Directory> left = std::exchange(left_, {});
    for (const Directory& directory : left) findings_.note(co_await finish(directory));
  }

  Async<> finish(const Directory& directory) {
    const std::string& path = directory.copy.destination;
    // After a failure, the next attempt may take up a large file's draft.
    if (!findings_.has_failed()) co_await to_.receiver().sweep(path, terms_);
    if (!inward_) CO_TRY(co_await to_.sync_directory(path));
    if (!directory.made) co_return kDone;
    Info info = directory.copy.info;
    // Left writable after a failure, or a retry could not finish its contents.
    if (findings_.has_failed()) info.permissions |= 0700U;
    CO_TRY(co_await to_.stamp(path, info));
    co_return co_await bind_if_cached(directory.copy);
  }

  Async<> bind_if_cached(const Copy& copy) {
    if (staging_.mode != Mode::kCache) co_return kDone;
    co_return co_await to_.bind(copy);
  }

  Status note_no_match() {
    const Error nothing = fail(ENOENT, "nothing in {} matches include=", quote(staging_.source));
    if (staging_.missing == IfMissing::kFail) return nothing;
    if (staging_.missing == IfMissing::kWarn) findings_.warn(nothing.message);
    return kDone;
  }

  const Trees& trees_;
  const Staging& staging_;
  Tree& from_;
  Tree& to_;
  bool inward_;
  Terms terms_;
  Findings findings_;
  Shipper shipper_;
  Linker linker_;
  /// Children before their parents, since finishing a directory may make it read-only.
  std::vector<Directory> left_;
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
