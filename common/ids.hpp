// Strong types for the things that a buffer numbers.
#pragma once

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

/// Inode and segment ids carry the node that issued them above a serial number, so that no two
/// nodes issue the same one and anybody can tell whom to ask.
inline constexpr int kSerialBits = 48;
/// Each worker process takes a fresh run of serial numbers, so none is issued twice across a crash.
inline constexpr uint64_t kSerialsPerLife = uint64_t{1} << 36;

template <class Id>
constexpr Id issue_id(NodeId home, uint64_t serial) {
  return Id{uint64_t{raw(home)} << kSerialBits | serial};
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
