#include "bbd/worker/replication/stripes.hpp"

namespace cistern::replication {
namespace {

constexpr Duration kReviewInterval = 1s;
constexpr Duration kCommitTimeout = 60s;
constexpr Duration kQuietTime = 250ms;
constexpr Duration kQuietTimeout = 2s;
constexpr size_t kUnstripedPerReply = 16'384;

Async<> ask_for_plan(fabric::Rpc& rpc) {
  const PlanSoon request;
  co_return co_await rpc.call(kLeader, request);
}

}  // namespace

Stripes::Stripes(Clock& clock, fabric::Rpc& rpc, ProtectedStore& store, StripeTable& table,
                 Mirror& mirror, Repairer& repairer, uint64_t capacity_bytes)
    : clock_(clock),
      rpc_(rpc),
      protected_store_(store),
      store_(store.local()),
      table_(table),
      mirror_(mirror),
      repairer_(repairer),
      longest_bytes_(store::headroom_in(capacity_bytes) / 2),
      announcements_(clock, [this] { return ask_for_plan(rpc_); }) {
  if (rpc.node_count() > 1)
    store_.on_protected_change([this](std::span<const store::Extent>, bool) { review_soon(); });
  Service& service = rpc.service();
  service.add(this, &Stripes::list_unstriped);
  service.add(this, &Stripes::join);
  service.add(this, &Stripes::commit);
  service.add(this, &Stripes::leave);
  service.add(this, &Stripes::reclaim_space);
}

bool Stripes::is_unstriped(SegmentId id, const store::Segment& segment) const {
  return protection_of(id) == Protection::kParity && !table_.is_in_stripe(id) &&
         store_.is_whole(id) && segment.length() <= longest_bytes_;
}

Result<std::vector<store::Extent>> Stripes::list_unstriped(const ListUnstriped& /*request*/) {
  std::vector<store::Extent> unstriped;
  if (const MemberInfo& self = rpc_.member(rpc_.self()); self.retired && !self.failover_target)
    return unstriped;
  for (const auto& [id, segment] : store_.segments()) {
    if (is_unstriped(id, segment) && unstriped.size() < kUnstripedPerReply)
      unstriped.push_back({id, 0, segment.length()});
  }
  return unstriped;
}

Async<> Stripes::join(const JoinStripe& request) {
  OwnUnit own_unit{request.stripe};
  while (own_unit.stripe.holder(own_unit.index) != rpc_.self()) ++own_unit.index;
  if (own_unit.index == 0) co_await wait_for_readers();
  if (own_unit.has_data()) {
    const store::Extent& own = own_unit.data();
    const auto found = store_.segments().find(own.segment);
    if (found == store_.segments().end() || !is_unstriped(own.segment, found->second) ||
        found->second.length() != own.length) {
      co_return fail(ESTALE);
    }
  }
  const EntryPtr entry = table_.add(own_unit);
  review_soon();
  const store::Sync sync;
  if (own_unit.has_data()) CO_TRY(co_await protected_store_.sync(sync));
  co_return co_await table_.save(*entry);
}

/// Encoding would slow a restore down. Replicas protect the data meanwhile, so only a lack of room
/// is a reason not to wait.
Task<> Stripes::wait_for_readers() {
  const Instant deadline = clock_.now() + kQuietTimeout;
  while (clock_.now() < std::min(store_.last_read() + kQuietTime, deadline) &&
         store_.quota().has_ample_room()) {
    co_await sleep_for(clock_, kQuietTime);
  }
}

Async<> Stripes::commit(const CommitStripe& request) {
  CO_TRY_LET(entry, table_.find(request.stripe));
  if (entry->unit.leaving) co_return fail(ESTALE);
  entry->unit.committed = true;
  entry->wants_replicas = true;  // Until a failover target would find the commit in the journal.
  const Status saved = co_await table_.save(*entry);
  if (!saved) entry->unit.leaving = true;
  if (!entry->unit.leaving) entry->wants_replicas = false;
  table_.update_quota();
  mirror_.note_stripes_changed();
  co_return saved;
}

Async<> Stripes::leave(const LeaveStripe& request) {
  const auto found = table_.find(request.stripe);
  if (!found) co_return kDone;
  Entry& entry = **found;
  entry.unit.leaving = true;
  review_soon();
  if (entry.has_left) co_return kDone;
  if (entry.unit.committed && entry.unit.has_data()) CO_TRY(co_await mirror_again(entry));
  entry.unit.committed = false;
  table_.update_quota();
  CO_TRY(co_await table_.save(entry));
  entry.has_left = true;
  co_return kDone;
}

Async<> Stripes::mirror_again(Entry& entry) {
  const store::Extent own = entry.unit.data();
  if (store_.is_dead_once_unpinned(own.segment)) co_return kDone;
  const Semaphore::Permit lock = co_await mirror_lock_.acquire();
  if (!entry.unit.committed) co_return kDone;
  CO_TRY(co_await make_whole(own));
  entry.wants_replicas = true;
  mirror_.note_stripes_changed();
  const Status replicated = co_await mirror_.catch_up();
  entry.wants_replicas = static_cast<bool>(replicated);
  if (replicated) entry.unit.committed = false;
  co_return replicated;
}

Async<> Stripes::make_whole(const store::Extent& segment) {
  Bytes bytes;
  for (uint64_t at = 0; at < segment.length; at += bytes.size()) {
    bytes.resize(std::min(segment.length - at, fabric::kMaxDataBytes));
    const store::ExtentRead wanted{segment.slice(at, bytes.size()), bytes};
    const Status read = co_await store_.read_stored(wanted);
    if (!read) CO_TRY(co_await repairer_.repair(wanted.extent));
  }
  co_return kDone;
}

Task<> Stripes::dissolve(EntryPtr entry) {
  const Semaphore::Permit permit = co_await dissolve_permits_.acquire();
  const OwnUnit own_unit = entry->unit;
  const LeaveStripe request{own_unit.stripe.id};
  Status left = kDone;
  for (uint32_t unit = 0; unit < own_unit.stripe.units(); ++unit) {
    const Status answer = co_await rpc_.call(own_unit.stripe.holder(unit), request);
    if (!answer) left = answer;
  }
  if (!left) {
    stuck_.warn("a stripe cannot be dissolved yet: " + left.error().message);
    entry->dissolving = false;
    review_soon();
    co_return;
  }
  co_await table_.remove(own_unit);
  review_soon();
}

Async<> Stripes::reclaim_space(const ReclaimStripeSpace& /*request*/) {
  review();
  co_await dissolving_.join();
  co_return co_await mirror_.catch_up();
}

void Stripes::join_epoch() {
  review();  // A degraded stripe does not wait for the timer.
  review_soon();
}

void Stripes::review_soon() {
  if (review_ != TimerId{}) return;
  review_ = clock_.after(kReviewInterval, [this] {
    review_ = {};
    review();
    announce_unstriped();
  });
}

void Stripes::review() {
  const std::map<SegmentId, EntryPtr> entries = table_.entries();
  for (const auto& [id, entry] : entries) {
    if (entry->dissolving) continue;
    if (must_dissolve(*entry)) {
      entry->dissolving = true;
      dissolving_.spawn(dissolve(entry));
    } else if (!entry->unit.committed) {
      review_soon();
    }
  }
}

/// This also closes each segment that has stopped growing, so that it can go into a stripe.
void Stripes::announce_unstriped() {
  const std::map<SegmentId, uint64_t> before = std::exchange(open_lengths_, {});
  bool any = false;
  for (const auto& [id, segment] : store_.segments()) {
    if (protection_of(id) != Protection::kParity) continue;
    if (store_.is_open(id) && segment.length() >= store::kBlockBytes) {
      const auto was = before.find(id);
      if (was != before.end() && was->second == segment.length()) {
        store_.close_segment(id);
      } else {
        open_lengths_[id] = segment.length();
      }
    }
    any = any || is_unstriped(id, segment);
  }
  if (!open_lengths_.empty()) review_soon();
  if (any) announcements_.note_change();
}

bool Stripes::must_dissolve(const Entry& entry) const {
  const OwnUnit& own_unit = entry.unit;
  return own_unit.leaving || table_.is_degraded(own_unit.stripe) ||
         (!own_unit.committed && clock_.now() - entry.joined > kCommitTimeout) ||
         (own_unit.has_data() && store_.pins().has_deferred_releases(own_unit.data().segment));
}

}  // namespace cistern::replication
