// The changes that have yet to be drained, in the order that the job made them.
#pragma once

#include <list>
#include <map>
#include <set>

#include "bbd/worker/writeback/protocol.hpp"
#include "common/async/clock.hpp"
#include "stage/reconcile/change.hpp"

namespace cistern::writeback {

/// What one call of a program has changed, for each directive that it concerns.
struct Event {
  std::vector<stage::Change> changes{};
  /// Those that its files are read from.
  std::vector<metadata::SnapshotId> snapshots{};
};

class Backlog {
 public:
  /// A close that is not heard of again by then was not the file's last.
  static constexpr Duration kPlaceTtl = 2s;

  /// Nothing behind the place is taken until it has been filled or has lapsed.
  void keep_place(const Writer& writer, const Location& path, Instant now);
  /// When the last place that is kept at or under a path lapses.
  [[nodiscard]] Instant last_lapse(const Location& path) const;

  /// A file that has been closed goes to its writer's place. It supersedes an earlier version that
  /// is straight before it. If it cannot be a marker, it supersedes any, and takes that one's
  /// place.
  void add_closed(const Writer& writer, Event event, bool may_be_marker);
  void add(Event event);

  /// From the front, for as long as they are ready.
  std::vector<Event> take(size_t most, Instant now);
  /// When the front will be ready by itself.
  [[nodiscard]] Instant next_lapse() const;
  std::vector<metadata::SnapshotId> take_superseded() { return std::exchange(superseded_, {}); }

  /// Whether something is to come at just this path.
  [[nodiscard]] bool concerns(const Location& path) const;
  [[nodiscard]] size_t size() const { return entries_.size(); }
  /// Places stay.
  void drop_events();

 private:
  struct Place {
    Writer writer;
    Location path;
    Instant lapse;
  };
  using Entries = std::list<std::variant<Place, Event>>;

  void forget_versions(const Location& top);

  Entries entries_;
  /// Of its events.
  std::multiset<Location> paths_;
  std::map<Writer, Entries::iterator> places_;
  /// Each path's last event, if that is a close which nothing later depends on.
  std::map<Location, Entries::iterator> versions_;
  std::vector<metadata::SnapshotId> superseded_;
};

}  // namespace cistern::writeback
