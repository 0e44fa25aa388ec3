// Tracks which nodes may be caching one shard's inodes, and recalls their leases before a change.
//
// A *read lease* lets a node cache an inode. It expires by itself, so nobody has to give one back,
// and a reader that does not answer delays a change only until then. A *write lease* also lets a
// node delay publishing its writes. It never expires, since its holder has writes that the shard
// lacks. A kernel may still cache a directory's names for 1.25 s after its node's lease was
// recalled, so until then the node is still told of names that change.
//
// Nothing is locked during a recall: readers are answered, but get no lease. So nodes that recall
// each other's leases wait for nothing but those recalls, which wait for no shard's permission.
//
// An inode is *contended* for 10 s after it was recalled from one node for another. In that time it
// is leased again only after 16 requests in a row that would have needed no recall. By then a lease
// would have saved what its recall costs.
#pragma once

#include <span>
#include <unordered_map>

#include "bbd/worker/metadata/mount_protocol.hpp"
#include "bbd/worker/metadata/protocol.hpp"

namespace cistern::metadata {

/// How long a kernel may cache a name or attributes.
inline constexpr Duration kKernelCacheTimeout = 1s;
/// The time after which a kernel has certainly dropped them: the timeout, and a margin.
inline constexpr Duration kKernelCacheExpiry = kKernelCacheTimeout + 250ms;

/// How long a node may use a read lease, counted from when it sent its request. A `local` lease is
/// one from the node's own shard. That costs nothing to renew, and is short so that few are kept.
constexpr Duration lease_ttl(bool local) { return local ? Duration(250ms) : Duration(20s); }

/// What a request is about to do to an inode. It decides which leases must be recalled.
struct InodeAccess {
  enum class Kind : uint8_t {
    kRead,
    kChange,
    kWrite,  // A change that the requester applies to its own cache, so its own lease stays.
  };

  InodeId inode{};
  Kind kind = Kind::kChange;
  /// For a directory, the names that are about to be removed, or to refer to another inode.
  std::vector<std::string> names{};
};

/// The lease table. Each Shard owns one. It is not journaled.
class Leases {
 public:
  Leases(Clock& clock, fabric::Rpc& rpc) : clock_(clock), rpc_(rpc) {}

  /// Tries to give the requester a read lease. Returns Lease::kNone if there is no requester, if
  /// the inode is blocked, contended or unlinked, or if the table is full.
  Lease grant_read_lease(const Attributes& inode, Requester requester);
  /// Tries to give the requester a write lease, and may refuse likewise. Call it
  /// straight after the recall for a write, with no wait in between.
  Lease grant_write_lease(const Attributes& inode, Requester requester);
  /// Turns the node's write lease, if it has one, into a read lease. Returns the lease that the
  /// node may go on using.
  Lease downgrade_write_lease(const Attributes& inode, NodeId node);
  /// Notes that a rename has left the node's kernel caching a name in `directory`. For the next
  /// 1.25 s the node is told of names that change there, even if it has no lease.
  void note_cached_name(InodeId directory, NodeId node);
  /// The node that has a write lease on the inode, if any has.
  [[nodiscard]] std::optional<NodeId> writer(InodeId inode) const;
  /// True if the node has a lease of either kind that has not expired.
  [[nodiscard]] bool is_held_by(InodeId inode, NodeId node) const;

  /// While a LeaseBlock exists, no lease is granted on the inodes of its accesses. Shard::admit()
  /// keeps one while it recalls. `accesses` must outlive it.
  class LeaseBlock {
   public:
    LeaseBlock(Leases& leases, std::span<const InodeAccess> accesses);
    LeaseBlock(const LeaseBlock&) = delete;
    LeaseBlock& operator=(const LeaseBlock&) = delete;
    ~LeaseBlock();

    /// Recalls the leases that conflict with the accesses, and waits until each has been given up
    /// or has expired. EIO if the holder of a write lease does not answer.
    Async<> recall(Requester requester);
    /// True if a rename has left a kernel with a name in one of the directories since the last
    /// recall() began. That recall may have missed the name.
    [[nodiscard]] bool must_recall_again() const { return names_cached() != names_cached_before_; }

   private:
    [[nodiscard]] uint64_t names_cached() const;

    Leases& leases_;
    std::span<const InodeAccess> accesses_;
    uint64_t names_cached_before_ = 0;
  };

  /// Drops the leases of a node whose process is gone.
  void forget(NodeId node);

 private:
  struct Holder {
    NodeId node{};
    /// kNone if the node has no lease, but its kernel may still cache names.
    Lease lease = Lease::kNone;
    Instant until{};
  };

  /// What is known of one inode.
  struct Record {
    std::vector<Holder> holders;
    Instant contended_until{};
    bool is_directory = false;
    /// How many LeaseBlocks cover the inode.
    uint32_t blocks = 0;
    /// How many times note_cached_name() has been called for it.
    uint32_t names_cached = 0;
    /// The number of reads since the last change.
    uint32_t reads_in_a_row = 0;
    /// The number of requests that `last_requester` has made since another node made one.
    uint32_t requests_in_a_row = 0;
    Requester last_requester{};

    /// Updates those two counts for a request.
    void count(Requester requester, bool change);
    /// Finds the node's entry, or adds one.
    Holder& holder(NodeId node);
  };

  struct RecallRound;

  Async<> recall(const InodeAccess& access, Requester requester);
  Task<> recall_from(std::shared_ptr<RecallRound> round, NodeId node, Recall request);
  /// When the shard may take a read lease that it grants now to have expired. That is later than
  /// the end of the TTL, by a grace period.
  [[nodiscard]] Instant expiry_for(NodeId node) const;
  /// Drops the record's expired holders, and returns true if the record is no longer needed.
  [[nodiscard]] bool is_idle(Record& record) const;
  /// Erases idle records, at most every 500 ms. Returns true if the table is below its limit.
  bool sweep_and_check_room();

  Clock& clock_;
  fabric::Rpc& rpc_;
  std::unordered_map<InodeId, Record> records_;
  Instant next_sweep_{};
};

}  // namespace cistern::metadata
