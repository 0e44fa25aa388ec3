// The operations that a provider has yet to take, and each peer's share of its slots.
//
// Once a peer has died, some providers answer EAGAIN for ever, and some take operations that they
// never complete. So each peer has its own queues, with deadlines, and may hold only some of the
// slots.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "bbd/worker/fabric/transport.hpp"
#include "common/async/clock.hpp"

namespace cistern::fabric {

class Outbox {
 public:
  static constexpr size_t kSendSlots = 256;
  static constexpr size_t kFetchSlots = 16;

  /// A send, or a fetch if it has a callback.
  struct Operation {
    Bytes frame{};
    Region region{};
    Transport::FetchCallback take{};
    Instant deadline{};
    size_t failures = 0;
  };

  /// The use of one slot, for as long as it lives.
  struct Share {
    std::shared_ptr<Done> of_all{};
    std::shared_ptr<Done> of_peer{};
  };

  /// False if the provider refuses it for now.
  using Poster = std::function<bool(NodeId, Operation&, Share)>;

  Outbox(Clock& clock, Poster post) : clock_(clock), post_(std::move(post)) {}

  /// It is dropped if too many wait already, or once it has waited too long.
  void add(NodeId peer, Operation operation);
  void post_waiting();
  /// For a peer that has a new process.
  void forget(NodeId peer);
  [[nodiscard]] bool is_empty() const { return waiting_.empty(); }

 private:
  /// A peer, and whether it is for fetches. Those may wait for a disk, which must not delay a send.
  using LaneId = std::pair<NodeId, bool>;

  struct Lane {
    std::deque<Operation> queue;
    std::shared_ptr<Done> shares = std::make_shared<Done>();
  };

  bool post_first(LaneId id, Lane& lane);

  Clock& clock_;
  Poster post_;
  std::map<LaneId, Lane> lanes_;
  std::set<LaneId> waiting_;
  std::shared_ptr<Done> sends_ = std::make_shared<Done>();
  std::shared_ptr<Done> fetches_ = std::make_shared<Done>();
};

}  // namespace cistern::fabric
