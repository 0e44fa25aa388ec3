// Strong types for the things that a buffer numbers.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <type_traits>

namespace cistern {

/// A worker's place in its buffer. It also names that worker's metadata shard and store.
enum class NodeId : uint32_t {};
/// One membership of a buffer. Only the coordinator issues these, counting from 1.
enum class Epoch : uint32_t {};
enum class InodeId : uint64_t {};
enum class SegmentId : uint64_t {};

/// The worker that directs staging and commits checkpoints.
inline constexpr NodeId kLeader{0};

template <class Id>
  requires std::is_enum_v<Id>
constexpr auto raw(Id id) {
  return static_cast<std::underlying_type_t<Id>>(id);
}

/// How bytes outlive the node that they were written on.
enum class Protection : uint8_t { kNone, kMirror, kParity };

constexpr std::string_view to_string(Protection protection) {
  return std::array{"none", "mirror", "parity"}.at(static_cast<size_t>(protection));
}

/// From the top, an inode or segment id has the node that issued it, a spare bit, its protection,
/// the epoch in which that node's process joined, and a count. So none is issued twice, whatever a
/// crash forgets, and anybody can tell whom to ask.
inline constexpr int kSerialBits = 50;
inline constexpr int kProtectionShift = 47;
inline constexpr uint64_t kSerialsPerIncarnation = uint64_t{1} << 34;
inline constexpr Epoch kLastEpoch{((uint64_t{1} << kProtectionShift) / kSerialsPerIncarnation) - 1};

/// Of a process that joined in this epoch.
constexpr uint64_t first_serial(Epoch since) { return raw(since) * kSerialsPerIncarnation; }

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

template <class Id>
constexpr NodeId home_of(Id id) {
  return NodeId{static_cast<uint32_t>(raw(id) >> kSerialBits)};
}

/// One run of one job. A requeued job keeps its number and gets a new buffer.
struct BufferId {
  uint32_t job = 0;
  uint32_t restart = 0;

  auto operator<=>(const BufferId&) const = default;
};

inline std::string to_string(BufferId id) {
  return std::to_string(id.job) + "." + std::to_string(id.restart);
}

}  // namespace cistern
