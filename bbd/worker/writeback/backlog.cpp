#include "bbd/worker/writeback/backlog.hpp"

#include <algorithm>

#include "common/base/text.hpp"

namespace cistern::writeback {

void Backlog::reserve(const Writer& writer, const Location& path, Instant now) {
  if (const auto before = reservations_.extract(writer)) entries_.erase(before.mapped());
  reservations_[writer] =
      entries_.emplace(entries_.end(), Reservation{writer, path, now + kReservationTtl});
}

Instant Backlog::last_expiry(const Location& path) const {
  Instant last{};
  for (const auto& kept : reservations_) {
    const auto& reservation = std::get<Reservation>(*kept.second);
    if (is_within(reservation.path, path)) last = std::max(last, reservation.expiry);
  }
  return last;
}

void Backlog::add_closed(const Writer& writer, Event event, bool may_be_marker) {
  auto next = entries_.end();
  if (const auto reservation = reservations_.extract(writer))
    next = entries_.erase(reservation.mapped());
  if (event.changes.empty()) {
    std::ranges::copy(event.snapshots, std::back_inserter(superseded_));
    return;
  }
  const Location path = event.changes.front().path;
  const auto earlier = versions_.find(path);
  if (earlier != versions_.end() && (!may_be_marker || std::next(earlier->second) == next)) {
    std::swap(event, std::get<Event>(*earlier->second));
    std::ranges::copy(event.snapshots, std::back_inserter(superseded_));
  } else {
    paths_.insert(path);
    versions_[path] = entries_.emplace(next, std::move(event));
  }
}

void Backlog::add(Event event) {
  for (const stage::Change& change : event.changes) {
    forget_versions(change.path);
    if (!change.from.empty()) forget_versions(change.from);
  }
  paths_.insert(event.changes.front().path);
  entries_.emplace_back(std::move(event));
}

std::vector<Event> Backlog::take(size_t most, Instant now) {
  std::vector<Event> ready;
  for (; !entries_.empty() && ready.size() < most && next_ready_time() <= now;
       entries_.pop_front()) {
    if (const auto* reservation = std::get_if<Reservation>(&entries_.front())) {
      reservations_.erase(reservation->writer);
      continue;
    }
    ready.push_back(std::move(std::get<Event>(entries_.front())));
    paths_.erase(paths_.find(ready.back().changes.front().path));
    const auto version = versions_.find(ready.back().changes.front().path);
    if (version != versions_.end() && version->second == entries_.begin()) versions_.erase(version);
  }
  return ready;
}

Instant Backlog::next_ready_time() const {
  if (entries_.empty()) return Instant::max();
  const auto* reservation = std::get_if<Reservation>(&entries_.front());
  return reservation != nullptr ? reservation->expiry : Instant{};
}

bool Backlog::has_pending(const Location& path) const {
  return paths_.contains(path) || std::ranges::any_of(reservations_, [&](const auto& kept) {
           return std::get<Reservation>(*kept.second).path == path;
         });
}

void Backlog::drop_events() {
  paths_.clear();
  versions_.clear();
  superseded_.clear();
  entries_.remove_if([](const auto& entry) { return std::holds_alternative<Event>(entry); });
}

void Backlog::forget_versions(const Location& top) {
  versions_.erase(top);
  // All that is under it sorts between these two, since '0' is the character after '/'.
  versions_.erase(versions_.lower_bound(top.with_suffix("/")),
                  versions_.lower_bound(top.with_suffix("0")));
}

}  // namespace cistern::writeback
