// Counts the bytes on a member's devices, and says how many more fit.
//
// The capacity limits *live* bytes, which are those that have not been released. So ENOSPC does not
// depend on how a file was written. *Dead* bytes have been released but share a block with live
// ones, and still take space. They may overflow the capacity by a margin of a sixteenth, and at
// least 2 MiB. Once half of the margin is full the store needs cleaning, and the cleaner works in
// the other half.
//
// The replicas and the parity that the member holds for others count against the same capacity.
#pragma once

#include <map>

#include "bbd/worker/store/protocol.hpp"

namespace cistern::store {

/// The space that writers of parity-protected data must leave free. To dissolve a stripe, its
/// segments are first mirrored again, and those replicas need this space.
constexpr uint64_t headroom_in(uint64_t capacity_bytes) { return capacity_bytes / 8; }

/// A member's bytes in stripes.
struct Striped {
  /// Its own segments in committed stripes, which need no replicas.
  uint64_t data_bytes = 0;
  /// The parity that it holds for other members' segments.
  uint64_t parity_bytes = 0;
};

/// Pure accounting. A Store owns one, and reports each change to its segments.
class Quota {
 public:
  /// `replicas` is the number of replicas that each protected byte gets. Every member holds about
  /// as many bytes for others as it sends, so only 1 / (1 + replicas) of the capacity may be
  /// protected data. A promoted replica has a capacity of 0, and so takes no new data.
  explicit Quota(uint64_t capacity_bytes = 0, uint32_t replicas = 0);

  /// While it exists, room() leaves some bytes out, for appends that must not fail for lack of
  /// space. Their writer gives it up once covers() is false.
  class Reservation {
   public:
    Reservation(Quota& quota, uint64_t bytes) : quota_(quota), bytes_(bytes) {
      quota_.reserved_bytes_ += bytes_;
    }
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() { quota_.reserved_bytes_ -= bytes_; }

    /// True if all of the reserved bytes still fit, beside those that have been appended.
    [[nodiscard]] bool covers(Protection protection) const { return quota_.room(protection) > 0; }

   private:
    Quota& quota_;
    uint64_t bytes_;
  };

  /// How many more bytes with this protection fit.
  [[nodiscard]] uint64_t room(Protection protection) const;
  /// True while over half of the space for parity-protected data is free.
  [[nodiscard]] bool has_ample_room() const;
  /// How many bytes the devices may still take, counting dead bytes and using all of the margin.
  [[nodiscard]] uint64_t room_with_margin() const;
  /// How many bytes of recycled files may be kept beside everything that is in use.
  [[nodiscard]] uint64_t room_for_recycled_files() const;
  /// How many bytes the cleaner may copy before it has to release their originals.
  [[nodiscard]] uint64_t room_for_cleaner() const { return margin_bytes_ / 2; }
  [[nodiscard]] bool needs_cleaning() const;

  [[nodiscard]] uint64_t capacity_bytes() const { return capacity_bytes_; }
  /// The capacity and its use, as statfs(2) reports them.
  [[nodiscard]] Space space() const;
  /// The highest use since this process started.
  [[nodiscard]] uint64_t peak_bytes() const { return std::max(peak_bytes_, space().used_bytes); }
  /// The bytes on the devices: live, dead, replicas and parity.
  [[nodiscard]] uint64_t footprint() const;
  [[nodiscard]] bool has_unprotected_data() const { return unprotected_.live > 0; }
  [[nodiscard]] Striped striped() const { return striped_; }

  // The store's own segments. An append counts as live from before it is written.
  void add_live(SegmentId segment, uint64_t bytes) { live_bytes_of(segment) += bytes; }
  void cancel_live(SegmentId segment, uint64_t bytes) { live_bytes_of(segment) -= bytes; }
  void release_live(SegmentId segment, uint64_t bytes);
  void add_dead(SegmentId segment, uint64_t bytes) { totals_of(segment).dead += bytes; }
  void remove_dead(SegmentId segment, uint64_t bytes) { totals_of(segment).dead -= bytes; }

  /// Sets how many bytes the replica of `primary` takes. Returns false, and changes nothing, if
  /// that is more than before and does not fit.
  [[nodiscard]] bool reserve_replica(NodeId primary, uint64_t bytes);
  void set_striped(Striped striped);
  /// Leaves no room from now on, so that new data goes to other members. For a failing device.
  void retire() { retired_ = true; }

 private:
  struct Totals {
    uint64_t live = 0;
    uint64_t dead = 0;
  };

  Totals& totals_of(SegmentId segment) { return is_protected(segment) ? protected_ : unprotected_; }
  uint64_t& live_bytes_of(SegmentId segment) {
    return is_unwritten(segment) ? unwritten_bytes_ : totals_of(segment).live;
  }

  uint64_t capacity_bytes_;
  uint64_t margin_bytes_;
  uint64_t protected_limit_bytes_;
  bool retired_ = false;
  Totals unprotected_;
  Totals protected_;
  uint64_t reserved_bytes_ = 0;
  /// Reserved by fallocate(2).
  uint64_t unwritten_bytes_ = 0;
  std::map<NodeId, uint64_t> replica_bytes_by_primary_;
  uint64_t replica_bytes_ = 0;
  Striped striped_;
  /// Brought up to date just before the use falls.
  uint64_t peak_bytes_ = 0;
};

}  // namespace cistern::store
