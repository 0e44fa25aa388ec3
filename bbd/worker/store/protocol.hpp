// What workers ask of each other's stores.
#pragma once

#include <string_view>
#include <vector>

#include "bbd/worker/fabric/rpc.hpp"
#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/base/result.hpp"

namespace cistern::store {

/// A run of stored bytes, which never change. It names a segment, not a node.
struct Extent {
  SegmentId segment{};
  uint64_t offset = 0;
  uint64_t length = 0;

  [[nodiscard]] Extent slice(uint64_t skip, uint64_t count) const {
    return {segment, offset + skip, count};
  }
  bool operator==(const Extent&) const = default;
};

/// The node whose store has a segment.
inline NodeId primary_of(SegmentId segment) { return home_of(segment); }

/// Whether the segment is older than its holder's last reboot or failover, which may have torn it.
inline bool predates_crash(const fabric::Rpc& rpc, SegmentId segment) {
  const uint64_t serial = raw(segment) % (uint64_t{1} << kProtectionShift);
  return serial < first_serial(rpc.member(primary_of(segment)).intact_since);
}

/// A blank segment is capacity set aside by fallocate(2). It has no bytes, and reads as zeros.
inline constexpr uint64_t kUnwrittenBit = uint64_t{1} << (kSerialBits - 1);
inline bool is_unwritten(SegmentId segment) { return (raw(segment) & kUnwrittenBit) != 0; }

struct Space {
  uint64_t capacity_bytes = 0;
  /// What files refer to, and the copies of that. The device also holds some dead bytes, which are
  /// not the user's concern.
  uint64_t used_bytes = 0;
};

/// Stores as many of the bytes as fit in one extent. ENOSPC if none does.
struct Append {
  static constexpr std::string_view kName = "store.append";
  using Reply = Extent;
  ByteView bytes;
  /// The files that they are for, so that the cleaner can find out where they went.
  std::vector<InodeId> owners{};
  /// They are about to replace as many of this store's, so they need no room of their own.
  bool replacing = false;

  /// Files that share an append have one protection.
  [[nodiscard]] Protection protection() const {
    return owners.empty() ? Protection::kNone : protection_of(owners.front());
  }
};

/// Sets aside as much of the length as fits, in a blank extent. ENOSPC if nothing does.
struct Reserve {
  static constexpr std::string_view kName = "store.reserve";
  using Reply = Extent;
  uint64_t length = 0;
  InodeId owner{};
};

/// The extents' bytes, one after another. ESTALE if one has been released, and EIO if one fails its
/// checksum.
struct Read {
  static constexpr std::string_view kName = "store.read";
  static constexpr bool kRepeatable = true;
  using Reply = fabric::BulkData;
  std::vector<Extent> extents;
};

/// Less is as cheap to send as to refer, and more always comes on loan.
inline constexpr uint64_t kMinSharedBytes = 2 * fabric::kMaxFrameBytes;
/// For how long a reader keeps what it was referred to, if it does not need the room.
inline constexpr Duration kRelayTtl = 10s;

/// The reader is to get this piece from `parent`, and keep it for others.
struct ReadRedirect {
  Extent piece;
  NodeId parent{};
};

/// A Read by a member, whose first extent has kMinSharedBytes or more. What is enclosed in the
/// reply, and not lent, is a ReadRedirect for the start of that.
struct ReadShared {
  static constexpr std::string_view kName = "store.read_shared";
  static constexpr bool kRepeatable = true;
  using Reply = fabric::BulkData;
  NodeId reader{};
  Read read;
};

/// Says that no file refers to these bytes any more. Saying so twice is harmless.
struct Release {
  static constexpr std::string_view kName = "store.release";
  using Reply = Done;
  std::vector<Extent> extents;
};

struct SyncOutcome {
  /// Some protected bytes could not be read, and so have no copy. Secure tells whose they are.
  bool has_damage = false;
};

struct Sync {
  static constexpr std::string_view kName = "store.sync";
  static constexpr bool kRepeatable = true;
  using Reply = SyncOutcome;
  /// Also waits until the partners have all that is protected.
  bool protect = true;
};

/// Part of one of a request's extents.
struct Loss {
  uint32_t index = 0;
  Extent part;
};

/// Makes these extents survive a loss of power and, if they are protected, of a node. The reply
/// lists the parts that a crash has taken already, that went bad before they were copied, or that
/// have been released.
struct MakeDurable {
  static constexpr std::string_view kName = "store.secure";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<Loss>;
  std::vector<Extent> extents;
};

struct GetSpace {
  static constexpr std::string_view kName = "store.space";
  static constexpr bool kRepeatable = true;
  using Reply = Space;
};

}  // namespace cistern::store
