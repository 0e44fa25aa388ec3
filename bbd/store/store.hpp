// One node's share of a buffer's data: append-only segment files, within a capacity.
//
// The store knows nothing of files. It hands out extents and keeps their bytes until it is told to
// release them. Small appends are packed together; whole dead blocks are punched out, and a dead
// segment is deleted. A large append gets a segment of its own, which dies all at once; its file is
// then kept for the next such append while the capacity has room, since fresh pages are slow.
#pragma once

#include <map>
#include <set>

#include "bbd/store/journal.hpp"
#include "bbd/store/protocol.hpp"
#include "bbd/store/segment.hpp"
#include "common/control/service.hpp"

namespace cistern::store {

class Store {
 public:
  Store(const Device& device, NodeId self, uint64_t capacity_bytes);

  /// Blocks, and comes before any other call.
  Status recover();
  void serve(Service& service);

  Async<Extent> append(const Append& request);
  Async<> read_into(const Extent& extent, ByteSpan into);
  /// The file of an extent's segment, to be read without this store's checks.
  Async<Fd> lend(const Extent& extent);
  Async<> release(const Release& request);
  Async<> sync(const Sync& request);
  [[nodiscard]] Space space() const { return {capacity_bytes_, used_bytes_}; }

 private:
  struct Record;

  Async<Bytes> read(const Read& request);
  Result<Space> get_space(const GetSpace& request);

  Async<Extent> append_packed(ByteView bytes);
  Async<Extent> append_alone(ByteView bytes);
  Async<Extent> log_append(const Extent& extent, const std::vector<uint32_t>& checksums);
  SegmentId take_open_segment();
  std::optional<SegmentId> take_spare(uint64_t wanted_bytes);
  /// Gives up the spares that no longer fit beside what is in use.
  std::vector<SegmentId> trim_spares();
  [[nodiscard]] bool is_live(const Extent& extent) const;
  Status replay(ByteView bytes);
  void snapshot(const Journal::Emit& emit) const;

  Device device_;
  NodeId self_;
  uint64_t capacity_bytes_;
  /// Includes the appends in progress.
  uint64_t used_bytes_ = 0;
  uint64_t next_serial_ = 0;
  std::map<SegmentId, Segment> segments_;
  /// Segments that take appends, each one at a time: those that are free, and those in use.
  std::set<SegmentId> open_;
  std::set<SegmentId> appending_;
  Semaphore appenders_;
  /// Dead segments whose files are kept, by length.
  std::multimap<uint64_t, SegmentId> spares_;
  uint64_t spare_bytes_ = 0;
  /// The segments that append_alone made.
  std::set<SegmentId> alone_;
  std::set<SegmentId> unsynced_;
  Semaphore syncer_;
  /// After a failed sync the kernel may have dropped pages, so no later one can promise anything.
  Status sync_state_ = kDone;
  Journal journal_;
};

}  // namespace cistern::store
