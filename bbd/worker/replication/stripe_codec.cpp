#include "bbd/worker/replication/stripe_codec.hpp"

#include <numeric>

#include "common/system/io_buffer.hpp"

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

StripeCodec::StripeCodec(const store::Device& device, fabric::Rpc& rpc, store::Store& store,
                         StripeTable& stripes)
    : device_(device),
      rpc_(rpc),
      store_(store),
      stripes_(stripes),
      parity_files_(stripes.parity_files()) {
  rpc.service().add(this, &StripeCodec::encode);
  rpc.service().add(this, &StripeCodec::read);
}

Async<fabric::BulkData> StripeCodec::read(const ReadUnit& request) {
  CO_TRY_LET(entry, stripes_.find(request.stripe));
  if (request.to_encode && entry->unit.leaving) co_return fail(ESTALE);
  const fabric::Messenger::Filler filler = [&](ByteSpan into) {
    return read_own(entry->unit, request.offset, into);
  };
  co_return co_await rpc_.pack(request.length, filler);
}

/// Parity has no checksums of its own. What is rebuilt from it must pass the data's.
Async<std::optional<uint32_t>> StripeCodec::read_own(const OwnUnit& own_unit, uint64_t offset,
                                                     ByteSpan into) {
  std::optional<uint32_t> checksum;
  if (own_unit.has_data()) {
    const store::ExtentRead wanted{own_unit.data().slice(offset, into.size()), into};
    checksum = store_.checksum_of(wanted.extent);
    CO_TRY(co_await store_.read_stored(wanted));
  } else {
    const store::Extent extent{own_unit.stripe.id, offset, into.size()};
    CO_TRY(co_await device_.pool.run([&] { return parity_files_.get(extent, into); }));
  }
  co_return checksum;
}

Task<StripeCodec::Failures> StripeCodec::solve(const OwnUnit& own_unit,
                                               const std::vector<uint32_t>& sources,
                                               uint64_t offset, ByteSpan into) {
  const Solver solver(sources, own_unit.index);
  co_await device_.pool.run([&] { return std::memset(into.data(), 0, into.size()); });
  Semaphore adding(device_.clock, 1);
  Failures failures;
  Gate reads(device_.clock);
  for (const uint32_t unit : sources) {
    const uint64_t end = std::min(offset + into.size(), own_unit.stripe.length(unit));
    if (end <= offset) continue;
    const ReadUnit request{own_unit.stripe.id, offset, end - offset, !own_unit.has_data()};
    reads.spawn(
        note_failure(add_unit(own_unit.stripe.holder(unit), request, solver, unit, into, adding),
                     unit, failures));
  }
  co_await reads.join();
  co_return failures;
}

Async<> StripeCodec::add_unit(NodeId holder, ReadUnit request, const Solver& solver, uint32_t unit,
                              ByteSpan into, Semaphore& adding) {
  CO_TRY_LET(bulk_data, co_await rpc_.call(holder, request));
  CO_TRY_LET(bytes, co_await rpc_.unpack(holder, bulk_data));
  if (bytes->size() != request.length) co_return fail(EBADMSG);
  const Semaphore::Permit lock = co_await adding.acquire();
  co_return co_await device_.pool.run([&] {
    solver.add(unit, *bytes, into);
    return kDone;
  });
}

Async<> StripeCodec::encode(const EncodeStripe& request) {
  CO_TRY_LET(entry, stripes_.find(request.stripe));
  const OwnUnit own_unit = entry->unit;
  const std::vector<uint32_t> sources = data_units_of(own_unit.stripe);
  const uint64_t length = own_unit.length();
  const uint64_t recycled_limit =
      std::max(store_.quota().room_for_recycled_files(), length) - length;
  Status done =
      co_await device_.pool.run([&] { return store_.recycled_files().trim(recycled_limit); });
  for (uint64_t at = 0; done && at < length; at += fabric::kMaxDataBytes) {
    const IoBytes parity(std::min(length - at, fabric::kMaxDataBytes));
    const Failures failures = co_await solve(own_unit, sources, at, parity);
    if (!failures.empty()) done = failures.begin()->second;
    const store::Extent extent{own_unit.stripe.id, at, parity.size()};
    const auto put = [&] { return parity_files_.put(extent, parity.shared(), length); };
    if (done) done = co_await device_.pool.run(put);
  }
  co_return co_await sync_parity(own_unit.stripe.id, done);
}

Async<> StripeCodec::sync_parity(SegmentId stripe, Status written) {
  const std::set<SegmentId> file{stripe};
  if (written) written = co_await device_.pool.run([&] { return parity_files_.sync(file); });
  if (stripes_.entries().contains(stripe)) co_return written;
  std::ignore =
      co_await device_.pool.run([&] { return parity_files_.free(std::span(&stripe, 1)); });
  co_return fail(ESTALE);
}

std::vector<store::Extent> StripeCodec::committed_parity() const {
  std::vector<store::Extent> units;
  for (const auto& [id, entry] : stripes_.entries()) {
    const OwnUnit& own_unit = entry->unit;
    if (own_unit.committed && !own_unit.has_data()) units.push_back({id, 0, own_unit.length()});
  }
  return units;
}

Async<StripeCodec::Scrubbed> StripeCodec::scrub(const store::Extent& piece, ByteSpan scratch) {
  CO_TRY_LET(entry, stripes_.find(piece.segment));
  const OwnUnit own_unit = entry->unit;
  const std::vector<uint32_t> sources = data_units_of(own_unit.stripe);
  const Failures failures = co_await solve(own_unit, sources, piece.offset, scratch);
  if (!failures.empty()) co_return failures.begin()->second;
  const std::vector<store::Extent> corrupt = co_await device_.pool.run([&] {
    return store::differing_blocks(piece, store::checksum_blocks(piece.offset, scratch),
                                   parity_files_.read_checksums(piece));
  });
  Scrubbed scrubbed{.read_bytes = piece.length * (sources.size() + 1)};
  if (!corrupt.empty() && !entry->unit.leaving) {
    const Status written =
        co_await device_.pool.run([&] { return parity_files_.put(piece, scratch); });
    CO_TRY(co_await sync_parity(piece.segment, written));
    scrubbed.repaired = corrupt;
  }
  co_return scrubbed;
}

Async<> StripeCodec::rebuild(const store::Extent& blocks) {
  const StripeTable::EntryPtr entry = stripes_.find_by_segment(blocks.segment);
  if (!entry) co_return fail(EIO, "it is in no stripe");
  const OwnUnit own_unit = entry->unit;
  std::vector<uint32_t> usable;
  for (uint32_t unit = 0; unit < own_unit.stripe.units(); ++unit) {
    if (unit != own_unit.index) usable.push_back(unit);
  }
  const IoBytes bytes(blocks.length);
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

}  // namespace cistern::replication
