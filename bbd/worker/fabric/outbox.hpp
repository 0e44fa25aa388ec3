// Queues the sends and fetches that the libfabric provider has not accepted yet, and limits how
// many slots each peer may occupy. A *slot* is the registered memory of one operation in flight.
//
// Once a peer has died, some providers answer EAGAIN for ever, and some accept operations that they
// never complete. So that such a peer delays no other, each peer has its own queues, with
// deadlines, and may occupy at most 8 slots of each kind.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "bbd/worker/fabric/transport.hpp"
#include "common/async/clock.hpp"

namespace cistern::fabric {

/// The libfabric transport owns one.
class Outbox {
 public:
  static constexpr size_t kSendSlots = 256;
  static constexpr size_t kFetchSlots = 16;

  /// A fetch of `region` if `take` is set, and otherwise a send of `frame`.
  struct Operation {
    Bytes frame{};
    Region region{};
    Transport::FetchCallback take{};
    /// When the operation is dropped if it is still queued. add() sets it.
    Instant deadline{};
    /// How often the operation has failed and been queued again for another route.
    size_t failures = 0;
  };

  /// Counts one slot as occupied, in all and by its peer, until it is destroyed. The counts are the
  /// pointers' reference counts.
  struct Share {
    std::shared_ptr<Done> of_all{};
    std::shared_ptr<Done> of_peer{};
  };

  /// Gives an operation to the provider, and keeps the Share until the slot is free again. Returns
  /// false if the provider refuses the operation for now.
  using Poster = std::function<bool(NodeId, Operation&, Share)>;

  Outbox(Clock& clock, Poster post) : clock_(clock), post_(std::move(post)) {}

  /// Queues an operation. It is silently dropped if its queue has 4096 already, or if it cannot be
  /// posted within 20 s.
  void add(NodeId peer, Operation operation);
  /// Posts as many queued operations as the slots and the provider allow.
  void post_waiting();
  /// Drops a peer's queued operations and resets its count of slots. Call it when the peer has a
  /// new process, or has left.
  void forget(NodeId peer);
  [[nodiscard]] bool is_empty() const { return waiting_.empty(); }

 private:
  /// Identifies a queue: a peer, and true for its fetches or false for its sends. The two are apart
  /// because a fetch may keep its slot while it waits for a disk, which must not delay a send.
  using QueueId = std::pair<NodeId, bool>;

  struct Queue {
    std::deque<Operation> operations;
    std::shared_ptr<Done> shares = std::make_shared<Done>();
  };

  bool post_first(QueueId id, Queue& queue);

  Clock& clock_;
  Poster post_;
  std::map<QueueId, Queue> queues_;
  std::set<QueueId> waiting_;
  std::shared_ptr<Done> sends_ = std::make_shared<Done>();
  std::shared_ptr<Done> fetches_ = std::make_shared<Done>();
};

}  // namespace cistern::fabric
