#include "bbd/worker/fabric/outbox.hpp"

namespace cistern::fabric {
namespace {

constexpr size_t kMaxQueued = 4096;
constexpr size_t kMaxSlotsOfPeer = 8;
constexpr Duration kPostTimeout = 20s;

size_t in_use(const std::shared_ptr<Done>& shares) {
  return static_cast<size_t>(shares.use_count() - 1);
}

}  // namespace

void Outbox::add(NodeId peer, Operation operation) {
  const QueueId id{peer, operation.take != nullptr};
  std::deque<Operation>& queue = queues_[id].operations;
  if (queue.size() == kMaxQueued) return;
  operation.deadline = clock_.now() + kPostTimeout;
  queue.push_back(std::move(operation));
  waiting_.insert(id);
}

void Outbox::post_waiting() {
  for (auto id = waiting_.begin(); id != waiting_.end();) {
    Queue& queue = queues_[*id];
    while (!queue.operations.empty() &&
           (post_first(*id, queue) || clock_.now() > queue.operations.front().deadline)) {
      queue.operations.pop_front();
    }
    id = queue.operations.empty() ? waiting_.erase(id) : std::next(id);
  }
}

void Outbox::forget(NodeId peer) {
  for (const bool fetches : {false, true}) queues_.erase({peer, fetches});
}

bool Outbox::post_first(QueueId id, Queue& queue) {
  const auto [peer, fetches] = id;
  const std::shared_ptr<Done>& all = fetches ? fetches_ : sends_;
  const size_t idle = (fetches ? kFetchSlots : kSendSlots) - in_use(all);
  // A peer may occupy at most half of the slots that the other peers have left.
  if (in_use(queue.shares) >= std::min(idle, kMaxSlotsOfPeer)) return false;
  return post_(peer, queue.operations.front(), {all, queue.shares});
}

}  // namespace cistern::fabric
