// What a worker, the owner, asks of the partners that keep its copies.
//
// A partner has the owner's journals and its protected segments, byte for byte and under the
// same names. So it can open them as if they were the owner's device after a loss of power.
#pragma once

#include "bbd/worker/store/protocol.hpp"

namespace cistern::replication {

// A request with a number is refused if one with a higher number has overtaken it: a claim by a
// claim, a write by a free, or a free by a write.

struct ReplicaSegments {
  std::vector<SegmentId> segments;
  /// It has had the store's journal, and so all that was synced since.
  bool complete = false;
};

struct ListReplicaSegments {
  static constexpr std::string_view kName = "copy.list";
  using Reply = ReplicaSegments;
  NodeId primary{};
  /// It counts as a free, so that no earlier write can add to the list.
  uint64_t number = 0;
};

/// Says how much the owner's copies take from now on. ENOSPC if that does not fit.
struct ReserveReplicaSpace {
  static constexpr std::string_view kName = "copy.claim";
  using Reply = Done;
  NodeId primary{};
  uint64_t number = 0;
  uint64_t bytes = 0;
};

struct WriteReplica {
  static constexpr std::string_view kName = "copy.write";
  using Reply = Done;
  NodeId primary{};
  uint64_t number = 0;
  store::Extent extent;
  fabric::BulkData bytes;
  /// Of a segment that is finished and has all of its blocks, and else 0.
  uint64_t whole_length = 0;
};

struct SyncReplica {
  static constexpr std::string_view kName = "copy.sync";
  using Reply = Done;
  NodeId primary{};
};

/// Unchecked: the owner has the checksums.
struct ReadReplicaUnchecked {
  static constexpr std::string_view kName = "copy.read";
  using Reply = Bytes;
  NodeId primary{};
  store::Extent extent;
};

/// Answers as SegmentFiles::sum does.
struct ChecksumReplica {
  static constexpr std::string_view kName = "copy.sum";
  using Reply = std::vector<uint32_t>;
  NodeId primary{};
  store::Extent extent;
};

/// From any worker that the owner has failed. It is checked against the copy of the owner's index.
struct ReadReplica {
  static constexpr std::string_view kName = "copy.read_kept";
  using Reply = fabric::BulkData;
  NodeId primary{};
  store::Read read;
};

struct FreeReplicaSpace {
  static constexpr std::string_view kName = "copy.free";
  using Reply = Done;
  NodeId primary{};
  uint64_t number = 0;
  std::vector<SegmentId> dead{};
  std::vector<store::Extent> holes{};
};

/// The next piece of a journal. One at offset 0 begins a new shipment, with a higher number, which
/// replaces the copy at its first sync. EIO for a piece that is not the next.
struct WriteLog {
  static constexpr std::string_view kName = "copy.write_log";
  using Reply = Done;
  NodeId primary{};
  std::string name;
  uint64_t shipment = 0;
  uint64_t offset = 0;
  ByteView bytes;
  bool sync = false;
};

}  // namespace cistern::replication
