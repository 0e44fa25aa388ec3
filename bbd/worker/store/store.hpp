// One node's share of a buffer's data: append-only segments, within a capacity.
//
// The store hands out extents and keeps their bytes until it is told to release them. Small appends
// are packed together; whole dead blocks are punched out, and a dead segment is deleted. A large
// append gets a segment of its own, which dies all at once; its file is then kept as a spare while
// the capacity has room.
//
// The capacity counts live bytes. Dead ones that share a block with those take room on the device
// too, up to a margin beyond the capacity: half of it may fill, and the rest is the cleaner's. The
// copies that the node keeps for others count against the same capacity.
#pragma once

#include <map>
#include <set>

#include "bbd/worker/store/index.hpp"

namespace cistern::store {

/// A segment that is worth emptying, and the files that may have bytes in it.
struct Victim {
  SegmentId segment{};
  std::vector<InodeId> owners;
};

struct Quota {
  uint64_t capacity_bytes = 0;
  /// Of each protected byte. It takes no more of those than would leave room for as many of
  /// others'.
  uint32_t replicas = 0;
};

/// Data that has parity leaves this much free, so that a stripe can be mirrored and dissolved.
constexpr uint64_t headroom_in(uint64_t capacity_bytes) { return capacity_bytes / 8; }

struct Striped {
  /// The store's own that need no copies, and those that the node keeps for others' sake.
  uint64_t data_bytes = 0;
  uint64_t parity_bytes = 0;
};

/// Whoever keeps copies of the protected segments.
class Guardian {
 public:
  virtual ~Guardian() = default;

  /// A protected segment has grown or shrunk, and these blocks of it are gone.
  virtual void note_change(std::span<const Extent> holes, bool large) = 0;
  /// Returns once all that it has been told of is safe, but for what is damaged.
  virtual Async<> catch_up() = 0;
  /// The blocks in use that have no copy, because they could not be read.
  [[nodiscard]] virtual std::vector<Extent> damaged() const = 0;
  /// Mends those of the extent's blocks that fail their checksums.
  virtual Async<> repair(const Extent& extent) = 0;
};

class Store {
 public:
  Store(const Device& device, NodeId self, Quota quota);

  /// Blocks, and comes before any other call.
  Status recover(RecoveryMode recovery_mode = RecoveryMode::kFresh);
  /// Comes before any append.
  void begin_incarnation(Epoch since) { next_serial_ = first_serial(since); }

  /// It has no room from now on, so that new data goes to other nodes.
  void retire() { retired_ = true; }

  Async<Extent> append(const Append& request);
  Async<Extent> reserve(const Reserve& request);
  /// Answers as Read does.
  Async<> read(std::span<const ExtentRead> wanted);
  /// The same, but it asks no peer for help with a bad block.
  Async<> read_without_repair(std::span<const ExtentRead> wanted);
  /// The file of an extent's segment, to be read without this store's checks.
  Async<Fd> open_descriptor(const Extent& extent);
  Async<> release(const Release& request);
  Async<SyncOutcome> sync(const Sync& request);
  /// Answers as MakeDurable does. Extents for which `may_be_torn` holds are read to find out.
  Async<std::vector<Loss>> make_durable(std::span<const Extent> extents,
                                        const std::function<bool(SegmentId)>& may_be_torn);

  [[nodiscard]] Space space() const;
  /// The most that has been used since this process began.
  [[nodiscard]] uint64_t peak_bytes() const { return std::max(peak_bytes_, space().used_bytes); }
  /// What the segments take on the device, dead bytes included.
  [[nodiscard]] uint64_t footprint() const;

  [[nodiscard]] const Index& segments() const { return segments_; }
  RecycledFiles& recycled_files() { return recycled_files_; }
  /// What the spares may take beside all that is in use.
  [[nodiscard]] uint64_t room_for_recycled_files() const;

  // For protection.

  void set_guardian(Guardian& guardian) { guardian_ = &guardian; }
  Journal& journal() { return journal_; }
  [[nodiscard]] bool has_unprotected_data() const { return plain_.live > 0; }
  /// Reads bytes whether they are live or not, and repairs nothing. ESTALE if some are punched out.
  Async<> read_stored(const ExtentRead& wanted);
  /// The part of a block that is synced, unless that is none or all. It has a checksum of its own,
  /// so it outlasts damage to the rest.
  [[nodiscard]] std::optional<Extent> synced_start(const Extent& block) const;
  /// Puts a block back, or its start if `bytes` are fewer. EIO if it then fails its checksum too,
  /// though its synced start is put back if that is sound.
  Async<> restore(const Extent& block, ByteView bytes);
  /// Once: the synced blocks of protected segments whose files recovery found to be gone or short.
  std::vector<Extent> take_missing() { return std::exchange(missing_, {}); }
  /// How much the node keeps for another. ENOSPC if that is more than before, and does not fit.
  Status set_aside(NodeId owner, uint64_t bytes);

