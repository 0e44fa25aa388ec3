#include "bbd/worker/writeback/backlog.hpp"

#include <algorithm>

#include "common/base/text.hpp"

namespace cistern::writeback {

void Backlog::keep_place(const Writer& writer, const Location& path, Instant now) {
  if (const auto before = places_.extract(writer)) entries_.erase(before.mapped());
  places_[writer] = entries_.emplace(entries_.end(), Place{writer, path, now + kPlaceTtl});
}

Instant Backlog::last_lapse(const Location& path) const {
  Instant last{};
  for (const auto& kept : places_) {
    const auto& place = std::get<Place>(*kept.second);
    if (is_within(place.path, path)) last = std::max(last, place.lapse);
  }
  return last;
}

void Backlog::add_closed(const Writer& writer, Event event, bool may_be_marker) {
  auto next = entries_.end();
  if (const auto place = places_.extract(writer)) next = entries_.erase(place.mapped());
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
  for (; !entries_.empty() && ready.size() < most && next_lapse() <= now; entries_.pop_front()) {
    if (const auto* place = std::get_if<Place>(&entries_.front())) {
      places_.erase(place->writer);
      continue;
    }
    ready.push_back(std::move(std::get<Event>(entries_.front())));
    paths_.erase(paths_.find(ready.back().changes.front().path));
    const auto version = versions_.find(ready.back().changes.front().path);
    if (version != versions_.end() && version->second == entries_.begin()) versions_.erase(version);
  }
  return ready;
}

Instant Backlog::next_lapse() const {
  if (entries_.empty()) return Instant::max();
  const auto* place = std::get_if<Place>(&entries_.front());
  return place != nullptr ? place->lapse : Instant{};
}

bool Backlog::concerns(const Location& path) const {
  return paths_.contains(path) || std::ranges::any_of(places_, [&](const auto& kept) {
           return std::get<Place>(*kept.second).path == path;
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
