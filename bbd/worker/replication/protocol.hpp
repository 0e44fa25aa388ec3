// The requests that a primary sends to its replica holders. mirror.hpp sends most of them, and
// replica_store.hpp serves them.
//
// A holder has the primary's journals and protected segments, byte for byte and under the same
// names (see store::replica_disk). So in a failover it can open them as if they were the primary's
// own device after a loss of power.
//
// The network may reorder requests, so some carry a sequence `number` (see replica_set.hpp). The
// holder refuses with EIO a reservation that a later reservation has overtaken, a write that a
// later free has overtaken, and a free that a later write has overtaken.
#pragma once

#include "bbd/worker/store/protocol.hpp"

namespace cistern::replication {

struct ReplicaSegments {
  std::vector<SegmentId> segments;
  /// The holder has a replica of the store's journal. It has therefore been filled once, and has
  /// each listed segment at least up to its watermark.
  bool complete = false;
};

/// Asks a holder which of the primary's segments it has files for.
struct ListReplicaSegments {
  static constexpr std::string_view kName = "replica.list";
  using Reply = ReplicaSegments;
  NodeId primary{};
  /// The request is ordered as a free is, so that no earlier write can add to the list afterwards.
  uint64_t number = 0;
};

/// Sets how many bytes of the holder's capacity the primary's replica takes from now on. ENOSPC if
/// that does not fit.
struct ReserveReplicaSpace {
  static constexpr std::string_view kName = "replica.reserve";
  using Reply = Done;
  NodeId primary{};
  uint64_t number = 0;
  uint64_t bytes = 0;
};

/// Writes an extent to the replica of its segment. The bytes are durable only after a SyncReplica.
struct WriteReplica {
  static constexpr std::string_view kName = "replica.write";
  using Reply = Done;
  NodeId primary{};
  uint64_t number = 0;
  store::Extent extent;
  fabric::BulkData bytes;
  /// The segment's length if it takes no more appends and has no holes, and otherwise 0. It lets
  /// the holder use a recycled file.
  uint64_t whole_length = 0;
  /// How far the extents that follow this one reach, so that the holder can allocate ahead.
  uint64_t expected_end = 0;
};

/// Makes all of the primary's completed WriteReplica requests durable.
struct SyncReplica {
  static constexpr std::string_view kName = "replica.sync";
  using Reply = Done;
  NodeId primary{};
};

/// Reads up to a MiB of a replica, for a repair. The holder does not verify the bytes, since the
/// primary has the checksums.
struct ReadReplicaUnchecked {
  static constexpr std::string_view kName = "replica.read_unchecked";
  using Reply = Bytes;
  NodeId primary{};
  store::Extent extent;
};

/// For the scrubber. The reply has the checksums that the blocks of up to a MiB have on the
/// holder's device, or none if they cannot be read.
struct ChecksumReplica {
  static constexpr std::string_view kName = "replica.checksum";
  using Reply = std::vector<uint32_t>;
  NodeId primary{};
  store::Extent extent;
};

/// A store::Read from any worker that could not get the bytes from their primary. The holder
/// verifies them against its replica of the primary's index. ESTALE may also mean that they have
/// not been replicated yet.
struct ReadReplica {
  static constexpr std::string_view kName = "replica.read";
  using Reply = fabric::BulkData;
  NodeId primary{};
  store::Read read;
};

/// Deletes the replicas of the `dead` segments, and punches `holes` out of others.
struct FreeReplicaSpace {
  static constexpr std::string_view kName = "replica.free";
  using Reply = Done;
  NodeId primary{};
  uint64_t number = 0;
  std::vector<SegmentId> dead{};
  std::vector<store::Extent> holes{};
};

/// Writes the next piece of a journal's replica. A piece at offset 0 begins a new shipment (see
/// log_shipper.hpp), which must have a higher number than the last. The shipment goes into a
/// temporary file, which replaces the old replica at its first sync. EIO for a piece that is out of
/// order.
struct WriteLog {
  static constexpr std::string_view kName = "replica.write_log";
  using Reply = Done;
  NodeId primary{};
  std::string name;
  uint64_t shipment = 0;
  uint64_t offset = 0;
  ByteView bytes;
  bool sync = false;
};

}  // namespace cistern::replication
