// What workers say to each other about stripes.
//
// Bytes that are to have parity are mirrored first, so parity is never on the way of a write. The
// leader then joins finished segments from different failure domains in a stripe, has keepers in
// yet others encode it, and seals it, whereupon the copies go.
//
// No member may change while another relies on the stripe, so releases wait. Whoever has one
// waiting, or sees that a node has lost something, has all leave: each mirrors what it still needs.
#pragma once

#include "bbd/worker/store/protocol.hpp"

namespace cistern::replication {

struct Stripe {
  /// It also names the keepers' files.
  SegmentId id{};
  Epoch planned{};
  /// Whole segments, which count as padded with zeros to the longest.
  std::vector<store::Extent> data{};
  std::vector<NodeId> parity_holders{};

  [[nodiscard]] uint32_t units() const {
    return static_cast<uint32_t>(data.size() + parity_holders.size());
  }
  [[nodiscard]] NodeId holder(uint32_t unit) const {
    return unit < data.size() ? store::primary_of(data[unit].segment)
                              : parity_holders.at(unit - data.size());
  }
  [[nodiscard]] uint64_t length(uint32_t unit) const {
    return unit < data.size() ? data[unit].length
                              : std::ranges::max(data, {}, &store::Extent::length).length;
  }
};

/// To the leader: the sender has segments that could go into stripes.
struct PlanSoon {
  static constexpr std::string_view kName = "stripe.plan_soon";
  using Reply = Done;
};

struct ListUnstriped {
  static constexpr std::string_view kName = "stripe.list_loose";
  using Reply = std::vector<store::Extent>;
};

/// These three go to the holders of a stripe in turn: to all, to its keepers, and to all again.
/// ESTALE if the stripe has come to nothing.
struct JoinStripe {
  static constexpr std::string_view kName = "stripe.join";
  using Reply = Done;
  Stripe stripe;
};

struct EncodeStripe {
  static constexpr std::string_view kName = "stripe.encode";
  using Reply = Done;
  SegmentId stripe{};
};

struct CommitStripe {
  static constexpr std::string_view kName = "stripe.seal";
  using Reply = Done;
  SegmentId stripe{};
};

/// Answered once the holder does not rely on the stripe, and never will. It keeps its unit until
/// all others have answered it the same.
struct LeaveStripe {
  static constexpr std::string_view kName = "stripe.leave";
  using Reply = Done;
  SegmentId stripe{};
};

/// A range of the holder's own unit.
struct ReadUnit {
  static constexpr std::string_view kName = "stripe.read";
  static constexpr bool kRepeatable = true;
  using Reply = fabric::BulkData;
  SegmentId stripe{};
  uint64_t offset = 0;
  uint64_t length = 0;
  /// ESTALE if the holder has begun to leave.
  bool to_encode = false;
};

/// From a node that finds the buffer full. Answered when stripes and copies have let go of the dead
/// bytes that they can.
struct HurryStripes {
  static constexpr std::string_view kName = "stripe.hurry";
  using Reply = Done;
};

}  // namespace cistern::replication
