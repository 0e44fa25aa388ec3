#include "bbd/worker/fuse/write_ring.hpp"

#include <atomic>

namespace cistern::fuse {
namespace {

constexpr uint64_t kRevokedBit = uint64_t{1} << kChannelRevokedShift;
constexpr uint64_t kChunkBytes = kChannelChunkBytes;

}  // namespace

WriteRing::WriteRing(Clock& clock, Dispatch dispatch, ChannelMemory& memory, Sink sink)
    : dispatch_(std::move(dispatch)), memory_(memory), sink_(std::move(sink)), changed_(clock) {
  std::atomic_ref(memory_.state) = 0;
}

Async<> WriteRing::advance(ChannelRequest& reply) {
  if (!revoked_) accept(std::atomic_ref(memory_.state));
  const bool is_short_of_records = records_.size() >= kChannelRecords / 2;
  store_until(is_short_of_records ? committed_ : committed_ / kChunkBytes * kChunkBytes);
  while (!revoked_ && (committed_ >= byte_limit() || records_seen_ >= record_limit()))
    co_await changed_.wait();
  if (revoked_) co_return fail(ESTALE);
  reply.byte_limit = byte_limit();
  reply.record_limit = record_limit();
  co_return kDone;
}

Task<> WriteRing::drain() {
  if (!revoked_) accept(std::atomic_ref(memory_.state));
  const uint64_t end = committed_;
  store_until(end);
  while (stored_ < end) co_await changed_.wait();
}

void WriteRing::revoke() {
  if (std::exchange(revoked_, true)) return;
  accept(std::atomic_ref(memory_.state).fetch_or(kRevokedBit));
  changed_.notify_all();
}

Task<> WriteRing::finish() {
  while (storing_ || !in_use_.empty()) co_await changed_.wait();
}

uint64_t WriteRing::byte_limit() const {
  return (in_use_.empty() ? stored_ : *in_use_.begin()) + kChannelRingBytes;
}

void WriteRing::accept(uint64_t state) {
  const uint64_t bytes = channel_bytes(state);
  const uint64_t records = channel_records(state);
  bool is_sound = committed_ <= bytes && bytes <= byte_limit() && records_seen_ <= records &&
                  records <= record_limit();
  std::vector<ChannelRecord> added;
  for (uint64_t number = records_seen_, least = committed_; is_sound && number < records;
       ++number) {
    ChannelRecord& shared = std::span(memory_.records)[number % kChannelRecords];
    const ChannelRecord record{std::atomic_ref(shared.position), std::atomic_ref(shared.offset)};
    is_sound = least <= record.position && record.position < bytes &&
               (number > 0 || record.position == 0) && record.offset < kRevokedBit;
    least = added.emplace_back(record).position + 1;
  }
  if (!is_sound || (bytes > 0 && records == 0)) {
    revoked_ = true;
    std::atomic_ref(memory_.state) = kRevokedBit;
    changed_.notify_all();
    return;
  }
  records_.insert(records_.end(), added.begin(), added.end());
  records_seen_ = records;
  committed_ = bytes;
}

void WriteRing::store_until(uint64_t position) {
  wanted_ = std::max(wanted_, position);
  if (stored_ < wanted_ && !std::exchange(storing_, true)) detach(store());
}

Task<> WriteRing::store() {
  while (stored_ < wanted_) {
    const uint64_t begin = stored_;
    const uint64_t end = std::min(wanted_, begin - (begin % kChunkBytes) + kChunkBytes);
    const std::vector<Range> ranges = take_ranges(end);
    const auto give_back = [this, begin](const void* /*ring*/) {
      dispatch_([this, begin] {
        in_use_.erase(begin);
        changed_.notify_all();
      });
    };
    in_use_.insert(begin);
    const ByteView ring = std::as_bytes(std::span(memory_.ring));
    const SharedBytes bytes(ring.subspan(begin % ring.size(), end - begin),
                            std::shared_ptr<const void>(ring.data(), give_back));
    const bool may_go_on = co_await sink_(ranges, bytes);
    stored_ = end;
    if (!may_go_on) revoke();
    changed_.notify_all();
  }
  storing_ = false;
}

std::vector<Range> WriteRing::take_ranges(uint64_t end) {
  std::vector<Range> ranges;
  for (uint64_t at = stored_; at < end; at += ranges.back().size()) {
    if (records_.size() > 1 && records_[1].position == at) records_.pop_front();
    const uint64_t stop = records_.size() > 1 ? std::min(end, records_[1].position) : end;
    const uint64_t offset = records_.front().offset + (at - records_.front().position);
    ranges.push_back({offset, offset + (stop - at)});
  }
  return ranges;
}

}  // namespace cistern::fuse
