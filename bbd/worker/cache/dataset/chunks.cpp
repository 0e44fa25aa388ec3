#include "bbd/worker/cache/dataset/chunks.hpp"

#include "common/system/io_buffer.hpp"

#include <algorithm>

namespace cistern::dataset {
namespace {

constexpr size_t kMaxSourceLoads = 4;
constexpr size_t kMaxPeerLoads = 8;
constexpr Duration kLockPoll = 10ms;
/// How long to wait for another job that is loading the same chunk. That job may have been stopped.
constexpr Duration kLockTimeout = 30s;

/// SplitMix64's finalizer.
uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

}  // namespace

Chunks::Chunks(Setup setup, PackFile pack, std::vector<bool> present, uint64_t room_bytes,
               bool keeps_all)
    : setup_(std::move(setup)),
      pack_(std::move(pack)),
      present_(std::move(present)),
      room_bytes_(room_bytes),
      keeps_all_(keeps_all),
      load_ended_(setup_.staging.clock),
      source_permits_(setup_.staging.clock, kMaxSourceLoads),
      peer_permits_(setup_.staging.clock, kMaxPeerLoads) {}

bool Chunks::set_holders(std::vector<ChunkHolder> holders) {
  holders_ = std::move(holders);
  uint64_t missing_bytes = 0;
  for (uint64_t chunk = 0; chunk < present_.size() && !keeps_all_; ++chunk) {
    if (!present_[chunk] && holder_of(chunk) == setup_.rpc.self())
      missing_bytes += length_of(chunk);
  }
  return missing_bytes <= room_bytes_;
}

uint64_t Chunks::length_of(uint64_t chunk) const {
  return std::min(kPackChunkBytes, setup_.index.pack_bytes() - (chunk * kPackChunkBytes));
}

/// Uses rendezvous hashing, so that a later job with some of the same nodes finds most chunks where
/// they were.
NodeId Chunks::holder_of(uint64_t chunk) const {
  const auto weight = [chunk](const ChunkHolder& one) {
    return scramble(one.identity + scramble(chunk));
  };
  return holders_.empty() ? setup_.rpc.self() : std::ranges::max(holders_, {}, weight).node;
}

bool Chunks::should_load(uint64_t chunk) const {
  return !present_[chunk] && !failed_chunks_.contains(chunk) && room_bytes_ >= length_of(chunk) &&
         (keeps_all_ || holder_of(chunk) == setup_.rpc.self());
}

Async<> Chunks::read(uint64_t offset, ByteSpan into, bool for_peer, report::Source* source) {
  while (!into.empty()) {
    const size_t length =
        std::min<uint64_t>(into.size(), kPackChunkBytes - (offset % kPackChunkBytes));
    CO_TRY(co_await read_within_chunk(offset, into.first(length), for_peer, source));
    offset += length;
    into = into.subspan(length);
  }
  co_return kDone;
}

Async<> Chunks::read_within_chunk(uint64_t offset, ByteSpan into, bool for_peer,
                                  report::Source* source) {
  const uint64_t chunk = offset / kPackChunkBytes;
  if (!present_[chunk]) {
    std::ignore = co_await obtain(chunk, for_peer);
    // Unless some node began with the whole dataset, the chunk has just come from the source,
    // whichever node fetched it.
    const bool warm = !holders_.empty() && holders_.front().complete;
    if (present_[chunk])
      report::reach(source, warm ? report::Source::kRemote : report::Source::kBacking);
  }
  if (present_[chunk]) {
    const Status read = co_await setup_.pool.run([&] { return pack_.read(offset, into); });
    if (read) co_return kDone;
    cache_directory_failed_.warn("a dataset is read again: " + read.error().message);
    if (present_[chunk]) room_bytes_ += length_of(chunk);
    present_[chunk] = false;
  }
  if (const NodeId holder = holder_of(chunk); holder != setup_.rpc.self() && !for_peer) {
    report::reach(source, report::Source::kRemote);
    const Status read = co_await read_from(holder, offset, into);
    if (read) co_return kDone;
  }
  report::reach(source, report::Source::kBacking);
  co_return co_await read_source(offset, into);
}

Async<> Chunks::read_source(uint64_t offset, ByteSpan into) const {
  const stage::StreamSlot stream =
      co_await setup_.staging.copy_pool.take_stream(stage::Purpose::kFetch);
  CO_TRY(co_await setup_.staging.copy_pool.throttle(into.size(), false));
  co_return co_await setup_.read_source_range(offset, into);
}

Async<> Chunks::read_from(NodeId holder, uint64_t offset, ByteSpan into) {
  while (!into.empty()) {
    const size_t length = std::min(into.size(), fabric::kMaxDataBytes);
    const Read request{setup_.volume, setup_.index.digest, offset, static_cast<uint32_t>(length)};
    CO_TRY_LET(bulk_data, co_await setup_.rpc.try_call(holder, request));
    const std::array part{into.first(length)};
    CO_TRY(co_await setup_.rpc.unpack_into(holder, bulk_data, part, fabric::Timeout::kShort));
    offset += length;
    into = into.subspan(length);
  }
  co_return kDone;
}

Async<> Chunks::copy_all() {
  Status outcome = kDone;
  uint64_t next = 0;
  Gate tasks(setup_.staging.clock);
  for (size_t task = 0; task < kMaxSourceLoads; ++task) tasks.spawn(copy_remaining(next, outcome));
  co_await tasks.join();
  co_return outcome;
}

Task<> Chunks::copy_remaining(uint64_t& next, Status& outcome) {
  while (next < present_.size() && !stopped_) {
    const Status obtained = co_await obtain(next++, false);
    if (!obtained) outcome = obtained;
  }
}

Async<> Chunks::obtain(uint64_t chunk, bool for_peer) {
  const NodeId holder = holder_of(chunk);
  const bool is_ours = holder == setup_.rpc.self();
  // The peer takes this node for the holder, but this node does not. Loading the chunk could
  // deadlock, since this node may be waiting for that peer.
  if (for_peer && !is_ours) co_return kDone;
  while (loading_.contains(chunk)) co_await load_ended_.wait();
  if (!should_load(chunk)) co_return kDone;
  loading_.insert(chunk);
  room_bytes_ -= length_of(chunk);
  Status obtained = fail(ENOENT);
  const bool stored = co_await setup_.pool.run([&] { return pack_.has(chunk); });
  if (stored) obtained = kDone;
  if (!obtained && !is_ours) {
    const Semaphore::Permit permit = co_await peer_permits_.acquire();
    const IoBytes bytes(length_of(chunk));
    obtained = co_await read_from(holder, chunk * kPackChunkBytes, bytes);
    if (obtained) obtained = co_await store_chunk(chunk, bytes);
  }
  if (!obtained) obtained = co_await load_from_source(chunk);
  present_[chunk] = static_cast<bool>(obtained);
  if (!obtained) failed_chunks_.insert(chunk);
  loading_.erase(chunk);
  load_ended_.notify_all();
  co_return obtained;
}

Async<> Chunks::load_from_source(uint64_t chunk) {
  Clock& clock = setup_.staging.clock;
  const Instant deadline = clock.now() + kLockTimeout;
  while (!pack_.try_lock(chunk) && clock.now() < deadline) co_await sleep_for(clock, kLockPoll);
  Status loaded = kDone;
  const bool stored = co_await setup_.pool.run([&] { return pack_.has(chunk); });
  if (!stored) {
    const Semaphore::Permit permit = co_await source_permits_.acquire();
    const IoBytes bytes(length_of(chunk));
    loaded = co_await read_source(chunk * kPackChunkBytes, bytes);
    if (loaded) loaded = co_await store_chunk(chunk, bytes);
  }
  pack_.unlock(chunk);
  co_return loaded;
}

Async<> Chunks::store_chunk(uint64_t chunk, ByteView bytes) {
  const Status written = co_await setup_.pool.run([&] { return pack_.write(chunk, bytes); });
  if (written) co_return kDone;
  room_bytes_ = 0;
  const Error error = written.error().within("the node cannot keep a dataset");
  cache_directory_failed_.warn(error.message);
  co_return error;
}

}  // namespace cistern::dataset
