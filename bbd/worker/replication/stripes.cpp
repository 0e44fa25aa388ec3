#include "bbd/worker/replication/stripes.hpp"

#include "common/encoding/tagged.hpp"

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

struct Stripes::Record {
  /// The id of a stripe that is forgotten.
  std::variant<Unit, SegmentId> change;
};

Stripes::Stripes(const store::Device& device, fabric::Rpc& rpc, store::Store& store, Mirror& mirror,
                 uint64_t capacity_bytes)
    : device_(device),
      rpc_(rpc),
      store_(store),
      mirror_(mirror),
      longest_bytes_(store::headroom_in(capacity_bytes) / 2),
      parity_disk_(store::replica_disk(device.disk, rpc.self())),
      mirrorer_(device.clock, 1),
      dissolving_(device.clock),
      announcements_(device.clock, [this] { return ask_for_plan(rpc_); }),
      journal_(device, store::kStripeLog, [this](const store::Journal::Emit& emit) {
        for (const auto& [id, entry] : entries_) emit(tagged::encode(Record{entry->own_unit}));
      }) {
  mirror.ship(journal_);
  mirror.set_parity(*this);
  Service& service = rpc.service();
  service.add(this, &Stripes::list_unstriped);
  service.add(this, &Stripes::join);
  service.add(this, &Stripes::encode);
  service.add(this, &Stripes::commit);
  service.add(this, &Stripes::leave);
  service.add(this, &Stripes::read);
  service.add(this, &Stripes::hurry);
}

Status Stripes::recover(store::RecoveryMode recovery_mode) {
  std::map<SegmentId, Unit> parts;
  TRY(journal_.replay(recovery_mode, [&](ByteView bytes) -> Status {
    TRY_LET(record, tagged::decode<Record>(bytes));
    if (const auto* own_unit = std::get_if<Unit>(&record.change)) {
      parts[own_unit->stripe.id] = *own_unit;
    } else {
      parts.erase(std::get<SegmentId>(record.change));
    }
    return kDone;
  }));
  std::set<SegmentId> ids;
  for (auto& [id, own_unit] : parts) {
    // As when one of several devices has been emptied.
    if (own_unit.committed && !own_unit.has_data() &&
        !parity_.reaches(id, own_unit.stripe.length(own_unit.unit)))
      own_unit.leaving = true;
    ids.insert(adopt(own_unit)->own_unit.stripe.id);
  }
  count_bytes();
  TRY(parity_.remove_all_but(ids));
  return journal_.start();
}

bool Stripes::needs_no_replicas(SegmentId segment) const {
  const auto found = by_segment_.find(segment);
  if (found == by_segment_.end()) return false;
  return (found->second->own_unit.committed && !found->second->wants_replicas) ||
         store_.is_unwanted(segment);
}

bool Stripes::is_unstriped(SegmentId id, const store::Segment& segment) const {
  return protection_of(id) == Protection::kParity && !is_in_stripe(id) && store_.is_whole(id) &&
         segment.length() <= longest_bytes_;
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
  Unit own_unit{request.stripe};
  while (own_unit.stripe.holder(own_unit.unit) != rpc_.self()) ++own_unit.unit;
  if (own_unit.unit == 0) co_await give_way();
  if (own_unit.has_data()) {
    const store::Extent& own = own_unit.stripe.data[own_unit.unit];
    const auto found = store_.segments().find(own.segment);
    if (found == store_.segments().end() || !is_unstriped(own.segment, found->second) ||
        found->second.length() != own.length) {
      co_return fail(ESTALE);
    }
  }
  const EntryPtr entry = adopt(own_unit);
  review_soon();
  const store::Sync sync;
  if (own_unit.has_data()) CO_TRY(co_await store_.sync(sync));
  co_return co_await save(*entry);
}

/// To readers. Copies protect the data meanwhile, so only a want of room is a reason to hurry.
Task<> Stripes::give_way() {
  Clock& clock = device_.clock;
  const Instant deadline = clock.now() + kQuietTimeout;
  while (clock.now() < std::min(store_.last_read() + kQuietTime, deadline) &&
         store_.has_ample_room()) {
    co_await sleep_for(clock, kQuietTime);
  }
}

Async<> Stripes::commit(const CommitStripe& request) {
  CO_TRY_LET(entry, find(request.stripe));
  if (entry->own_unit.leaving) co_return fail(ESTALE);
  entry->wants_replicas = entry->own_unit.committed =
      true;  // Until an heir would know that it is sealed.
  const Status saved = co_await save(*entry);
  if (!saved) entry->own_unit.leaving = true;
  if (!entry->own_unit.leaving) entry->wants_replicas = false;
  count_bytes();
  mirror_.note_stripes_changed();
  co_return saved;
}

Async<> Stripes::leave(const LeaveStripe& request) {
  const auto found = find(request.stripe);
  if (!found) co_return kDone;
  Entry& entry = **found;
  entry.own_unit.leaving = true;
  review_soon();
  if (entry.has_left) co_return kDone;
  if (entry.own_unit.committed && entry.own_unit.has_data()) CO_TRY(co_await mirror_again(entry));
  entry.own_unit.committed = false;
  count_bytes();
  CO_TRY(co_await save(entry));
  entry.has_left = true;
  co_return kDone;
}