  // For parity, in store_pins.cpp.

  [[nodiscard]] bool is_open(SegmentId id) const { return open_.contains(id); }
  /// It takes no more appends.
  void finish(SegmentId id) { open_.erase(id); }
  /// It is finished, and has all of its blocks.
  [[nodiscard]] bool is_whole(SegmentId id) const;
  /// For one that is whole. Releases from it wait until it is unpinned.
  void pin(SegmentId id) { pins_[id]; }
  Async<> unpin(SegmentId id);
  [[nodiscard]] bool has_waiting_releases(SegmentId id) const {
    return pins_.contains(id) && !pins_.at(id).empty();
  }
  /// Those will leave nothing of it.
  [[nodiscard]] bool is_unwanted(SegmentId id) const;
  /// Over half of what it could take with parity is still free.
  [[nodiscard]] bool has_ample_room() const {
    return room(Protection::kParity) > protected_limit_bytes_ / 2;
  }
  /// When it last gave bytes to a reader of files.
  [[nodiscard]] Instant last_read() const { return last_read_; }
  void note_striped(Striped striped) {
    peak_bytes_ = peak_bytes();
    striped_ = striped;
  }
  [[nodiscard]] Striped striped() const { return striped_; }

  // For the cleaner.

  /// Appends wait for `clean` while the store is crowded.
  void on_needs_cleaning(std::function<Task<>()> clean) { clean_ = std::move(clean); }
  [[nodiscard]] bool needs_cleaning() const;
  [[nodiscard]] uint64_t cleaner_room() const { return margin_bytes_ / 2; }
  /// The segment with the largest share of dead bytes, which takes no more appends from now on.
  std::optional<Victim> choose_victim(const std::set<SegmentId>& passed_over);
  /// Appends whether there is room or not.
  Async<Extent> append_moved(const Append& request);

 private:
  /// Bytes on the device.
  struct Tally {
    /// Includes the appends in progress.
    uint64_t live = 0;
    uint64_t dead = 0;
  };

  Async<Extent> append_packed(ByteView bytes, const Append& request);
  Async<Extent> append_alone(ByteView bytes, const Append& request);
  Async<Extent> log_append(const Extent& extent, const std::vector<uint32_t>& checksums,
                           const std::vector<InodeId>& owners);
  Task<> write_behind();
  SegmentId take_open_segment(Protection protection);
  Async<> read_checked(std::span<const ExtentRead> wanted);
  [[nodiscard]] std::vector<Extent> damaged() const;

  // In store_losses.cpp.
  [[nodiscard]] std::vector<Extent> live_parts(const Extent& extent) const;
  Task<std::vector<Extent>> readable_parts(const Extent& extent);

  // In store_pins.cpp.
  /// A pinned segment as it will be after the releases that wait.
  [[nodiscard]] Segment once_unpinned(SegmentId id) const;

  Tally& tally_of(SegmentId id) { return is_protected(id) ? protected_ : plain_; }

  /// Adds what can now be taken off the device to `dead` and `holes`.
  void let_go(const Extent& extent, std::vector<SegmentId>& dead, std::vector<Extent>& holes);
  void forget(SegmentId id);
  [[nodiscard]] uint64_t room(Protection protection = Protection::kNone) const;

  Device device_;
  RecycledFiles recycled_files_{device_.disk};
  SegmentFiles files_{device_.disk, recycled_files_};
  NodeId self_;
  uint64_t capacity_bytes_;
  uint64_t margin_bytes_;
  uint64_t packed_segment_bytes_;
  uint64_t protected_limit_bytes_;
  bool retired_ = false;
  Striped striped_;
  std::map<SegmentId, std::vector<Extent>> pins_;
  Tally plain_;
  Tally protected_;
  uint64_t unwritten_bytes_ = 0;
  /// It is noted before the use falls.
  uint64_t peak_bytes_ = 0;
  std::map<NodeId, uint64_t> replica_bytes_by_primary_;
  uint64_t replica_bytes_ = 0;
  Guardian* guardian_ = nullptr;
  Instant last_read_{};
  std::vector<Extent> missing_;
  uint64_t next_serial_ = 0;
  Index segments_;
  /// Segments that take appends, each one at a time, and those of them that are taking one.
  std::set<SegmentId> open_;
  std::set<SegmentId> appending_;
  Semaphore appenders_;
  std::function<Task<>()> clean_;
  /// Segments with enough new bytes for the device to start on, so that a sync finds little to do.
  std::set<SegmentId> ripe_;
  bool writing_behind_ = false;
  std::set<SegmentId> unsynced_;
  Semaphore syncer_;
  /// After a failed sync the kernel may have dropped pages, so no later one can promise anything.
  Status sync_state_ = kDone;
  Journal journal_;
};

}  // namespace cistern::store
