// What a node remembers of inodes while it holds leases on them.
//
// A recall can overtake the reply that granted its lease. So a request takes a ticket first, and
// its reply is remembered only if the inode has not been dropped since.
#pragma once

#include <array>
#include <unordered_map>

#include "bbd/worker/metadata/extent_map.hpp"
#include "bbd/worker/metadata/protocol.hpp"

namespace cistern::client {

/// Each part is absent until it has been asked for.
struct CachedInode {
  /// Instant::max() under a write lease.
  Instant until{};
  std::optional<metadata::Attributes> attributes{};
  /// kNoInode for a name that is known to be missing.
  std::map<std::string, metadata::Entry> names{};
  bool has_all_names = false;
  std::optional<std::string> link_target{};
  std::optional<std::vector<metadata::Xattr>> xattrs{};
  /// Holes are in here too, so what it lacks is unknown.
  metadata::ExtentMap extents{};

  /// Nothing if the start of the range is unknown.
  [[nodiscard]] std::optional<metadata::Located> locate(uint64_t begin, uint64_t end) const;
  /// Takes a shard's answer for what is unknown. The rest may be newer than that.
  void learn(uint64_t begin, const metadata::Located& located);
  /// Returns how many of the bytes are known to have been a hole.
  uint64_t write(const metadata::Mapping& mapping);
};

class InodeCache {
 public:
  /// About what a name or an extent takes.
  static constexpr size_t kItemBytes = 100;

  struct Ticket {
    uint64_t drops = 0;
    Instant taken;
  };

  InodeCache(Clock& clock, NodeId self) : clock_(clock), self_(self) {}

  [[nodiscard]] Ticket ticket() const { return {drops_, clock_.now()}; }
  [[nodiscard]] bool is_good(const Ticket& ticket, InodeId inode) const;

  // These pointers last until the next call that changes the cache.

  CachedInode* find(InodeId inode);
  /// Only under a write lease.
  CachedInode* find_written(InodeId inode);
  /// Where to put an answer of about so many names or extents, if it may be remembered.
  CachedInode* admit(InodeId inode, metadata::Lease lease, const Ticket& ticket, size_t items = 0);

  /// Returns what was known.
  std::optional<CachedInode> drop(InodeId inode);
  void drop_shard(NodeId shard);

 private:
  void make_room(size_t items);

  Clock& clock_;
  NodeId self_;
  std::unordered_map<InodeId, CachedInode> known_;
  /// Admitted since room was last made, whether or not they have been dropped since.
  size_t weight_ = 0;
  uint64_t drops_ = 0;
  /// By a hash of the inode. A collision costs one answer its place in the cache.
  std::array<uint64_t, 4093> last_drop_{};
};

}  // namespace cistern::client
