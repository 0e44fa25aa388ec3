// A member's place in the trees of store/crowds.hpp: it keeps the pieces that it is referred to for
// a moment, and passes them on.
//
// Stored bytes never change, so a kept piece is never wrong. Whatever fails on the way down a tree,
// the reader then goes to the holder.
#pragma once

#include <list>

#include "bbd/worker/client/remote_reads.hpp"
#include "bbd/worker/store/broadcast_trees.hpp"

namespace cistern::client {

/// To the node that a referral names. ENOENT if it no longer has the piece.
struct ReadRelayed {
  static constexpr std::string_view kName = "relay.pass_on";
  using Reply = fabric::BulkData;
  store::Extent piece;
};

class Relay {
 public:
  Relay(Clock& clock, fabric::Rpc& rpc);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { clock_.cancel(expiry_); }

  /// From another member's store. Answers as store::Read does.
  Async<> read(NodeId primary, std::span<const store::ExtentRead> wanted, fabric::Timeout timeout);

 private:
  struct Kept {
    store::Extent piece;
    Instant since;
    Bytes bytes;
    bool arriving = true;
    bool intact = false;
  };
  using KeptPtr = std::shared_ptr<Kept>;

  /// Null if the holder has sent all that is wanted.
  Async<KeptPtr> ask(NodeId primary, std::span<const store::ExtentRead> wanted,
                     fabric::Timeout timeout);
  Task<> fetch(KeptPtr kept, NodeId parent);
  Async<> fetch_from_parent(NodeId parent, const store::ExtentRead& whole);
  Async<fabric::BulkData> read_relayed(const ReadRelayed& request);

  /// The piece with the first byte of `wanted`, or null.
  [[nodiscard]] KeptPtr find(const store::Extent& wanted) const;
  KeptPtr keep(const store::Extent& piece);
  void let_go();

  Clock& clock_;
  fabric::Rpc& rpc_;
  std::map<store::ExtentKey, KeptPtr> kept_;
  /// Oldest first.
  std::deque<KeptPtr> order_;
  uint64_t kept_bytes_ = 0;
  TimerId expiry_{};
  /// What holders are being asked for. A child's request may overtake the referral.
  std::list<store::Extent> asking_;
  Signal changed_;
};

}  // namespace cistern::client
