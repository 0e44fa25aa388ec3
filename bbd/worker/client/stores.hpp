// The client side of the buffer's stores: chooses the store for each write, and finds the bytes for
// each read.
//
// Bytes go to this member's own store. When that is full they *spill* to a peer's. A read takes one
// hop, to the segment's primary, unless many nodes want the same bytes (see relay.hpp). If the
// primary is silent or cannot read protected bytes, the read goes to their replicas.
#pragma once

#include <set>

#include "bbd/worker/client/relay.hpp"
#include "bbd/worker/metadata/types.hpp"
#include "bbd/worker/replication/protected_store.hpp"
#include "bbd/worker/replication/replica_store.hpp"

namespace cistern::client {

/// The error of a sync that did all that it could, but met blocks too damaged to replicate.
inline constexpr int kSomeDamage = EUCLEAN;

/// Each member has one, in its ClientLayer, and so has each external client. Their Views share it.
class Stores {
 public:
  Stores(Clock& clock, fabric::Rpc& rpc, replication::ProtectedStore& own,
         replication::ReplicaStore& replica_store)
      : clock_(clock),
        rpc_(rpc),
        own_(&own),
        replica_store_(&replica_store),
        relay_(std::in_place, clock, rpc) {}
  /// For an external client, which has no store of its own.
  Stores(Clock& clock, fabric::Rpc& rpc) : clock_(clock), rpc_(rpc), spill_distance_(0) {}

  /// Stores as many of the bytes as fit in one extent, for the files `owners`. ENOSPC if no store
  /// has room. A peer that gives EIO is passed over. store::Append describes `reserved`.
  Async<store::Extent> append(const std::vector<InodeId>& owners, const SharedBytes& bytes,
                              bool reserved = false);
  /// Reserves as much of `length` as fits in one unwritten extent. It picks a store
  /// as append() does.
  Async<store::Extent> reserve(InodeId owner, uint64_t length);
  /// Stores all of the bytes, in as many extents as that takes, or none of them.
  Async<std::vector<store::Extent>> append_all(const std::vector<InodeId>& owners,
                                               SharedBytes bytes, bool reserved = false);
  /// Stores bytes that are about to replace as many of `old`. They go to the store of `old`, even
  /// if that is full.
  Async<store::Extent> append_in_place_of(const store::Extent& old, InodeId owner, ByteView bytes);
  /// Releases an extent that was never published. A failure is ignored.
  Task<> release(const store::Extent& extent);
  /// For a full buffer: has every member release the bytes that no file needs but that it still
  /// keeps, such as replaced ones. True if another call might free more.
  Task<bool> free_retained();
  /// Has free_retained() also call `make_room`, which returns whether it made progress. A buffer
  /// that caches backing storage uses this to evict.
  void on_full(std::function<Task<bool>()> make_room) { make_room_ = std::move(make_room); }

  /// Fills `into` with a file's unstaged bytes from its source, without storing them. Returns false
  /// if the file has lost that source meanwhile.
  using SourceReader = std::function<Async<bool>(InodeId, const metadata::Source&,
                                                 const metadata::Mapping& unstaged, ByteSpan into)>;
  /// A member's lazy::Loader sets it. A buffer with external clients has no unstaged bytes.
  SourceReader read_source;

  /// Fills `into` with a file's bytes from `offset` to the end of `located`. Holes and unwritten
  /// extents read as zeros. ESTALE if an extent has been released, and EIO if one cannot be read.
  Async<> read(const metadata::Located& located, uint64_t offset, ByteSpan into);

  /// Makes all that this worker has written survive a loss of power and, if `protect`, the loss of
  /// a node. EIO if some of what it wrote in `epoch` or later may be lost already. kSomeDamage if
  /// all is safe except for damaged blocks, which may belong to any file.
  Async<> sync(bool protect, Epoch epoch);
  /// Asks every member for its capacity and use, and sums them. UsageTotals shares one such call
  /// among many callers.
  Async<store::Space> space();

  /// Marks a write as in progress, so that no Sweeper takes its bytes for leaked. Keep one from
  /// before the bytes are stored until they are published or abandoned.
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
  /// Waits until each Writing that exists now has been destroyed.
  Task<> finish_writes();

  /// This member's store. An external client must not call it.
  store::Store& own() { return own_->local(); }

 private:
  /// The unsynced writes that have gone to one peer.
  struct Spilled {
    /// The epoch of the first.
    Epoch since{};
    /// The value of `spills_` at the last.
    uint64_t last = 0;
  };

  void note_spill(NodeId primary, Epoch epoch);
  Async<store::Extent> send(NodeId peer, const store::Append& append);
  Async<store::Extent> send(NodeId peer, const store::Reserve& request) {
    return rpc_.call(peer, request);
  }
  /// Tries the request on each peer, starting with the one that took the last.
  template <class Request>
  Async<store::Extent> spill(const Request& request);
  /// Reads from one member, and sets `outcome` if that fails.
  Task<> read_from(NodeId node, std::span<const store::ExtentRead> wanted, Status& outcome);
  /// Tries the primary with a short timeout, and then each replica holder. If the primary was only
  /// silent, it is then tried with the full timeout.
  Async<> read_protected(NodeId primary, std::span<const store::ExtentRead> wanted);
  Async<> read_primary(NodeId primary, std::span<const store::ExtentRead> wanted,
                       fabric::Timeout timeout);
  Async<> read_replica(NodeId replica_holder, NodeId primary,
                       std::span<const store::ExtentRead> wanted);

  Clock& clock_;
  fabric::Rpc& rpc_;
  replication::ProtectedStore* own_ = nullptr;
  replication::ReplicaStore* replica_store_ = nullptr;
  /// External clients have none, since they cannot reach each other.
  std::optional<Relay> relay_;
  std::function<Task<bool>()> make_room_;
  /// The peer that took the last spilled bytes, as its distance from this worker's home member.
  uint32_t spill_distance_ = 1;
  /// The peers that may have unsynced bytes of this worker's.
  std::map<NodeId, Spilled> spilled_to_;
  uint64_t spills_ = 0;
  uint32_t reads_under_way_ = 0;
  uint64_t writes_begun_ = 0;
  /// The numbers of the Writing objects that exist.
  std::set<uint64_t> writing_;
  Signal written_{clock_};
};

}  // namespace cistern::client
