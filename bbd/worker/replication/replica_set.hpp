// How an owner addresses its partners: all at once, and with numbered requests.
#pragma once

#include "bbd/worker/fabric/rpc.hpp"
#include "bbd/worker/replication/protocol.hpp"

namespace cistern::replication {

/// Runs `each` for all partners at once, and returns the first error.
Async<> for_each_replica_holder(Clock& clock, const fabric::Rpc& rpc,
                                const std::function<Async<>(NodeId)>& each);

/// Numbers that rise, even from one process of a worker to the next, so that a partner can tell a
/// request that has been overtaken.
class SequenceNumbers {
 public:
  explicit SequenceNumbers(const fabric::Rpc& rpc) : rpc_(rpc) {}

  uint64_t next() { return first_serial(rpc_.member(rpc_.self()).since) + ++issued_; }

 private:
  const fabric::Rpc& rpc_;
  uint64_t issued_ = 0;
};

}  // namespace cistern::replication
