// A store's index: what is known of each of its segments, and the records that its journal has of
// that.
#pragma once

#include "bbd/worker/store/journal.hpp"
#include "bbd/worker/store/segment_files.hpp"

namespace cistern::store {

using Index = std::map<SegmentId, Segment>;

struct Extended {
  SegmentId segment{};
  uint64_t length = 0;
  std::vector<uint32_t> checksums;
  std::vector<InodeId> owners;
};

struct Synced {
  SegmentId segment{};
  Watermark watermark;
};

/// An Extent was released.
using IndexChange = std::variant<Extended, Extent, Synced>;

Bytes record_of(const IndexChange& change);
/// Blocks, and fails as Journal::replay does.
Result<Index> replay_index(const Journal& journal, RecoveryMode recovery_mode);
/// Emits records that rebuild it.
void describe_index(const Index& index, const Journal::Emit& emit);

bool is_live(const Index& index, const Extent& extent);
/// Whether all are live, and have bytes.
bool can_read(const Index& index, std::span<const ExtentRead> wanted);
/// In the order in which they lie.
std::vector<CheckedRead> plan_reads(const Index& index, std::span<const ExtentRead> wanted);

}  // namespace cistern::store