Async<> Stripes::mirror_again(Entry& entry) {
  const store::Extent own = entry.own_unit.stripe.data[entry.own_unit.unit];
  if (store_.is_unwanted(own.segment)) co_return kDone;
  const Semaphore::Permit lock = co_await mirrorer_.acquire();
  if (!entry.own_unit.committed) co_return kDone;
  CO_TRY(co_await make_whole(own));
  entry.wants_replicas = true;
  mirror_.note_stripes_changed();
  const Status copied = co_await mirror_.catch_up();
  entry.wants_replicas = static_cast<bool>(copied);
  if (copied) entry.own_unit.committed = false;
  co_return copied;
}

Task<> Stripes::dissolve(EntryPtr entry) {
  const Semaphore::Permit lock = co_await dissolvers_.acquire();
  const Unit own_unit = entry->own_unit;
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
  entries_.erase(request.stripe);
  journal_.append(tagged::encode(Record{request.stripe}));
  if (own_unit.has_data()) {
    by_segment_.erase(own_unit.stripe.data[own_unit.unit].segment);
    std::ignore = co_await store_.unpin(own_unit.stripe.data[own_unit.unit].segment);
  } else {
    std::ignore =
        co_await device_.pool.run([&] { return parity_.free(std::span(&request.stripe, 1)); });
  }
  count_bytes();
  std::ignore = co_await journal_.flush();  // Or it is dissolved again.
  review_soon();
}

Async<> Stripes::hurry(const HurryStripes& /*request*/) {
  review();
  co_await dissolving_.join();
  co_return co_await mirror_.catch_up();
}

void Stripes::join_epoch() {
  review();  // What a loss has exposed does not wait.
  review_soon();
}

void Stripes::review_soon() {
  if (review_ != TimerId{}) return;
  review_ = device_.clock.after(kReviewInterval, [this] {
    review_ = {};
    review();
    announce_unstriped();
  });
}

void Stripes::review() {
  const std::map<SegmentId, EntryPtr> entries = entries_;
  for (const auto& [id, entry] : entries) {
    if (entry->dissolving) continue;
    if (is_doomed(*entry)) {
      entry->dissolving = true;
      dissolving_.spawn(dissolve(entry));
    } else if (!entry->own_unit.committed) {
      review_soon();
    }
  }
}

/// A segment that has stopped growing takes no more appends, so that it can go into a stripe.
void Stripes::announce_unstriped() {
  const std::map<SegmentId, uint64_t> before = std::exchange(open_lengths_, {});
  bool any = false;
  for (const auto& [id, segment] : store_.segments()) {
    if (protection_of(id) != Protection::kParity) continue;
    if (store_.is_open(id) && segment.length() >= store::kBlockBytes) {
      const auto was = before.find(id);
      if (was != before.end() && was->second == segment.length()) {
        store_.finish(id);
      } else {
        open_lengths_[id] = segment.length();
      }
    }
    any = any || is_unstriped(id, segment);
  }
  if (!open_lengths_.empty()) review_soon();
  if (any) announcements_.note_change();
}

bool Stripes::is_exposed(SegmentId segment) const {
  const auto found = by_segment_.find(segment);
  return found != by_segment_.end() && found->second->own_unit.committed &&
         is_degraded(found->second->own_unit.stripe);
}

bool Stripes::is_degraded(const Stripe& stripe) const {
  for (uint32_t unit = 0; unit < stripe.units(); ++unit) {
    if (!rpc_.check_intact(stripe.holder(unit), stripe.planned)) return true;
  }
  return false;
}

bool Stripes::is_doomed(const Entry& entry) const {
  const Unit& own_unit = entry.own_unit;
  return own_unit.leaving || is_degraded(own_unit.stripe) ||
         (!own_unit.committed && device_.clock.now() - entry.joined > kCommitTimeout) ||
         (own_unit.has_data() &&
          store_.has_waiting_releases(own_unit.stripe.data[own_unit.unit].segment));
}

Stripes::EntryPtr Stripes::adopt(const Unit& own_unit) {
  const auto entry = std::make_shared<Entry>(Entry{own_unit, device_.clock.now()});
  entries_[own_unit.stripe.id] = entry;
  if (own_unit.has_data()) {
    by_segment_[own_unit.stripe.data[own_unit.unit].segment] = entry;
    store_.pin(own_unit.stripe.data[own_unit.unit].segment);
  }
  return entry;
}

Async<> Stripes::save(const Entry& entry) {
  if (entries_.contains(entry.own_unit.stripe.id))
    journal_.append(tagged::encode(Record{entry.own_unit}));
  return journal_.sync();
}

void Stripes::count_bytes() {
  store::Striped striped;
  for (const auto& [id, entry] : entries_) {
    const Unit& own_unit = entry->own_unit;
    if (!own_unit.has_data()) striped.parity_bytes += own_unit.stripe.length(own_unit.unit);
    if (own_unit.has_data() && own_unit.committed)
      striped.data_bytes += own_unit.stripe.length(own_unit.unit);
  }
  store_.note_striped(striped);
}

Result<Stripes::EntryPtr> Stripes::find(SegmentId stripe) const {
  const auto found = entries_.find(stripe);
  if (found == entries_.end()) return fail(ESTALE);
  return found->second;
}

}  // namespace cistern::replication
