#include "bbd/protect/stripes.hpp"

#include "common/tagged.hpp"

namespace cistern::protect {
namespace {

constexpr Duration kReviewInterval = 1s;
constexpr Duration kSealPatience = 60s;
constexpr Duration kQuietTerm = 250ms;
constexpr Duration kQuietPatience = 2s;
constexpr size_t kLoosePerReply = 16'384;

Async<> ask_for_plan(fabric::Rpc& rpc) {
  const PlanSoon request;
  co_return co_await rpc.call(kLeader, request);
}

}  // namespace

struct Stripes::Record {
  /// The id of a stripe that is forgotten.
  std::variant<Part, SegmentId> change;
};

Stripes::Stripes(const store::Device& device, fabric::Rpc& rpc, store::Store& store, Mirror& mirror,
                 uint64_t capacity_bytes)
    : device_(device),
      rpc_(rpc),
      store_(store),
      mirror_(mirror),
      longest_bytes_(store::headroom_in(capacity_bytes) / 2),
      parity_disk_(store::copies_on(device.disk, rpc.self())),
      mirrorer_(device.clock, 1),
      dissolving_(device.clock),
      offers_(device.clock, [this] { return ask_for_plan(rpc_); }),
      journal_(device, store::kStripeLog, [this](const store::Journal::Emit& emit) {
        for (const auto& [id, entry] : entries_) emit(tagged::encode(Record{entry->part}));
      }) {
  mirror.ship(journal_);
  mirror.set_parity(*this);
  Service& service = rpc.service();
  service.add(this, &Stripes::list_loose);
  service.add(this, &Stripes::join);
  service.add(this, &Stripes::encode);
  service.add(this, &Stripes::seal);
  service.add(this, &Stripes::leave);
  service.add(this, &Stripes::read);
  service.add(this, &Stripes::hurry);
}

Status Stripes::recover(store::Past past) {
  std::map<SegmentId, Part> parts;
  TRY(journal_.replay(past, [&](ByteView bytes) -> Status {
    TRY_LET(record, tagged::decode<Record>(bytes));
    if (const auto* part = std::get_if<Part>(&record.change)) {
      parts[part->stripe.id] = *part;
    } else {
      parts.erase(std::get<SegmentId>(record.change));
    }
    return kDone;
  }));
  std::set<SegmentId> ids;
  for (auto& [id, part] : parts) {
    // As when one of several devices has been emptied.
    if (part.sealed && !part.has_data() && !parity_.reaches(id, part.stripe.length(part.unit)))
      part.leaving = true;
    ids.insert(adopt(part)->part.stripe.id);
  }
  count_bytes();
  TRY(parity_.remove_all_but(ids));
  return journal_.start();
}

bool Stripes::needs_no_copies(SegmentId segment) const {
  const auto found = by_segment_.find(segment);
  if (found == by_segment_.end()) return false;
  return (found->second->part.sealed && !found->second->wants_copies) ||
         store_.is_unwanted(segment);
}

bool Stripes::is_loose(SegmentId id, const store::Segment& segment) const {
  return protection_of(id) == Protection::kParity && !is_in_stripe(id) && store_.is_whole(id) &&
         segment.length() <= longest_bytes_;
}

Result<std::vector<store::Extent>> Stripes::list_loose(const ListLoose& /*request*/) {
  std::vector<store::Extent> loose;
  if (const Member& self = rpc_.member(rpc_.self()); self.retired && !self.heir) return loose;
  for (const auto& [id, segment] : store_.segments()) {
    if (is_loose(id, segment) && loose.size() < kLoosePerReply)
      loose.push_back({id, 0, segment.length()});
  }
  return loose;
}

Async<> Stripes::join(const JoinStripe& request) {
  Part part{request.stripe};
  while (part.stripe.holder(part.unit) != rpc_.self()) ++part.unit;
  if (part.unit == 0) co_await give_way();
  if (part.has_data()) {
    const store::Extent& own = part.stripe.data[part.unit];
    const auto found = store_.segments().find(own.segment);
    if (found == store_.segments().end() || !is_loose(own.segment, found->second) ||
        found->second.length() != own.length) {
      co_return fail(ESTALE);
    }
  }
  const EntryPtr entry = adopt(part);
  review_soon();
  const store::Sync sync;
  if (part.has_data()) CO_TRY(co_await store_.sync(sync));
  co_return co_await save(*entry);
}

/// To readers. Copies protect the data meanwhile, so only a want of room is a reason to hurry.
Task<> Stripes::give_way() {
  Clock& clock = device_.clock;
  const Instant deadline = clock.now() + kQuietPatience;
  while (clock.now() < std::min(store_.last_read() + kQuietTerm, deadline) &&
         store_.has_ample_room()) {
    co_await sleep_for(clock, kQuietTerm);
  }
}

Async<> Stripes::seal(const SealStripe& request) {
  CO_TRY_LET(entry, find(request.stripe));
  if (entry->part.leaving) co_return fail(ESTALE);
  entry->wants_copies = entry->part.sealed = true;  // Until an heir would know that it is sealed.
  const Status saved = co_await save(*entry);
  if (!saved) entry->part.leaving = true;
  if (!entry->part.leaving) entry->wants_copies = false;
  count_bytes();
  mirror_.note_stripes_changed();
  co_return saved;
}

Async<> Stripes::leave(const LeaveStripe& request) {
  const auto found = find(request.stripe);
  if (!found) co_return kDone;
  Entry& entry = **found;
  entry.part.leaving = true;
  review_soon();
  if (entry.has_left) co_return kDone;
  if (entry.part.sealed && entry.part.has_data()) CO_TRY(co_await mirror_again(entry));
  entry.part.sealed = false;
  count_bytes();
  CO_TRY(co_await save(entry));
  entry.has_left = true;
  co_return kDone;
}

Async<> Stripes::mirror_again(Entry& entry) {
  const store::Extent own = entry.part.stripe.data[entry.part.unit];
  if (store_.is_unwanted(own.segment)) co_return kDone;
  const Semaphore::Permit turn = co_await mirrorer_.acquire();
  if (!entry.part.sealed) co_return kDone;
  CO_TRY(co_await make_whole(own));
  entry.wants_copies = true;
  mirror_.note_stripes_changed();
  const Status copied = co_await mirror_.catch_up();
  entry.wants_copies = static_cast<bool>(copied);
  if (copied) entry.part.sealed = false;
  co_return copied;
}

Task<> Stripes::dissolve(EntryPtr entry) {
  const Semaphore::Permit turn = co_await dissolvers_.acquire();
  const Part part = entry->part;
  const LeaveStripe request{part.stripe.id};
  Status left = kDone;
  for (uint32_t unit = 0; unit < part.stripe.units(); ++unit) {
    const Status answer = co_await rpc_.call(part.stripe.holder(unit), request);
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
  if (part.has_data()) {
    by_segment_.erase(part.stripe.data[part.unit].segment);
    std::ignore = co_await store_.unpin(part.stripe.data[part.unit].segment);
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
    offer_loose();
  });
}

void Stripes::review() {
  const std::map<SegmentId, EntryPtr> entries = entries_;
  for (const auto& [id, entry] : entries) {
    if (entry->dissolving) continue;
    if (is_doomed(*entry)) {
      entry->dissolving = true;
      dissolving_.spawn(dissolve(entry));
    } else if (!entry->part.sealed) {
      review_soon();
    }
  }
}

/// A segment that has stopped growing takes no more appends, so that it can go into a stripe.
void Stripes::offer_loose() {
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
    any = any || is_loose(id, segment);
  }
  if (!open_lengths_.empty()) review_soon();
  if (any) offers_.note_change();
}

