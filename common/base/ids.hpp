// The identifiers of a buffer and of the things in it, and the terms that the rest of the code
// uses.
//
// A *buffer* is the temporary file system that one run of a job gets on its nodes' own devices. It
// has one *member* for each of those nodes. A member is a metadata *shard*, which keeps inodes and
// directories, together with a *store*, which keeps file data in append-only *segments*.
//
// A *worker* is the bb-worker process that runs a member on a node. If a node is lost, another
// node's worker runs that member too, from the replicas that it holds: this is a *failover*. The
// member keeps its id throughout. One process's time as a member is an *incarnation*.
//
// The *coordinator* is the cluster's one control daemon. It decides which worker runs each member.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <type_traits>

namespace cistern {

/// Identifies a member of a buffer, and so its shard and its store. Member N starts on the job's
/// Nth node, counting from 0.
enum class NodeId : uint32_t {};
/// Numbers the versions of a buffer's membership, from 1. Only the coordinator issues epochs. It
/// starts a new one when a member gets a new process or other replica holders, or is retired.
enum class Epoch : uint32_t {};
/// Identifies a file, a directory or a link within a buffer.
enum class InodeId : uint64_t {};
/// Identifies a segment within a buffer.
enum class SegmentId : uint64_t {};

/// The *leader* is the member that directs staging and commits checkpoints. It is always member 0,
/// and is never elected.
inline constexpr NodeId kLeader{0};

/// Returns the integer value of an id, or of any other enum.
template <class Id>
  requires std::is_enum_v<Id>
constexpr auto raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

/// How data survives the loss of the node that stores it: not at all, by replicas on other nodes
/// (mirror), or by an erasure code across nodes (parity).
enum class Protection : uint8_t { kNone, kMirror, kParity };

constexpr std::string_view to_string(Protection protection) {
  return std::array{"none", "mirror", "parity"}.at(static_cast<size_t>(protection));
}

// An inode id or a segment id is made of these bits:
//
//   63-50  the member that issued it, which is its *home*
//   49     free for other uses, such as store::kUnwrittenBit
//   48-47  its Protection
//   46-34  the epoch in which the issuing incarnation began
//   33-0   a count within that incarnation
//
// The last two together are its *serial*. So no id is issued twice, even if a crash loses the
// record of it, and the id alone says which member to ask.
inline constexpr int kSerialBits = 50;
inline constexpr int kProtectionShift = 47;
inline constexpr uint64_t kSerialsPerIncarnation = uint64_t{1} << 34;
/// The highest epoch that fits in an id.
inline constexpr Epoch kLastEpoch{((uint64_t{1} << kProtectionShift) / kSerialsPerIncarnation) - 1};

/// Returns the first serial of an incarnation that began in the epoch `since`.
constexpr uint64_t first_serial(Epoch since) { return raw(since) * kSerialsPerIncarnation; }

/// Builds an InodeId or a SegmentId from its parts.
template <class Id>
constexpr Id issue_id(NodeId home, uint64_t serial, Protection protection = Protection::kNone) {
  return Id{uint64_t{raw(home)} << kSerialBits | uint64_t{raw(protection)} << kProtectionShift |
            serial};
}

template <class Id>
constexpr Protection protection_of(Id id) {
  return Protection{static_cast<uint8_t>(raw(id) >> kProtectionShift & 3U)};
}

template <class Id>
constexpr bool is_protected(Id id) {
  return protection_of(id) != Protection::kNone;
}

/// Returns the member that issued an id. That member keeps the inode or the segment.
template <class Id>
constexpr NodeId home_of(Id id) {
  return NodeId{static_cast<uint32_t>(raw(id) >> kSerialBits)};
}

/// Identifies a buffer by one run of one job. A requeued job keeps its job id and gets a new
/// buffer.
struct BufferId {
  /// Slurm's job id, or 0 for a persistent buffer.
  uint32_t job = 0;
  /// How many times the job had been requeued. Persistent buffers are told apart by this number.
  uint32_t restart = 0;

  auto operator<=>(const BufferId&) const = default;
};

inline std::string to_string(BufferId id) {
  return std::to_string(id.job) + "." + std::to_string(id.restart);
}

}  // namespace cistern
