#include "bbd/worker/writeback/close_drainer.hpp"

#include "bbd/worker/client/buffer_tree.hpp"

namespace cistern::writeback {
namespace {

constexpr size_t kEventsPerBatch = 512;
constexpr size_t kMaxBacklog = 65'536;
constexpr ptrdiff_t kSnapshotsPerRequest = 8192;
constexpr Duration kMinRetryDelay = 1s;
constexpr Duration kMaxRetryDelay = 60s;

/// A small file may be a marker, which says that other files are complete. So no version of it is
/// drained ahead of its position in the order.
bool could_be_marker(const stage::Info& info) { return info.size <= stage::kSmallFileBytes; }

stage::Item item_of(const Location& path, const metadata::Snapshot& snapshot) {
  return {path, client::info_of(snapshot.attributes), Location::snapshot(raw(snapshot.id), path)};
}

}  // namespace

CloseDrainer::CloseDrainer(const stage::Context& staging, fabric::Rpc& rpc,
                           std::span<const Staging> directives)
    : staging_(staging),
      rpc_(rpc),
      directives_(directives),
      replayer_(staging),
      changed_(staging.clock),
      drain_task_(staging.clock) {
  rpc.service().add(this, &CloseDrainer::closing);
  rpc.service().add(this, &CloseDrainer::closed);
  rpc.service().add(this, &CloseDrainer::await_closes);
  rpc.service().add(this, &CloseDrainer::appeared);
  rpc.service().add(this, &CloseDrainer::missed);
}

void CloseDrainer::follow() { schedule_drain(); }

Task<> CloseDrainer::stop() {
  ended_ = true;
  changed_.notify_all();
  co_await drain_task_.join();
}

Async<> CloseDrainer::finish() {
  co_await stop();
  CO_TRY_LET(changes, co_await replayer_.find_missing(directives_));
  for (std::span rest = changes; !rest.empty();) {
    const std::span batch = rest.first(std::min(rest.size(), kEventsPerBatch));
    CO_TRY(co_await replayer_.replay(batch));
    rest = rest.subspan(batch.size());
  }
  // The changes may have made new directories, so the review is repeated for those.
  co_return changes.empty() ? kDone : status_of(co_await replayer_.find_missing(directives_));
}

Status CloseDrainer::closing(const Closing& notification) {
  backlog_.reserve(notification.writer, notification.path, staging_.clock.now());
  schedule_drain();
  return kDone;
}

Status CloseDrainer::closed(const Closed& notification) {
  Event event;
  bool may_be_marker = true;
  if (const std::optional<metadata::Snapshot>& snapshot = notification.snapshot) {
    const stage::Item item = item_of(notification.path, *snapshot);
    may_be_marker = could_be_marker(item.info);
    event.snapshots = {snapshot->id};
    for (const Staging& directive : directives_) {
      if (stage::covers(directive, notification.path, false))
        event.changes.push_back({&directive, notification.path, {item}});
    }
  }
  backlog_.add_closed(notification.writer, std::move(event), may_be_marker);
  schedule_drain();
  return kDone;
}

Async<> CloseDrainer::await_closes(const AwaitCloses& request) {
  const Instant deadline = backlog_.last_expiry(request.path);
  for (const Clock& clock = staging_.clock;
       clock.now() < std::min(deadline, backlog_.last_expiry(request.path));)
    co_await changed_.wait_until(deadline);
  co_return kDone;
}

Async<> CloseDrainer::appeared(const Appeared& notification) {
  Event event;
  for (const Staging& directive : directives_) {
    if (!directive.when_closed) continue;
    const Status described = co_await describe(directive, notification, event);
    if (!described) needs_review_ = true;
  }
  if (!event.changes.empty()) backlog_.add(std::move(event));
  schedule_drain();
  co_return kDone;
}

Status CloseDrainer::missed(const Missed& /*notification*/) {
  needs_review_ = true;
  schedule_drain();
  return kDone;
}

Async<> CloseDrainer::describe(const Staging& directive, const Appeared& notification,
                               Event& event) {
  stage::Change change{
      .directive = &directive, .path = notification.path, .from = notification.from};
  if (is_within(directive.source, notification.path)) change = {&directive, directive.source};
  if (!is_within(change.path, directive.source)) co_return kDone;
  change.renamed_ns = staging_.clock.wall_ns();
  CO_TRY_LET(found, co_await stage::find_items(staging_.trees.buffer(), directive, change.path));
  CO_TRY(co_await take_snapshots(found.items, event));
  change.items = std::move(found.items);
  if (!change.items.empty()) event.changes.push_back(std::move(change));
  co_return kDone;
}

/// Points the files in `items` at new snapshots, which it adds to `event`. It leaves out the files
/// that have been removed, or opened for writing, since they were found.
Async<> CloseDrainer::take_snapshots(std::vector<stage::Item>& items, Event& event) {
  std::vector<stage::Item> found = std::exchange(items, {});
  for (stage::Item& item : found) {
    if (item.info.kind == stage::Kind::kFile) {
      const metadata::TakeSnapshot request{InodeId{item.info.identity}};
      const auto snapshot = co_await rpc_.call(metadata::shard_of(request.inode), request);
      if (snapshot.code() == ENOENT || snapshot.code() == EBUSY) continue;
      CO_TRY(snapshot);
      event.snapshots.push_back(snapshot->id);
      item = item_of(item.path, *snapshot);
    }
    items.push_back(std::move(item));
  }
  co_return kDone;
}

Task<> CloseDrainer::drop_snapshots(std::vector<metadata::SnapshotId> ids) {
  std::ranges::sort(ids);
  for (auto next = ids.begin(); next != ids.end();) {
    const NodeId shard = home_of(*next);
    const auto first = next;
    while (next != ids.end() && home_of(*next) == shard && next - first < kSnapshotsPerRequest)
      ++next;
    const metadata::DropSnapshots request{{first, next}};
    const Status dropped = co_await rpc_.call(shard, request);
    if (!dropped) needs_review_ = true;
  }
}

void CloseDrainer::schedule_drain() {
  if (std::exchange(last_epoch_, rpc_.epoch()) != rpc_.epoch() || backlog_.size() > kMaxBacklog)
    needs_review_ = true;
  if (needs_review_) backlog_.drop_events();
  // Superseded snapshots are dropped here, since work() may be waiting for backing storage.
  if (auto superseded = backlog_.take_superseded(); !superseded.empty())
    detach(drop_snapshots(std::move(superseded)));
  changed_.notify_all();
  if (!ended_ && drain_task_.running() == 0) drain_task_.spawn(work());
}

Task<> CloseDrainer::work() {
  const Clock& clock = staging_.clock;
  for (Duration delay = kMinRetryDelay; needs_review_ ? !ended_ : backlog_.size() > 0;) {
    std::vector<Event> ready =
        backlog_.take(kEventsPerBatch, ended_ ? Instant::max() : clock.now());
    if (!needs_review_ && ready.empty()) {
      if (backlog_.size() > 0) co_await changed_.wait_until(backlog_.next_ready_time());
      continue;
    }
    auto draining = needs_review_ ? catch_up() : drain(std::move(ready));
    const Status drained = co_await draining;
    if (drained) {
      delay = kMinRetryDelay;
      continue;
    }
    failed_.warn("when=closed will try again: " + drained.error().message);
    needs_review_ = true;
    co_await changed_.wait_for(delay, [this] { return ended_; });
    delay = std::min(2 * delay, kMaxRetryDelay);
  }
}

Async<> CloseDrainer::drain(std::vector<Event> events) {
  std::vector<stage::Change> changes;
  std::vector<metadata::SnapshotId> snapshots;
  for (Event& event : events) {
    std::ranges::move(event.changes, std::back_inserter(changes));
    std::ranges::copy(event.snapshots, std::back_inserter(snapshots));
  }
  const Status replayed = co_await replayer_.replay(changes);
  co_await drop_snapshots(std::move(snapshots));
  co_return replayed;
}

/// Changes that are reported once the review has begun are drained after those that it finds.
Async<> CloseDrainer::catch_up() {
  const metadata::DropAllSnapshots all;
  CO_TRY(co_await rpc_.call_all(all));
  backlog_.drop_events();
  needs_review_ = false;
  CO_TRY_LET(changes, co_await replayer_.find_missing(directives_));
  std::vector<Event> events;
  for (stage::Change& change : changes) {
    Event event;
    CO_TRY(co_await take_snapshots(change.items, event));
    std::erase_if(change.items, [this](const stage::Item& item) {
      return could_be_marker(item.info) && backlog_.has_pending(item.path);
    });
    if (!change.items.empty()) event.changes.push_back(std::move(change));
    events.push_back(std::move(event));
    if (events.size() < kEventsPerBatch) continue;
    std::vector<Event> batch = std::exchange(events, {});
    CO_TRY(co_await drain(std::move(batch)));
  }
  co_return co_await drain(std::move(events));
}

}  // namespace cistern::writeback
