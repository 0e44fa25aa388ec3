#include "bbd/worker/store/index.hpp"

#include <algorithm>

#include "common/encoding/tagged.hpp"

namespace cistern::store {
namespace {

Bytes record_of(const IndexChange& change) { return tagged::encode(change); }

}  // namespace

Result<Index> replay_index(const Journal& journal, RecoveryMode recovery_mode) {
  Index index;
  TRY(journal.replay(recovery_mode, [&](ByteView record) -> Status {
    TRY_LET(change, tagged::decode<IndexChange>(record));
    if (const auto* extended = std::get_if<Extended>(&change)) {
      index[extended->segment].extend(extended->length, extended->checksums, extended->owners);
    } else if (const auto* synced = std::get_if<Synced>(&change)) {
      index[synced->segment].note_synced(synced->watermark);
    } else {
      const auto& released = std::get<Extent>(change);
      index[released.segment].release(range_of(released));
    }
    return kDone;
  }));
  if (recovery_mode == RecoveryMode::kFailover) {
    std::erase_if(index, [](const auto& entry) { return !is_protected(entry.first); });
  }
  return index;
}

bool is_live(const Index& index, const Extent& extent) {
  const auto found = index.find(extent.segment);
  return found != index.end() && found->second.is_live(range_of(extent));
}

bool can_read(const Index& index, std::span<const ExtentRead> wanted) {
  return std::ranges::all_of(wanted, [&](const ExtentRead& one) {
    return is_live(index, one.extent) && !is_unwritten(one.extent.segment);
  });
}

std::vector<CheckedRead> plan_reads(const Index& index, std::span<const ExtentRead> wanted) {
  std::vector<CheckedRead> reads;
  reads.reserve(wanted.size());
  for (const ExtentRead& one : wanted) {
    const Segment& segment = index.at(one.extent.segment);
    const Range blocks = segment.blocks_around(range_of(one.extent));
    CheckedRead& read = reads.emplace_back(CheckedRead{one, blocks, segment.checksums(blocks)});
    // A read of synced bytes is verified only up to the watermark, so that it survives damage to
    // what has since been appended to the same block.
    const Watermark synced = segment.synced();
    if (range_of(one.extent).end <= synced.length && synced.length < blocks.end) {
      read.blocks.end = synced.length;
      read.checksums.back() = synced.tail_checksum;
    }
  }
  std::ranges::sort(reads, {}, [](const CheckedRead& read) {
    return std::pair(read.wanted.extent.segment, read.wanted.extent.offset);
  });
  return reads;
}

JournaledIndex::JournaledIndex(const Device& device)
    : journal_(device, kStoreLog, [this](const Journal::Emit& emit) { write_snapshot(emit); }) {}

Status JournaledIndex::recover(RecoveryMode recovery_mode, SegmentFiles& files) {
  TRY_LET(index, replay_index(journal_, recovery_mode));
  segments_ = std::move(index);
  // A segment that cannot be repaired fails its own reads, and no others.
  for (auto& [id, segment] : segments_) std::ignore = files.repair_torn_tail(id, segment);
  std::erase_if(segments_, [](const auto& entry) { return entry.second.is_dead(); });
  for (const auto& [id, segment] : segments_) {
    if (!is_unwritten(id)) unsynced_.insert(id);
  }
  return kDone;
}

void JournaledIndex::extend(const Extended& change) {
  segments_[change.segment].extend(change.length, change.checksums, change.owners);
  if (!is_unwritten(change.segment)) unsynced_.insert(change.segment);
  journal_.append(record_of(change));
}

std::vector<Range> JournaledIndex::release(const Extent& extent) {
  journal_.append(record_of(extent));
  return segments_.at(extent.segment).release(range_of(extent));
}

void JournaledIndex::erase(SegmentId id) {
  unsynced_.erase(id);
  segments_.erase(id);
}

void JournaledIndex::raise_watermark(const Synced& synced) {
  const auto found = segments_.find(synced.segment);
  if (found == segments_.end()) return;
  Segment& segment = found->second;
  if (segment.length() == synced.watermark.length) unsynced_.erase(synced.segment);
  if (segment.synced().length >= synced.watermark.length) return;
  segment.note_synced(synced.watermark);
  journal_.append(record_of(synced));
}

void JournaledIndex::write_snapshot(const Journal::Emit& emit) const {
  for (const auto& [id, segment] : segments_) {
    if (segment.length() == 0) continue;
    const Range summed{0, is_unwritten(id) ? 0 : segment.length()};
    emit(record_of(Extended{id, segment.length(), segment.checksums(summed), segment.owners()}));
    emit(record_of(Synced{id, segment.synced()}));
    for (const Range dead : segment.dead_ranges())
      emit(record_of(Extent{id, dead.begin, dead.size()}));
  }
}

}  // namespace cistern::store
