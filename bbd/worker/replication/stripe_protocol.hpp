// The requests with which members form, read and dissolve stripes.
//
// A *stripe* has data units, which are whole segments, and parity units. Each unit is on a member
// in a different failure domain, its *holder*. Data that is to have parity is mirrored first, so no
// write waits for parity. The leader then forms a stripe in three steps: every holder joins it, the
// parity holders encode their units, and every holder commits it. The replicas of the data units
// are then freed.
//
// No unit may change while another holder relies on the stripe, so releases from a data unit are
// deferred. A holder that has a deferred release, or sees that another holder may have lost its
// unit, *dissolves* the stripe: it has every holder leave, and each first mirrors the data that it
// still needs.
#pragma once

#include "bbd/worker/store/protocol.hpp"

namespace cistern::replication {

struct Stripe {
  /// The stripe's id, which also names the files of its parity units.
  SegmentId id{};
  /// The epoch in which the leader planned the stripe.
  Epoch planned{};
  /// The data units. For encoding, each counts as padded with zeros to the length of the longest.
  std::vector<store::Extent> data{};
  std::vector<NodeId> parity_holders{};

  /// The number of units. They are numbered from 0, the data units first.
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

/// From a member to the leader: the sender has segments that could go into stripes. The reply does
/// not wait for the planning.
struct PlanSoon {
  static constexpr std::string_view kName = "stripe.plan_soon";
  using Reply = Done;
};

/// From the leader to every member. The reply lists the member's segments that could go into
/// stripes.
struct ListUnstriped {
  static constexpr std::string_view kName = "stripe.list_unstriped";
  using Reply = std::vector<store::Extent>;
};

/// The first step, from the leader to each holder. The holder journals its unit, and pins and syncs
/// it if it is a data unit. ESTALE if that segment can no longer go into a stripe.
struct JoinStripe {
  static constexpr std::string_view kName = "stripe.join";
  using Reply = Done;
  Stripe stripe;
};

/// The second step, from the leader to each parity holder, which reads the data units and writes
/// and syncs its parity. ESTALE if the stripe is being dissolved or has gone.
struct EncodeStripe {
  static constexpr std::string_view kName = "stripe.encode";
  using Reply = Done;
  SegmentId stripe{};
};

/// The third step, from the leader to each holder: the parity is complete, so the data units need
/// no replicas. ESTALE if the stripe is being dissolved or has gone.
struct CommitStripe {
  static constexpr std::string_view kName = "stripe.commit";
  using Reply = Done;
  SegmentId stripe{};
};

/// From a holder that dissolves a stripe to every holder, or from the leader if it cannot form the
/// stripe. The reply means that the receiver no longer relies on the stripe, and never will again.
/// The receiver keeps its own unit until it has had that reply from all holders itself.
struct LeaveStripe {
  static constexpr std::string_view kName = "stripe.leave";
  using Reply = Done;
  SegmentId stripe{};
};

/// From a holder that encodes, scrubs or rebuilds its unit to another holder. The reply has a range
/// of the receiver's unit. ESTALE if the receiver has no unit of the stripe.
struct ReadUnit {
  static constexpr std::string_view kName = "stripe.read";
  static constexpr bool kRepeatable = true;
  using Reply = fabric::BulkData;
  SegmentId stripe{};
  uint64_t offset = 0;
  uint64_t length = 0;
  /// The bytes are for computing parity. The read then fails with ESTALE if the receiver has begun
  /// to leave the stripe.
  bool to_encode = false;
};

/// From a client that finds the buffer full. The receiver at once dissolves the stripes that have
/// deferred releases, and replies when those and its replicas have freed the dead bytes that they
/// can.
struct ReclaimStripeSpace {
  static constexpr std::string_view kName = "stripe.reclaim_space";
  using Reply = Done;
};

}  // namespace cistern::replication
