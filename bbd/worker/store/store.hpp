// One member's share of a buffer's data: append-only segments on the member's own devices.
//
// An append returns an *extent*, a range of a segment. The store keeps those bytes unchanged until
// it is told to release them. It then punches out the blocks that have no live byte left, and
// deletes a segment that has none. Small appends are packed into shared segments. A large append
// gets a segment of its own, which dies all at once, so that its file can be recycled.
//
// The store knows nothing of other nodes. replication/protected_store.hpp adds replicas and repair.
#pragma once

#include "bbd/worker/store/allocator.hpp"
#include "bbd/worker/store/index.hpp"
#include "bbd/worker/store/pin_table.hpp"
#include "bbd/worker/store/quota.hpp"

namespace cistern::store {

/// Bytes for a store to keep.
struct Append {
  SharedBytes bytes;
  /// The files that the bytes are for. The cleaner asks those files which bytes they still use.
  std::vector<InodeId> owners{};
  /// The bytes are about to replace as many in this store, so they are accepted even if it is full.
  bool replacing = false;
  /// The writer has a Quota::Reservation that covers the bytes.
  bool reserved = false;

  /// The protection that the bytes need. All files that share an append have the same.
  [[nodiscard]] Protection protection() const {
    return owners.empty() ? Protection::kNone : protection_of(owners.front());
  }
};

/// Each member has one, in its replication::DataServer.
class Store {
 public:
  /// Is told that a protected segment has grown or had bytes released. `holes` are the blocks that
  /// were punched out. `urgent` says that there is enough new data, or a sync, not to wait for
  /// more.
  using ChangeObserver = std::function<void(std::span<const Extent> holes, bool urgent)>;
  /// Makes the blocks of an extent pass their checksums again.
  using Repair = std::function<Async<>(const Extent&)>;

  Store(const Device& device, NodeId self, Quota quota);

  /// Reads the index back, and deletes the files that are not in it. Blocks. Call it first.
  Status recover(RecoveryMode recovery_mode = RecoveryMode::kFresh);
  /// Call it before any append, with the epoch in which this process joined.
  void begin_incarnation(Epoch since) { allocator_.begin_incarnation(since); }

  void on_protected_change(ChangeObserver observer) { observers_.push_back(std::move(observer)); }
  /// While the quota needs cleaning, each append first waits for `clean`.
  void on_needs_cleaning(std::function<Task<>()> clean) { clean_ = std::move(clean); }

  // Writing. store/protocol.hpp describes the requests. An append that has returned survives the
  // death of this process, but only a sync makes it survive a loss of power.

  /// Stores as many of the bytes as fit in one extent, and returns that. ENOSPC if no byte fits.
  Async<Extent> append(const Append& request);
  /// For the cleaner: appends whether the quota has room or not.
  Async<Extent> append_moved(const Append& request);
  Async<Extent> reserve(const Reserve& request);
  Async<> release(const Release& request);

  /// Makes all that has been appended survive a loss of power. The watermarks of protected segments
  /// stay as they are, since those also promise a replica.
  Async<> sync();
  /// The first half of a sync: syncs the segments' files, and returns how far each is now durable.
  /// With `replicating`, it first tells the observers, so that replication runs meanwhile.
  Async<std::vector<Synced>> sync_files(bool replicating);
  /// The second half: records those watermarks, and syncs the journal.
  Async<> commit_watermarks(std::span<const Synced> watermarks);

  // Reading and restoring, in store_reads.cpp. A read gives EIO if a block fails its checksum.

