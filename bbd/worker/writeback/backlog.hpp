// The queue of changes that when=closed has yet to drain, in the order that the job made them.
//
// A file's position in that order is fixed during close(2), but its snapshot arrives later, and
// only if that was its last descriptor. A *reservation* keeps the position meanwhile.
#pragma once

#include <list>
#include <map>
#include <set>

#include "bbd/worker/writeback/protocol.hpp"
#include "common/async/clock.hpp"
#include "stage/reconcile/change.hpp"

namespace cistern::writeback {

/// What one call of a program has changed.
struct Event {
  /// One change for each directive that covers the path.
  std::vector<stage::Change> changes{};
  /// The snapshots that the files are read from. They must be dropped once they are not needed.
  std::vector<metadata::SnapshotId> snapshots{};
};

/// A data structure that does no I/O. The CloseDrainer owns one.
class Backlog {
 public:
  /// If a reservation is not filled within this time, the close is taken not to have been that of
  /// the file's last descriptor.
  static constexpr Duration kReservationTtl = 2s;

  /// Reserves the position at the back for `writer`, replacing its earlier reservation. take()
  /// returns nothing behind a reservation until that has been filled or has expired.
  void reserve(const Writer& writer, const Location& path, Instant now);
  /// Returns when the last reservation at or under `path` expires, or Instant{} if there is none.
  [[nodiscard]] Instant last_expiry(const Location& path) const;

  /// Adds a closed file at its writer's reservation, or at the back if there is none. An event
  /// without changes only cancels the reservation.
  ///
  /// The event supersedes an earlier version of the file that is directly before it. Unless
  /// `may_be_marker`, it supersedes an earlier version anywhere in the queue, and takes that one's
  /// position. A *marker* is a small file by which a program says that other files are complete, so
  /// it must not overtake them.
  void add_closed(const Writer& writer, Event event, bool may_be_marker);
  /// Adds a link, a rename or a change of attributes at the back. Earlier versions at or under its
  /// paths can no longer be superseded. `event` must have a change.
  void add(Event event);

  /// Removes and returns up to `most` events from the front. It stops at an unexpired reservation.
  std::vector<Event> take(size_t most, Instant now);
  /// Returns when take() can get past the front entry: a reservation's expiry, Instant{} for an
  /// event, and Instant::max() if the queue is empty.
  [[nodiscard]] Instant next_ready_time() const;
  /// Returns and forgets the snapshots of superseded and empty events. The caller must drop them.
  std::vector<metadata::SnapshotId> take_superseded() { return std::exchange(superseded_, {}); }

  /// True if there is an event or a reservation for exactly this path.
  [[nodiscard]] bool has_pending(const Location& path) const;
  /// The number of events and reservations.
  [[nodiscard]] size_t size() const { return entries_.size(); }
  /// Forgets all events and their snapshots. Reservations stay.
  void drop_events();

 private:
  struct Reservation {
    Writer writer;
    Location path;
    Instant expiry;
  };
  using Entries = std::list<std::variant<Reservation, Event>>;

  void forget_versions(const Location& top);

  Entries entries_;
  /// The path of each event in `entries_`.
  std::multiset<Location> paths_;
  std::map<Writer, Entries::iterator> reservations_;
  /// The events that may be superseded: each path's last event, if that is a close which nothing
  /// later depends on.
  std::map<Location, Entries::iterator> versions_;
  std::vector<metadata::SnapshotId> superseded_;
};

}  // namespace cistern::writeback
