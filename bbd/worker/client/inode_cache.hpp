// A client's cache of attributes, names and extents. An inode's entry is valid only while the
// client holds a lease on that inode (see metadata/leases.hpp).
//
// A recall can overtake the reply that granted its lease. So the client takes a *ticket* before it
// sends a request, and the reply is cached only if the inode has not been dropped since then.
#pragma once

#include <array>
#include <unordered_map>

#include "bbd/worker/metadata/extent_map.hpp"
#include "bbd/worker/metadata/protocol.hpp"

namespace cistern::client {

/// What is cached of one inode. Each part is absent until the shard has been asked for it.
struct CachedInode {
  /// When the lease ends. Instant::max() for a write lease, which never expires.
  Instant expiry{};
  std::optional<metadata::Attributes> attributes{};
  /// A directory's entries. A name that is known to be missing has kNoInode.
  std::map<std::string, metadata::Entry> names{};
  /// `names` is the whole directory, so any other name is missing.
  bool has_all_names = false;
  std::optional<std::string> link_target{};
  std::optional<std::vector<metadata::Xattr>> xattrs{};
  /// A file's extents. Holes have entries too, so a range without an entry is unknown.
  metadata::ExtentMap extents{};

  /// Returns the extents from `begin`, as far as they are known. Empty if the first
  /// byte is unknown.
  [[nodiscard]] std::optional<metadata::Located> locate(uint64_t begin, uint64_t end) const;
  /// Fills in unknown ranges from a shard's reply about the range from `begin`. Known ranges are
  /// left alone, since they may be newer than the reply.
  void learn(uint64_t begin, const metadata::Located& located);
  /// Records a write of this client's. Returns how many of its bytes are known to have been a hole.
  uint64_t write(const metadata::Mapping& mapping);
};

/// Each MetadataClient has one. It holds about 24 MiB, besides the files under write leases.
class InodeCache {
 public:
  /// About how much memory one name or extent takes.
  static constexpr size_t kItemBytes = 100;

  /// The count of drops, and the time, just before a request was sent. A read lease runs
  /// from that time.
  struct Ticket {
    uint64_t drops = 0;
    Instant taken;
  };

  InodeCache(Clock& clock, NodeId self) : clock_(clock), self_(self) {}

  [[nodiscard]] Ticket ticket() const { return {drops_, clock_.now()}; }
  /// False if the inode may have been dropped since the ticket was taken.
  [[nodiscard]] bool is_valid(const Ticket& ticket, InodeId inode) const;

  // The pointers returned here are valid until the next call that changes the cache.

  /// Returns null unless the inode is cached under a lease that has not expired.
  CachedInode* find(InodeId inode);
  /// Returns null unless the inode is cached under a write lease.
  CachedInode* find_write_leased(InodeId inode);
  /// Returns the entry in which to cache a reply that has about `items` names or extents. Null if
  /// the reply came without a lease, or the lease has expired or been recalled already.
  CachedInode* admit(InodeId inode, metadata::Lease lease, const Ticket& ticket, size_t items = 0);

  /// Removes an inode and invalidates the tickets for it. Returns what was cached.
  std::optional<CachedInode> drop(InodeId inode);
  /// Removes all inodes of a shard, and invalidates all tickets.
  void drop_shard(NodeId shard);

 private:
  void make_room(size_t items);

  Clock& clock_;
  NodeId self_;
  std::unordered_map<InodeId, CachedInode> inodes_;
  /// An upper estimate of the cache's size, in items. It is recounted only when it reaches the
  /// limit, so it includes what has been dropped since.
  size_t weight_ = 0;
  uint64_t drops_ = 0;
  /// The value of `drops_` at each inode's last drop, by a hash of the inode. A collision only
  /// keeps one reply out of the cache.
  std::array<uint64_t, 4093> last_drop_{};
};

}  // namespace cistern::client
