// All of the buffer's stores, as one worker uses them.
//
// Bytes go to this node's store, or to a peer's when that is full. A read takes one hop, to their
// holder, unless many want the same; if that is silent or cannot read them, it goes to their
// copies.
#pragma once

#include <set>

#include "bbd/worker/client/relay.hpp"
#include "bbd/worker/metadata/types.hpp"
#include "bbd/worker/replication/protected_store.hpp"
#include "bbd/worker/replication/replica_store.hpp"

namespace cistern::client {

inline constexpr int kSomeDamage = EUCLEAN;

class Stores {
 public:
  Stores(Clock& clock, fabric::Rpc& rpc, replication::ProtectedStore& own,
         replication::ReplicaStore& replica_store)
      : clock_(clock),
        rpc_(rpc),
        own_(&own),
        replica_store_(&replica_store),
        relay_(std::in_place, clock, rpc) {}
  /// For a guest, which has none of its own.
  Stores(Clock& clock, fabric::Rpc& rpc) : clock_(clock), rpc_(rpc), spill_distance_(0) {}

  /// These two take as much as fits in one extent, and give ENOSPC if no store has room. A peer
  /// that fails is passed over.
  Async<store::Extent> append(const std::vector<InodeId>& owners, ByteView bytes);
  Async<store::Extent> reserve(InodeId owner, uint64_t length);
  /// All of them or none.
  Async<std::vector<store::Extent>> append_all(const std::vector<InodeId>& owners, ByteView bytes);
  /// For bytes that are about to replace as many of `old`.
  Async<store::Extent> append_in_place_of(const store::Extent& old, InodeId owner, ByteView bytes);
  /// For an extent that was never published.
  Task<> release(const store::Extent& extent);
  /// Has every node give up the bytes that it keeps only for convenience. True if it is worth
  /// asking again, should that not be enough.
  Task<bool> free_retained();
  /// For a cache, which has more ways to make room. It says whether it got anywhere.
  void on_full(std::function<Task<bool>()> make_room) { make_room_ = std::move(make_room); }

  /// Reads what lies from `offset` to the end of `located`. Answers as store::Read does.
  Async<> read(const metadata::Located& located, uint64_t offset, ByteSpan into);

  /// Makes all that this worker has written survive a loss of power and, if `protect`, of a node.
  /// EIO if some of what it has written from `epoch` on may be lost already. kSomeDamage
  /// if all is safe but for blocks that have gone bad, which may be anybody's.
  Async<> sync(bool protect, Epoch epoch);
  /// Summed over all nodes.
  Async<store::Space> space();

  /// Lives from before bytes are stored until they are part of their file, or never will be.
  class Writing {
   public:
    explicit Writing(Stores& stores) : stores_(stores), number_(++stores.writes_begun_) {
      stores_.writing_.insert(number_);
    }
    Writing(const Writing&) = delete;
    Writing& operator=(const Writing&) = delete;
    ~Writing() {
      stores_.writing_.erase(number_);
      stores_.written_.notify_all();
    }

   private:
    Stores& stores_;
    uint64_t number_;
  };
  /// Waits for those that live now.
  Task<> finish_writes();

  store::Store& own() { return own_->local(); }

 private:
  struct Spilled {
    /// The epoch of the first such write, and the number of the last.
    Epoch since{};
    uint64_t last = 0;
  };

  void note_spill(NodeId primary, Epoch epoch);
  template <class Request>
  Async<store::Extent> spill(const Request& request);
  Task<> read_from(NodeId node, std::span<const store::ExtentRead> wanted, Status& outcome);
  Async<> read_protected(NodeId primary, std::span<const store::ExtentRead> wanted);
  Async<> read_primary(NodeId primary, std::span<const store::ExtentRead> wanted,
                       fabric::Timeout timeout);
  Async<> read_replica(NodeId replica_holder, NodeId primary,
                       std::span<const store::ExtentRead> wanted);

  Clock& clock_;
  fabric::Rpc& rpc_;
  replication::ProtectedStore* own_ = nullptr;
  replication::ReplicaStore* replica_store_ = nullptr;
  /// Guests have none, since they cannot reach each other.
  std::optional<Relay> relay_;
  std::function<Task<bool>()> make_room_;
  /// The peer that took the last spilled bytes, counted from this worker's home.
  uint32_t spill_distance_ = 1;
  /// The peers that may have unsynced bytes of this worker's.
  std::map<NodeId, Spilled> spilled_to_;
  uint64_t spills_ = 0;
  uint32_t reads_under_way_ = 0;
  uint64_t writes_begun_ = 0;
  std::set<uint64_t> writing_;
  Signal written_{clock_};
};

}  // namespace cistern::client
