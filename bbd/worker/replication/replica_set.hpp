// Helpers with which a primary sends requests to its *replica set*, which is all of its replica
// holders.
#pragma once

#include "bbd/worker/fabric/rpc.hpp"
#include "bbd/worker/replication/protocol.hpp"

namespace cistern::replication {

/// Runs `each` for all of this member's replica holders at once, waits for all, and returns the
/// first error. EIO if the replica set has changed meanwhile.
Async<> for_each_replica_holder(Clock& clock, const fabric::Rpc& rpc,
                                const std::function<Async<>(NodeId)>& each);

/// Issues increasing numbers for requests, so that a holder can detect a request that a later one
/// has overtaken. The numbers contain the epoch in which this process joined, so they also increase
/// across restarts. Use it only after the first join.
class SequenceNumbers {
 public:
  explicit SequenceNumbers(const fabric::Rpc& rpc) : rpc_(rpc) {}

  uint64_t next() { return first_serial(rpc_.member(rpc_.self()).since) + ++issued_; }

 private:
  const fabric::Rpc& rpc_;
  uint64_t issued_ = 0;
};

}  // namespace cistern::replication