  /// Reads for a client. ESTALE if some bytes have been released.
  Async<> read(std::span<const ExtentRead> wanted);
  /// Reads for replication, which copies whole blocks, dead bytes included. ESTALE if a block has
  /// been punched out.
  Async<> read_stored(const ExtentRead& wanted);
  /// Returns the CRC32C of an extent of whole blocks, from the index. Empty for any other extent.
  [[nodiscard]] std::optional<uint32_t> checksum_of(const Extent& extent) const;
  /// Opens the file of a live extent's segment, for a reader that verifies the bytes itself.
  Async<Fd> open_descriptor(const Extent& extent);
  /// Returns the parts of the extents that have been released, or that a crash has taken. Segments
  /// for which `may_be_torn` holds are read to find out, and bad protected blocks are given to
  /// `repair`, if there is one.
  Task<std::vector<Loss>> find_losses(std::span<const Extent> extents,
                                      const std::function<bool(SegmentId)>& may_be_torn,
                                      const Repair& repair);
  /// Returns the part of a block below its segment's watermark, if the watermark is inside the
  /// block. That part has a checksum of its own, so it outlasts damage to the rest.
  [[nodiscard]] std::optional<Extent> synced_start(const Extent& block) const;
  /// Overwrites a damaged block with `bytes`, or its start if they are fewer. EIO if the result
  /// fails the checksum too, though the block's synced start is put back if that is sound.
  Async<> restore(const Extent& block, ByteView bytes);
  /// Returns the synced blocks of the protected segments whose files recover() found missing or
  /// short. Later calls return nothing.
  std::vector<Extent> take_missing() { return std::exchange(missing_, {}); }

  // For stripes, which take only segments that no longer change.

  /// True if the segment takes no more appends and has had no block punched out.
  [[nodiscard]] bool is_whole(SegmentId id) const;
  /// Defers releases from a whole segment until unpin().
  void pin(SegmentId id) { pins_.pin(id); }
  Async<> unpin(SegmentId id);
  /// True if the segment has no live bytes once its deferred releases apply.
  [[nodiscard]] bool is_dead_once_unpinned(SegmentId id) const;

  [[nodiscard]] const Index& segments() const { return index_.segments(); }
  [[nodiscard]] const PinTable& pins() const { return pins_; }
  [[nodiscard]] const Quota& quota() const { return quota_; }
  Quota& quota() { return quota_; }
  [[nodiscard]] bool is_open(SegmentId id) const { return allocator_.is_open(id); }
  /// The segment gets no further append, and its file gives back the space that it had ready.
  void close_segment(SegmentId id);
  Journal& journal() { return index_.journal(); }
  RecycledFiles& recycled_files() { return recycled_files_; }
  /// When a client last read from the store.
  [[nodiscard]] Instant last_read() const { return last_read_; }

 private:
  Async<Extent> append_packed(const SharedBytes& bytes, const Append& request);
  Async<Extent> append_alone(const SharedBytes& bytes, const Append& request);
  Async<Extent> log_append(const Extent& extent, const std::vector<uint32_t>& checksums,
                           const std::vector<InodeId>& owners);
  Task<> write_behind();
  Task<> trim(SegmentId id);
  /// Adds the segment to `dead` if it can now be deleted, and else its dead blocks to `holes`.
  void release_extent(const Extent& extent, std::vector<SegmentId>& dead,
                      std::vector<Extent>& holes);
  void notify_observers(std::span<const Extent> holes, bool urgent) const;

  Async<> read_checked(std::span<const ExtentRead> wanted);
  [[nodiscard]] std::vector<Extent> live_parts(const Extent& extent) const;
  Task<std::vector<Extent>> readable_parts(const Extent& extent, const Repair& repair);

  Device device_;
  Quota quota_;
  Allocator allocator_;
  JournaledIndex index_{device_};
  PinTable pins_;
  RecycledFiles recycled_files_{device_.disk};
  SegmentFiles files_{device_.disk, recycled_files_};
  /// The length at which a packed segment is closed.
  uint64_t packed_segment_bytes_;
  /// The sum of the packed appends that were large enough to be direct, since a segment last closed
  /// before it was full.
  uint64_t streamed_bytes_ = 0;
  /// The open segments whose files may be longer than they are.
  std::set<SegmentId> allocated_ahead_;
  std::vector<ChangeObserver> observers_;
  std::function<Task<>()> clean_;
  Semaphore appenders_;
  /// Segments with enough new bytes for the device to start on, so that a sync finds little to do.
  std::set<SegmentId> to_write_behind_;
  bool writing_behind_ = false;
  Semaphore sync_lock_;
  /// The first failure of a sync. The kernel may have dropped the pages that it could not write, so
  /// every later sync fails too.
  Status sync_state_ = kDone;
  std::vector<Extent> missing_;
  Instant last_read_{};
};

}  // namespace cistern::store
