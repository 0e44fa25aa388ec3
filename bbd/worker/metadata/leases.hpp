// Which nodes may be remembering one shard's inodes, and how they are made to forget.
//
// A read lease runs out by itself, so nobody has to give one back and a silent reader holds a
// change up for one term at most. A write lease does not, since its holder has writes that the
// shard lacks. A kernel goes on knowing a directory's names for a moment after its node's lease was
// recalled, so until then the node is still told of names that change.
//
// Nothing is locked during a recall: readers are answered, without a lease. So nodes that recall
// each other's leases wait for nothing but those recalls, which wait for no shard's permission.
//
// An inode that has been recalled from one node for another is contended. It is leased again only
// after so many calm requests that a lease would have saved what its recall costs.
#pragma once

#include <span>
#include <unordered_map>

#include "bbd/worker/metadata/protocol.hpp"

namespace cistern::metadata {

/// How long a kernel may keep a name or attributes, and by when it is sure to have let them go.
inline constexpr Duration kKernelCacheTimeout = 1s;
inline constexpr Duration kKernelHorizon = kKernelCacheTimeout + 250ms;

/// How long a node may use a read lease, from when it asked. One on its own shard is renewed for
/// free, and is short so that few are kept.
constexpr Duration lease_ttl(bool local) { return local ? Duration(250ms) : Duration(20s); }

/// What a request is about to do to an inode.
struct InodeAccess {
  enum class Kind : uint8_t {
    kRead,
    kChange,
    kWrite,  // A change of which the asker's own cache takes note by itself.
  };

  InodeId inode{};
  Kind kind = Kind::kChange;
  /// Names in it that are to go, or to mean another inode.
  std::vector<std::string> names{};
};

class Leases {
 public:
  Leases(Clock& clock, fabric::Rpc& rpc) : clock_(clock), rpc_(rpc) {}

  /// Each of these grants may refuse.
  Lease grant_reading(const Attributes& inode, Requester requester);
  /// Comes straight after the recall for a write.
  Lease grant_writing(const Attributes& inode, Requester requester);
  /// Turns a write lease into a read lease.
  Lease end_writing(const Attributes& inode, NodeId node);
  void keep_names(InodeId directory, NodeId node);
  [[nodiscard]] std::optional<NodeId> writer(InodeId inode) const;
  [[nodiscard]] bool is_held_by(InodeId inode, NodeId node) const;

  /// While one lives, no lease is granted on the claims' inodes.
  class LeaseBlock {
   public:
    LeaseBlock(Leases& leases, std::span<const InodeAccess> accesses);
    LeaseBlock(const LeaseBlock&) = delete;
    LeaseBlock& operator=(const LeaseBlock&) = delete;
    ~LeaseBlock();

    /// Ends the leases that are in the claims' way. EIO if a writer is silent.
    Async<> recall(Requester requester);
    /// Whether a rename has left a kernel with a name since the last recall began.
    [[nodiscard]] bool is_broken() const { return names_kept() != names_kept_before_; }

   private:
    [[nodiscard]] uint64_t names_kept() const;

    Leases& leases_;
    std::span<const InodeAccess> accesses_;
    uint64_t names_kept_before_ = 0;
  };

  /// For a worker whose process is gone.
  void forget(NodeId node);

 private:
  struct Holder {
    NodeId node{};
    /// kNone while only its kernel has names.
    Lease lease = Lease::kNone;
    Instant until{};
  };

  struct Record {
    std::vector<Holder> holders;
    Instant contended_until{};
    bool is_directory = false;
    uint32_t blocks = 0;
    uint32_t names_kept = 0;
    /// Since the last change, and since another node's last request.
    uint32_t reads_in_a_row = 0;
    uint32_t requests_in_a_row = 0;
    Requester last_requester{};

    void count(Requester requester, bool change);
    Holder& holder(NodeId node);
  };

  struct Round;

  Async<> recall(const InodeAccess& access, Requester requester);
  Task<> recall_from(std::shared_ptr<Round> round, NodeId node, Recall request);
  [[nodiscard]] Instant expiry_for(NodeId node) const;
  [[nodiscard]] bool is_idle(Record& record) const;
  bool make_room();

  Clock& clock_;
  fabric::Rpc& rpc_;
  std::unordered_map<InodeId, Record> records_;
  Instant next_sweep_{};
};

}  // namespace cistern::metadata
