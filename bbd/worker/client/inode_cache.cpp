#include "bbd/worker/client/inode_cache.hpp"

#include "bbd/worker/metadata/leases.hpp"

namespace cistern::client {
namespace {

constexpr size_t kMaxWeight = 24 * kMiB / InodeCache::kItemBytes;
constexpr size_t kInodeWeight = 4;
constexpr SegmentId kHole{0};

}  // namespace

std::optional<metadata::Located> CachedInode::locate(uint64_t begin, uint64_t end) const {
  metadata::Located located{begin};
  extents.visit(begin, end, [&](const metadata::Mapping& mapping) {
    if (mapping.offset != located.end) return false;
    if (mapping.extent.segment != kHole) located.mappings.push_back(mapping);
    located.end = mapping.end();
    return true;
  });
  if (located.end == begin && begin < end) return std::nullopt;
  return located;
}

void CachedInode::learn(uint64_t begin, const metadata::Located& located) {
  metadata::Garbage ignored;
  const auto fill = [&](const metadata::Mapping& mapping) {
    if (mapping.extent.length == 0) return;
    for (const metadata::Mapping& part : extents.fit_into_holes(mapping, ignored))
      extents.put(part, ignored);
  };
  for (const metadata::Mapping& mapping : located.mappings) {
    fill({begin, {kHole, begin, mapping.offset - begin}});
    fill(mapping);
    begin = mapping.end();
  }
  fill({begin, {kHole, begin, located.end - begin}});
}

uint64_t CachedInode::write(const metadata::Mapping& mapping) {
  metadata::Garbage replaced;
  extents.put(mapping, replaced);
  uint64_t filled = 0;
  for (const store::Extent& extent : replaced)
    filled += extent.segment == kHole ? extent.length : 0;
  return filled;
}

bool InodeCache::is_valid(const Ticket& ticket, InodeId inode) const {
  return last_drop_.at(raw(inode) % last_drop_.size()) <= ticket.drops;
}

CachedInode* InodeCache::find(InodeId inode) {
  const auto found = inodes_.find(inode);
  return found != inodes_.end() && found->second.expiry > clock_.now() ? &found->second : nullptr;
}

CachedInode* InodeCache::find_write_leased(InodeId inode) {
  const auto found = inodes_.find(inode);
  return found != inodes_.end() && found->second.expiry == Instant::max() ? &found->second
                                                                          : nullptr;
}

CachedInode* InodeCache::admit(InodeId inode, metadata::Lease lease, const Ticket& ticket,
                               size_t items) {
  if (lease == metadata::Lease::kNone || !is_valid(ticket, inode)) return nullptr;
  const Instant expiry =
      lease == metadata::Lease::kWrite
          ? Instant::max()
          : ticket.taken + metadata::lease_ttl(metadata::shard_of(inode) == self_);
  if (expiry <= clock_.now()) return nullptr;
  make_room(items + (inodes_.contains(inode) ? 0 : kInodeWeight));
  CachedInode& cached = inodes_[inode];
  if (cached.expiry <= clock_.now()) cached = {};
  cached.expiry = std::max(cached.expiry, expiry);
  return &cached;
}

std::optional<CachedInode> InodeCache::drop(InodeId inode) {
  last_drop_.at(raw(inode) % last_drop_.size()) = ++drops_;
  auto dropped = inodes_.extract(inode);
  return dropped.empty() ? std::nullopt : std::optional(std::move(dropped.mapped()));
}

void InodeCache::drop_shard(NodeId shard) {
  last_drop_.fill(++drops_);
  std::erase_if(inodes_,
                [&](const auto& entry) { return metadata::shard_of(entry.first) == shard; });
}

/// When the cache is full, evicts the expired entries. If it is still over half full, evicts all
/// but those under write leases, which have what no shard could tell again.
void InodeCache::make_room(size_t items) {
  if (weight_ + items > kMaxWeight) {
    const Instant now = clock_.now();
    std::erase_if(inodes_, [&](const auto& entry) { return entry.second.expiry <= now; });
    weight_ = 0;
    for (const auto& [inode, cached] : inodes_) {
      if (cached.expiry != Instant::max())
        weight_ += kInodeWeight + cached.names.size() + cached.extents.size();
    }
    if (weight_ > kMaxWeight / 2) {
      std::erase_if(inodes_,
                    [](const auto& entry) { return entry.second.expiry != Instant::max(); });
      weight_ = 0;
    }
  }
  weight_ += items;
}

}  // namespace cistern::client
