#include "bbd/worker/metadata/page_caches.hpp"

#include <algorithm>
#include <boost/icl/interval_set.hpp>

#include "bbd/worker/metadata/mount_protocol.hpp"

namespace cistern::metadata {
namespace {

using Ranges = boost::icl::interval_set<uint64_t>;

constexpr Duration kRefreshInterval = 500ms;
/// How long a change waits for a running refresh before it asks for its own range. The refresh may
/// be stuck behind the node's own write, which waits for the changer's node in turn.
constexpr Duration kRefreshTimeout = 5ms;
/// A node that has not answered by then is not waited for again until it has.
constexpr Duration kDropTimeout = 10s;
/// Beyond this many, a node is taken to have every page.
constexpr size_t kMaxRanges = 65'536;

Ranges::interval_type interval_of(Range range) {
  return Ranges::interval_type::right_open(range.begin, range.end);
}

}  // namespace

struct PageCaches::Cache {
  Signal answered;
  /// The ranges that the node may have cached since the last refresh began.
  Ranges cached{interval_of(kWholeFile)};
  /// The ranges that it may have cached before that, until a refresh succeeds.
  Ranges being_dropped{};
  /// The ranges in which it may still have stale pages, by the number of the change.
  std::map<uint64_t, Range> stale{};
  /// The changes for which it has been sent a DropPages, and has yet to answer.
  std::set<uint64_t> awaited{};
  bool refreshing = false;
  Instant next_refresh_at{};
  bool unresponsive = false;

  [[nodiscard]] bool has(Range range) const {
    return range.begin < range.end && (boost::icl::intersects(cached, interval_of(range)) ||
                                       boost::icl::intersects(being_dropped, interval_of(range)));
  }
  [[nodiscard]] bool is_stale(Range range) const {
    return std::ranges::any_of(stale, [&](const auto& one) { return overlap(one.second, range); });
  }
};

void PageCaches::note_use(InodeId file, Requester node, Range range, Lease lease) {
  Cache* cache = find(file, node);
  if (cache == nullptr) return;
  const bool all = lease != Lease::kNone || cache->cached.iterative_size() >= kMaxRanges;
  cache->cached.add(interval_of(all ? kWholeFile : range));
}

void PageCaches::forget(NodeId node) {
  std::erase_if(caches_, [node](const auto& entry) { return entry.first.second == node; });
}

bool PageCaches::is_stale(InodeId file, Requester node, Range range) const {
  const Cache* cache = find(file, node);
  return cache != nullptr && cache->is_stale(range);
}

bool PageCaches::allows_write_lease(InodeId file, Requester node) const {
  const auto has_pages = [&](NodeId other) {
    const Cache* cache = find(file, other);
    return cache == nullptr || cache->has(kWholeFile) || !cache->stale.empty();
  };
  return !is_stale(file, node, kWholeFile) &&
         std::ranges::none_of(orphans_.other_openers(file, node), has_pages);
}

Task<> PageCaches::invalidate(InodeId file, Requester changer, Range range) {
  Gate drops(clock_);
  for (const NodeId node : orphans_.other_openers(file, changer)) {
    const Key key{file, node};
    std::shared_ptr<Cache>& known = caches_[key];
    if (!known) known = std::make_shared<Cache>(Cache{Signal(clock_)});
    const std::shared_ptr<Cache> cache = known;
    const bool touched = cache->has(range) || cache->is_stale(range);
    if (touched) cache->stale.emplace(++changes_, range);
    if (touched && !cache->unresponsive) cache->next_refresh_at = {};
    refresh_soon(key, cache);
    if (touched && !cache->unresponsive) drops.spawn(await_drop(key, cache, changes_, range));
  }
  co_await drops.join();
}

PageCaches::Cache* PageCaches::find(InodeId file, Requester node) const {
  const auto found = node ? caches_.find({file, *node}) : caches_.end();
  return found == caches_.end() ? nullptr : found->second.get();
}

void PageCaches::refresh_soon(const Key& key, const std::shared_ptr<Cache>& cache) {
  if (!cache->refreshing && cache->next_refresh_at <= clock_.now()) {
    detach(refresh(key, cache));
    return;
  }
  due_.insert(key);
  if (timer_ != TimerId{}) return;
  timer_ = clock_.after(kRefreshInterval, [this] {
    timer_ = {};
    for (const Key& due : std::exchange(due_, {})) {
      if (const auto found = caches_.find(due); found != caches_.end())
        refresh_soon(due, found->second);
    }
  });
}

Task<> PageCaches::refresh(Key key, std::shared_ptr<Cache> cache) {
  const auto [file, node] = key;
  const auto inode = state_.find(file);
  if (!inode) co_return;
  due_.erase(key);
  cache->refreshing = true;
  cache->next_refresh_at = clock_.now() + kRefreshInterval;
  cache->being_dropped += cache->cached;
  if (!leases_.is_held_by(file, node)) cache->cached.clear();
  const uint64_t last_change = changes_;
  const DropPages request{(*inode)->attributes, kWholeFile};
  const auto dropped = co_await rpc_.call(node, request);
  cache->refreshing = false;
  cache->unresponsive = !dropped;
  cache->answered.notify_all();
  if (dropped && *dropped) {
    cache->being_dropped.clear();
    cache->stale.erase(cache->stale.begin(), cache->stale.upper_bound(last_change));
  } else if (find(file, node) == cache.get()) {
    cache->next_refresh_at = clock_.now() + kRefreshInterval;
    refresh_soon(key, cache);
  }
}

Task<> PageCaches::await_drop(Key key, std::shared_ptr<Cache> cache, uint64_t change, Range range) {
  // A running refresh may show that the node lacks these pages. Without this wait, the first writes
  // of all nodes would each be sent to all the others.
  co_await cache->answered.wait_for(kRefreshTimeout, [&] { return !cache->refreshing; });
  if (cache->stale.erase(change) == 0 || !(cache->has(range) || cache->is_stale(range))) co_return;
  cache->stale.emplace(change, range);
  cache->awaited.insert(change);
  detach(drop(key, cache, change, range));
  const bool answered = co_await cache->answered.wait_for(
      kDropTimeout, [&] { return !cache->awaited.contains(change); });
  if (!answered) cache->unresponsive = true;
}

Task<> PageCaches::drop(Key key, std::shared_ptr<Cache> cache, uint64_t change, Range range) {
  const auto [file, node] = key;
  if (const auto inode = state_.find(file)) {
    const DropPages request{(*inode)->attributes, range};
    const auto dropped = co_await rpc_.call(node, request);
    if (dropped && *dropped) cache->stale.erase(change);  // Or else the next refresh does.
  }
  cache->awaited.erase(change);
  cache->answered.notify_all();
}

}  // namespace cistern::metadata