bool Stripes::is_exposed(SegmentId segment) const {
  const auto found = by_segment_.find(segment);
  return found != by_segment_.end() && found->second->part.sealed &&
         is_degraded(found->second->part.stripe);
}

bool Stripes::is_degraded(const Stripe& stripe) const {
  for (uint32_t unit = 0; unit < stripe.units(); ++unit) {
    if (!rpc_.check_intact(stripe.holder(unit), stripe.planned)) return true;
  }
  return false;
}

bool Stripes::is_doomed(const Entry& entry) const {
  const Part& part = entry.part;
  return part.leaving || is_degraded(part.stripe) ||
         (!part.sealed && device_.clock.now() - entry.joined > kSealPatience) ||
         (part.has_data() && store_.has_waiting_releases(part.stripe.data[part.unit].segment));
}

Stripes::EntryPtr Stripes::adopt(const Part& part) {
  const auto entry = std::make_shared<Entry>(Entry{part, device_.clock.now()});
  entries_[part.stripe.id] = entry;
  if (part.has_data()) {
    by_segment_[part.stripe.data[part.unit].segment] = entry;
    store_.pin(part.stripe.data[part.unit].segment);
  }
  return entry;
}

Async<> Stripes::save(const Entry& entry) {
  if (entries_.contains(entry.part.stripe.id)) journal_.append(tagged::encode(Record{entry.part}));
  return journal_.sync();
}

void Stripes::count_bytes() {
  store::Striped striped;
  for (const auto& [id, entry] : entries_) {
    const Part& part = entry->part;
    if (!part.has_data()) striped.parity_bytes += part.stripe.length(part.unit);
    if (part.has_data() && part.sealed) striped.data_bytes += part.stripe.length(part.unit);
  }
  store_.note_striped(striped);
}

Result<Stripes::EntryPtr> Stripes::find(SegmentId stripe) const {
  const auto found = entries_.find(stripe);
  if (found == entries_.end()) return fail(ESTALE);
  return found->second;
}

}  // namespace cistern::protect
