// The bytes of stripes: how units are read, encoded, scrubbed and rebuilt.
#include <numeric>

#include "bbd/worker/replication/stripes.hpp"
#include "common/base/checksum.hpp"

namespace cistern::replication {
namespace {

Task<> note_failure(Async<> reading, uint32_t unit, std::map<uint32_t, Error>& failures) {
  const Status read = co_await reading;
  if (!read) failures.emplace(unit, read.error());
}

std::vector<uint32_t> data_units_of(const Stripe& stripe) {
  std::vector<uint32_t> units(stripe.data.size());
  std::iota(units.begin(), units.end(), 0);
  return units;
}

}  // namespace

Async<fabric::BulkData> Stripes::read(const ReadUnit& request) {
  CO_TRY_LET(entry, find(request.stripe));
  if (request.to_encode && entry->own_unit.leaving) co_return fail(ESTALE);
  const fabric::Messenger::Filler filler = [&](ByteSpan into) {
    return read_own(entry->own_unit, request.offset, into);
  };
  co_return co_await rpc_.pack(request.length, filler);
}

/// Parity has no checksums of its own. What is rebuilt from it must pass the data's.
Async<uint32_t> Stripes::read_own(const Unit& own_unit, uint64_t offset, ByteSpan into) {
  if (own_unit.has_data()) {
    const store::ExtentRead wanted{own_unit.stripe.data[own_unit.unit].slice(offset, into.size()),
                                   into};
    CO_TRY(co_await store_.read_stored(wanted));
  } else {
    const store::Extent extent{own_unit.stripe.id, offset, into.size()};
    CO_TRY(co_await device_.pool.run([&] { return parity_.get(extent, into); }));
  }
  co_return crc32c(into);
}

Task<Stripes::Failures> Stripes::solve(const Unit& own_unit, const std::vector<uint32_t>& sources,
                                       uint64_t offset, ByteSpan into) {
  const Solver solver(sources, own_unit.unit);
  std::memset(into.data(), 0, into.size());
  Failures failures;
  Gate reads(device_.clock);
  for (const uint32_t unit : sources) {
    const uint64_t end = std::min(offset + into.size(), own_unit.stripe.length(unit));
    if (end <= offset) continue;
    const ReadUnit request{own_unit.stripe.id, offset, end - offset, !own_unit.has_data()};
    reads.spawn(note_failure(add_unit(own_unit.stripe.holder(unit), request, solver, unit, into),
                             unit, failures));
  }
  co_await reads.join();
  co_return failures;
}

Async<> Stripes::add_unit(NodeId holder, ReadUnit request, const Solver& solver, uint32_t unit,
                          ByteSpan into) {
  CO_TRY_LET(bulk_data, co_await rpc_.call(holder, request));
  CO_TRY_LET(bytes, co_await rpc_.unpack(holder, bulk_data));
  if (bytes->size() != request.length) co_return fail(EBADMSG);
  solver.add(unit, *bytes, into);
  co_return kDone;
}

Async<> Stripes::encode(const EncodeStripe& request) {
  CO_TRY_LET(entry, find(request.stripe));
  const Unit own_unit = entry->own_unit;
  const std::vector<uint32_t> sources = data_units_of(own_unit.stripe);
  const uint64_t length = own_unit.stripe.length(own_unit.unit);
  const uint64_t spare_room = std::max(store_.room_for_recycled_files(), length) - length;
  Status done = co_await device_.pool.run([&] { return store_.recycled_files().trim(spare_room); });
  Bytes parity;
  for (uint64_t at = 0; done && at < length; at += parity.size()) {
    parity.resize(std::min(length - at, fabric::kMaxDataBytes));
    const Failures failures = co_await solve(own_unit, sources, at, parity);
    if (!failures.empty()) done = failures.begin()->second;
    const store::Extent place{own_unit.stripe.id, at, parity.size()};
    if (done) done = co_await device_.pool.run([&] { return parity_.put(place, parity); });
  }
  co_return co_await settle_parity(own_unit.stripe.id, done);
}

Async<> Stripes::settle_parity(SegmentId stripe, Status written) {
  const std::set<SegmentId> file{stripe};
  if (written) written = co_await device_.pool.run([&] { return parity_.sync(file); });
  if (entries_.contains(stripe)) co_return written;
  std::ignore = co_await device_.pool.run([&] { return parity_.free(std::span(&stripe, 1)); });
  co_return fail(ESTALE);
}

std::vector<store::Extent> Stripes::committed_parity() const {
  std::vector<store::Extent> units;
  for (const auto& [id, entry] : entries_) {
    const Unit& own_unit = entry->own_unit;
    if (own_unit.committed && !own_unit.has_data())
      units.push_back({id, 0, own_unit.stripe.length(own_unit.unit)});
  }
  return units;
}

Async<uint64_t> Stripes::scrub(const store::Extent& piece, ByteSpan room) {
  CO_TRY_LET(entry, find(piece.segment));
  const Unit own_unit = entry->own_unit;
  const std::vector<uint32_t> sources = data_units_of(own_unit.stripe);
  const Failures failures = co_await solve(own_unit, sources, piece.offset, room);
  if (!failures.empty()) co_return failures.begin()->second;
  const std::vector<uint32_t> found = co_await device_.pool.run([&] { return parity_.sum(piece); });
  const std::vector<store::Extent> corrupt =
      store::differing_blocks(piece, store::checksum_blocks(piece.offset, room), found);
  if (!corrupt.empty() && !entry->own_unit.leaving) {
    const Status written = co_await device_.pool.run([&] { return parity_.put(piece, room); });
    CO_TRY(co_await settle_parity(piece.segment, written));
    for (const store::Extent& block : corrupt) mirror_.note_repair(block.length);
  }
  co_return piece.length*(sources.size() + 1);
}

Async<> Stripes::rebuild(const store::Extent& blocks) {
  const auto found = by_segment_.find(blocks.segment);
  if (found == by_segment_.end()) co_return fail(EIO, "it is in no stripe");
  const Unit own_unit = found->second->own_unit;
  std::vector<uint32_t> usable;
  for (uint32_t unit = 0; unit < own_unit.stripe.units(); ++unit) {
    if (unit != own_unit.unit) usable.push_back(unit);
  }
  Bytes bytes(blocks.length);
  Status whole = fail(EIO, "too much of its stripe is lost");
  while (!whole && usable.size() >= own_unit.stripe.data.size()) {
    std::vector<uint32_t> sources = usable;
    sources.resize(own_unit.stripe.data.size());
    const Failures failures = co_await solve(own_unit, sources, blocks.offset, bytes);
    std::erase_if(usable, [&](uint32_t unit) { return failures.contains(unit); });
    if (!failures.empty()) continue;
    whole = co_await store_.restore(blocks, bytes);
    std::erase(usable, sources.back());  // If that failed, this parity is damaged.
  }
  co_return whole;
}

Async<> Stripes::make_whole(const store::Extent& segment) {
  Bytes bytes;
  for (uint64_t at = 0; at < segment.length; at += bytes.size()) {
    bytes.resize(std::min(segment.length - at, fabric::kMaxDataBytes));
    const store::ExtentRead wanted{segment.slice(at, bytes.size()), bytes};
    const Status read = co_await store_.read_stored(wanted);
    if (!read) CO_TRY(co_await mirror_.repair(wanted.extent));
  }
  co_return kDone;
}

}  // namespace cistern::replication
