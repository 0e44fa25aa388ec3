// The requests that a member's store serves, and the Extent by which they name stored bytes.
//
// Members and external clients send them. replication/store_requests.hpp has the handlers.
#pragma once

#include <string_view>
#include <vector>

#include "bbd/worker/fabric/rpc.hpp"
#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/base/result.hpp"

namespace cistern::store {

/// A range of bytes in a segment. Stored bytes never change. An extent names a segment and not a
/// node, so it stays valid after a failover.
struct Extent {
  SegmentId segment{};
  uint64_t offset = 0;
  uint64_t length = 0;

  /// Returns the `count` bytes that start `skip` bytes into this extent.
  [[nodiscard]] Extent slice(uint64_t skip, uint64_t count) const {
    return {segment, offset + skip, count};
  }
  bool operator==(const Extent&) const = default;
};

/// Returns a segment's *primary*: the member whose store wrote it.
inline NodeId primary_of(SegmentId segment) { return home_of(segment); }

/// True if the segment was created before its primary's last reboot or failover, which may have
/// torn its unsynced bytes.
inline bool predates_crash(const fabric::Rpc& rpc, SegmentId segment) {
  const uint64_t serial = raw(segment) % (uint64_t{1} << kProtectionShift);
  return serial < first_serial(rpc.member(primary_of(segment)).intact_since);
}

/// This bit of a segment's id says that it is *unwritten*: capacity that fallocate(2) has reserved.
/// Such a segment has a length but no file, and a file reads as zeros there.
inline constexpr uint64_t kUnwrittenBit = uint64_t{1} << (kSerialBits - 1);
inline bool is_unwritten(SegmentId segment) { return (raw(segment) & kUnwrittenBit) != 0; }

struct Space {
  uint64_t capacity_bytes = 0;
  /// The live bytes and the unwritten extents, and the replicas and parity held for other members.
  /// Dead bytes also take space on the device, but are not charged to the user.
  uint64_t used_bytes = 0;
};

/// From a writer, to a store that it spills to. Does what Store::append does with those bytes.
struct AppendRemotely {
  static constexpr std::string_view kName = "store.append";
  using Reply = Extent;
  /// The sender.
  NodeId node{};
  fabric::BulkData bytes;
  /// Append (store.hpp) describes these two.
  std::vector<InodeId> owners{};
  bool replacing = false;
};

/// From a client that serves fallocate(2). Reserves as much of the length as fits, and replies with
/// an unwritten extent. ENOSPC if no byte fits.
struct Reserve {
  static constexpr std::string_view kName = "store.reserve";
  using Reply = Extent;
  uint64_t length = 0;
  InodeId owner{};
};

/// From a reader to the extents' primary. The reply has their bytes, concatenated. ESTALE if one
/// has been released, and EIO if a block fails its checksum and cannot be repaired.
struct Read {
  static constexpr std::string_view kName = "store.read";
  static constexpr bool kRepeatable = true;
  using Reply = fabric::BulkData;
  std::vector<Extent> extents;
};

/// The shortest extent that is read through a broadcast tree (broadcast_trees.hpp). A shorter one
/// is as cheap to send as to redirect. One of this length is never sent inline, which ReadShared
/// relies on.
inline constexpr uint64_t kMinSharedBytes = 2 * fabric::kMaxFrameBytes;
/// How long a relay node keeps a piece, unless it needs the memory sooner.
inline constexpr Duration kRelayTtl = 10s;

/// Tells a reader to get `piece` from `parent`, and to keep it for later readers.
struct ReadRedirect {
  Extent piece;
  NodeId parent{};
};

/// A Read that the store may redirect. Only members send it, and its first extent has at least
/// kMinSharedBytes. A reply with a bulk handle is the data. An inline reply is an encoded
/// ReadRedirect for the start of the first extent.
struct ReadShared {
  static constexpr std::string_view kName = "store.read_shared";
  static constexpr bool kRepeatable = true;
  using Reply = fabric::BulkData;
  NodeId reader{};
  Read read;
};

/// Tells a store that no file uses these bytes any more. A shard sends it for bytes that a file has
/// dropped, and a client or the sweeper for bytes that reached no file. Releasing bytes twice is
/// harmless.
struct Release {
  static constexpr std::string_view kName = "store.release";
  using Reply = Done;
  std::vector<Extent> extents;
};

struct SyncOutcome {
  /// Some protected bytes could not be read, and so have no replica. MakeDurable tells which.
  bool has_damage = false;
};

/// From a client. Makes all that the store has been given so far survive a loss of power.
struct Sync {
  static constexpr std::string_view kName = "store.sync";
  static constexpr bool kRepeatable = true;
  using Reply = SyncOutcome;
  /// Also wait until the replica holders have all the protected bytes.
  bool protect = true;
};

/// Bytes of a MakeDurable request that cannot be made durable.
struct Loss {
  /// Which of the request's extents `part` is in.
  uint32_t index = 0;
  Extent part;
};

/// From a shard's undo log or from the cleaner. Makes these extents survive a loss of power and, if
/// they are protected, the loss of a node. The reply lists the parts that a crash has already
/// taken, that became unreadable before they were replicated, or that have been released.
struct MakeDurable {
  static constexpr std::string_view kName = "store.make_durable";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<Loss>;
  std::vector<Extent> extents;
};

/// Asks a store for its capacity and how much of that is used.
struct GetSpace {
  static constexpr std::string_view kName = "store.space";
  static constexpr bool kRepeatable = true;
  using Reply = Space;
};

}  // namespace cistern::store
