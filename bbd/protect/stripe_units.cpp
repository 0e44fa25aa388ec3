// The bytes of stripes: how units are read, encoded, scrubbed and rebuilt.
#include <numeric>

#include "bbd/protect/stripes.hpp"
#include "common/checksum.hpp"

namespace cistern::protect {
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

Async<fabric::Parcel> Stripes::read(const ReadUnit& request) {
  CO_TRY_LET(entry, find(request.stripe));
  if (request.to_encode && entry->part.leaving) co_return fail(ESTALE);
  const fabric::Messenger::Filler filler = [&](ByteSpan into) {
    return read_own(entry->part, request.offset, into);
  };
  co_return co_await rpc_.pack(request.length, filler);
}

/// Parity has no checksums of its own. What is rebuilt from it must pass the data's.
Async<uint32_t> Stripes::read_own(const Part& part, uint64_t offset, ByteSpan into) {
  if (part.has_data()) {
    const store::Wanted wanted{part.stripe.data[part.unit].slice(offset, into.size()), into};
    CO_TRY(co_await store_.read_stored(wanted));
  } else {
    const store::Extent extent{part.stripe.id, offset, into.size()};
    CO_TRY(co_await device_.pool.run([&] { return parity_.get(extent, into); }));
  }
  co_return crc32c(into);
}

Task<Stripes::Failures> Stripes::solve(const Part& part, const std::vector<uint32_t>& sources,
                                       uint64_t offset, ByteSpan into) {
  const Solver solver(sources, part.unit);
  std::memset(into.data(), 0, into.size());
  Failures failures;
  Gate reads(device_.clock);
  for (const uint32_t unit : sources) {
    const uint64_t end = std::min(offset + into.size(), part.stripe.length(unit));
    if (end <= offset) continue;
    const ReadUnit request{part.stripe.id, offset, end - offset, !part.has_data()};
    reads.spawn(note_failure(add_unit(part.stripe.holder(unit), request, solver, unit, into), unit,
                             failures));
  }
  co_await reads.join();
  co_return failures;
}

Async<> Stripes::add_unit(NodeId holder, ReadUnit request, const Solver& solver, uint32_t unit,
                          ByteSpan into) {
  CO_TRY_LET(parcel, co_await rpc_.call(holder, request));
  CO_TRY_LET(bytes, co_await rpc_.unpack(holder, parcel));
  if (bytes->size() != request.length) co_return fail(EBADMSG);
  solver.add(unit, *bytes, into);
  co_return kDone;
}

Async<> Stripes::encode(const EncodeStripe& request) {
  CO_TRY_LET(entry, find(request.stripe));
  const Part part = entry->part;
  const std::vector<uint32_t> sources = data_units_of(part.stripe);
  const uint64_t length = part.stripe.length(part.unit);
  const uint64_t spare_room = std::max(store_.room_for_spares(), length) - length;
  Status done = co_await device_.pool.run([&] { return store_.spares().trim(spare_room); });
  Bytes parity;
  for (uint64_t at = 0; done && at < length; at += parity.size()) {
    parity.resize(std::min(length - at, fabric::kMaxDataBytes));
    const Failures failures = co_await solve(part, sources, at, parity);
    if (!failures.empty()) done = failures.begin()->second;
    const store::Extent place{part.stripe.id, at, parity.size()};
    if (done) done = co_await device_.pool.run([&] { return parity_.put(place, parity); });
  }
  co_return co_await settle_parity(part.stripe.id, done);
}

Async<> Stripes::settle_parity(SegmentId stripe, Status written) {
  const std::set<SegmentId> file{stripe};
  if (written) written = co_await device_.pool.run([&] { return parity_.sync(file); });
  if (entries_.contains(stripe)) co_return written;
  std::ignore = co_await device_.pool.run([&] { return parity_.free(std::span(&stripe, 1)); });
  co_return fail(ESTALE);
}

std::vector<store::Extent> Stripes::sealed_parity() const {
  std::vector<store::Extent> units;
  for (const auto& [id, entry] : entries_) {
    const Part& part = entry->part;
    if (part.sealed && !part.has_data()) units.push_back({id, 0, part.stripe.length(part.unit)});
  }
  return units;
}

Async<uint64_t> Stripes::scrub(const store::Extent& piece, ByteSpan room) {
  CO_TRY_LET(entry, find(piece.segment));
  const Part part = entry->part;
  const std::vector<uint32_t> sources = data_units_of(part.stripe);
  const Failures failures = co_await solve(part, sources, piece.offset, room);
  if (!failures.empty()) co_return failures.begin()->second;
  const std::vector<uint32_t> found = co_await device_.pool.run([&] { return parity_.sum(piece); });
  const std::vector<store::Extent> spoilt =
      store::differing_blocks(piece, store::checksum_blocks(piece.offset, room), found);
  if (!spoilt.empty() && !entry->part.leaving) {
    const Status written = co_await device_.pool.run([&] { return parity_.put(piece, room); });
    CO_TRY(co_await settle_parity(piece.segment, written));
    for (const store::Extent& block : spoilt) mirror_.note_repair(block.length);
  }
  co_return piece.length*(sources.size() + 1);
}

Async<> Stripes::rebuild(const store::Extent& blocks) {
  const auto found = by_segment_.find(blocks.segment);
  if (found == by_segment_.end()) co_return fail(EIO, "it is in no stripe");
  const Part part = found->second->part;
  std::vector<uint32_t> usable;
  for (uint32_t unit = 0; unit < part.stripe.units(); ++unit) {
    if (unit != part.unit) usable.push_back(unit);
  }
  Bytes bytes(blocks.length);
  Status whole = fail(EIO, "too much of its stripe is lost");
  while (!whole && usable.size() >= part.stripe.data.size()) {
    std::vector<uint32_t> sources = usable;
    sources.resize(part.stripe.data.size());
    const Failures failures = co_await solve(part, sources, blocks.offset, bytes);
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
    const store::Wanted wanted{segment.slice(at, bytes.size()), bytes};
    const Status read = co_await store_.read_stored(wanted);
    if (!read) CO_TRY(co_await mirror_.repair(wanted.extent));
  }
  co_return kDone;
}

}  // namespace cistern::protect
