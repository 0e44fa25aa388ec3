#include "bbd/worker/replication/stripe_table.hpp"

#include "common/encoding/tagged.hpp"

namespace cistern::replication {

struct StripeTable::Record {
  /// A unit's new state, or the id of a stripe that is forgotten.
  std::variant<OwnUnit, SegmentId> change;
};

StripeTable::StripeTable(const store::Device& device, const fabric::Rpc& rpc, store::Store& store)
    : device_(device),
      rpc_(rpc),
      store_(store),
      parity_disk_(store::replica_disk(device.disk, rpc.self())),
      journal_(device, store::kStripeLog, [this](const store::Journal::Emit& emit) {
        for (const auto& [id, entry] : entries_) emit(tagged::encode(Record{entry->unit}));
      }) {}

Status StripeTable::recover(store::RecoveryMode recovery_mode) {
  std::map<SegmentId, OwnUnit> units;
  TRY(journal_.replay(recovery_mode, [&](ByteView bytes) -> Status {
    TRY_LET(record, tagged::decode<Record>(bytes));
    if (const auto* unit = std::get_if<OwnUnit>(&record.change)) {
      units[unit->stripe.id] = *unit;
    } else {
      units.erase(std::get<SegmentId>(record.change));
    }
    return kDone;
  }));
  std::set<SegmentId> ids;
  for (auto& [id, unit] : units) {
    // Its parity is missing, as when one of several devices has been emptied.
    if (unit.committed && !unit.has_data() && !parity_files_.has_length(id, unit.length()))
      unit.leaving = true;
    ids.insert(add(unit)->unit.stripe.id);
  }
  update_quota();
  TRY(parity_files_.remove_all_but(ids));
  return journal_.start();
}

Result<StripeTable::EntryPtr> StripeTable::find(SegmentId stripe) const {
  const auto found = entries_.find(stripe);
  if (found == entries_.end()) return fail(ESTALE);
  return found->second;
}

StripeTable::EntryPtr StripeTable::find_by_segment(SegmentId segment) const {
  const auto found = by_segment_.find(segment);
  return found == by_segment_.end() ? nullptr : found->second;
}

bool StripeTable::needs_no_replicas(SegmentId segment) const {
  const auto found = by_segment_.find(segment);
  if (found == by_segment_.end()) return false;
  return (found->second->unit.committed && !found->second->wants_replicas) ||
         store_.is_dead_once_unpinned(segment);
}

bool StripeTable::is_exposed(SegmentId segment) const {
  const auto found = by_segment_.find(segment);
  return found != by_segment_.end() && found->second->unit.committed &&
         is_degraded(found->second->unit.stripe);
}

bool StripeTable::is_degraded(const Stripe& stripe) const {
  for (uint32_t unit = 0; unit < stripe.units(); ++unit) {
    if (!rpc_.check_intact(stripe.holder(unit), stripe.planned)) return true;
  }
  return false;
}

StripeTable::EntryPtr StripeTable::add(const OwnUnit& unit) {
  const auto entry = std::make_shared<Entry>(Entry{unit, device_.clock.now()});
  entries_[unit.stripe.id] = entry;
  if (unit.has_data()) {
    by_segment_[unit.data().segment] = entry;
    store_.pin(unit.data().segment);
  }
  return entry;
}

Async<> StripeTable::save(const Entry& entry) {
  if (entries_.contains(entry.unit.stripe.id)) journal_.append(tagged::encode(Record{entry.unit}));
  return journal_.sync();
}

Task<> StripeTable::remove(const OwnUnit& unit) {
  const SegmentId stripe = unit.stripe.id;
  entries_.erase(stripe);
  journal_.append(tagged::encode(Record{stripe}));
  if (unit.has_data()) {
    by_segment_.erase(unit.data().segment);
    std::ignore = co_await store_.unpin(unit.data().segment);
  } else {
    std::ignore =
        co_await device_.pool.run([&] { return parity_files_.free(std::span(&stripe, 1)); });
  }
  update_quota();
  std::ignore = co_await journal_.flush();  // If this fails, a restart dissolves the stripe again.
}

void StripeTable::update_quota() {
  store::Striped striped;
  for (const auto& [id, entry] : entries_) {
    const OwnUnit& unit = entry->unit;
    if (!unit.has_data()) striped.parity_bytes += unit.length();
    if (unit.has_data() && unit.committed) striped.data_bytes += unit.length();
  }
  store_.quota().set_striped(striped);
}

}  // namespace cistern::replication
