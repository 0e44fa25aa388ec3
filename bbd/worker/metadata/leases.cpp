#include "bbd/worker/metadata/leases.hpp"

#include <sys/stat.h>

#include <algorithm>

namespace cistern::metadata {
namespace {

/// A contended inode is leased again after this many reads, or requests by one node, in a row.
constexpr uint32_t kUncontendedRequests = 16;
/// How long an inode counts as contended after a recall for another node.
constexpr Duration kContentionMemory = 10s;
/// How long after its TTL a remote lease is still recalled. Well within this time, its node has
/// reported the files that it opened under the lease, and its kernel's cache has expired.
constexpr Duration kRemoteGrace = 10s;
/// Beyond this, small files are not leased until others' leases have run out.
constexpr size_t kMaxRecords = 100'000;
constexpr Duration kSweepInterval = 500ms;

}  // namespace

/// The recalls that one InodeAccess waits for.
struct Leases::RecallRound {
  Signal answered;
  /// The holders that have not given up their leases yet.
  std::vector<Holder> pending{};
  /// The error, if the recall of a write lease has failed.
  Status writer_status = kDone;
};

void Leases::Record::count(Requester requester, bool change) {
  reads_in_a_row = change ? 0 : reads_in_a_row + 1;
  requests_in_a_row =
      std::exchange(last_requester, requester) == requester ? requests_in_a_row + 1 : 0;
}

Leases::Holder& Leases::Record::holder(NodeId node) {
  const auto found = std::ranges::find(holders, node, &Holder::node);
  return found != holders.end() ? *found : holders.emplace_back(Holder{node});
}

Lease Leases::grant_read_lease(const Attributes& inode, Requester requester) {
  if (!requester || inode.links == 0) return Lease::kNone;
  if (!sweep_and_check_room() && !S_ISDIR(inode.mode) && !records_.contains(inode.inode))
    return Lease::kNone;
  Record& record = records_[inode.inode];
  record.is_directory = S_ISDIR(inode.mode);
  record.count(requester, false);
  const bool uncontended =
      std::max(record.reads_in_a_row, record.requests_in_a_row) >= kUncontendedRequests;
  if (record.blocks > 0 || (record.contended_until > clock_.now() && !uncontended))
    return Lease::kNone;
  Holder& holder = record.holder(*requester);
  if (holder.lease != Lease::kWrite) holder = {*requester, Lease::kRead, expiry_for(*requester)};
  return Lease::kRead;
}

Lease Leases::grant_write_lease(const Attributes& inode, Requester requester) {
  if (!requester) return Lease::kNone;
  if (!sweep_and_check_room() && inode.size < kMiB && !records_.contains(inode.inode))
    return Lease::kNone;
  Record& record = records_[inode.inode];
  const bool uncontended = record.requests_in_a_row >= kUncontendedRequests;
  if (record.blocks > 0 || (record.contended_until > clock_.now() && !uncontended))
    return Lease::kNone;
  record.holder(*requester) = {*requester, Lease::kWrite, Instant::max()};
  return Lease::kWrite;
}

Lease Leases::downgrade_write_lease(const Attributes& inode, NodeId node) {
  if (writer(inode.inode) != node) return Lease::kNone;
  Record& record = records_.at(inode.inode);
  // Record a read lease even if the reply says kNone: the node may have been given one while it
  // wrote.
  record.holder(node) = {node, Lease::kRead, expiry_for(node)};
  return record.blocks == 0 && inode.links > 0 ? Lease::kRead : Lease::kNone;
}

void Leases::note_cached_name(InodeId directory, NodeId node) {
  Record& record = records_[directory];
  Holder& holder = record.holder(node);
  holder.until = std::max(holder.until, clock_.now() + kKernelCacheExpiry);
  ++record.names_cached;
}

std::optional<NodeId> Leases::writer(InodeId inode) const {
  const auto record = records_.find(inode);
  if (record == records_.end()) return std::nullopt;
  const std::vector<Holder>& holders = record->second.holders;
  const auto found = std::ranges::find(holders, Lease::kWrite, &Holder::lease);
  return found == holders.end() ? std::nullopt : std::optional(found->node);
}

bool Leases::is_held_by(InodeId inode, NodeId node) const {
  const auto record = records_.find(inode);
  return record != records_.end() &&
         std::ranges::any_of(record->second.holders, [&](const Holder& holder) {
           return holder.node == node && holder.lease != Lease::kNone &&
                  holder.until > clock_.now();
         });
}

void Leases::forget(NodeId node) {
  for (auto& entry : records_) {
    std::erase_if(entry.second.holders, [&](const Holder& holder) { return holder.node == node; });
  }
}

Leases::LeaseBlock::LeaseBlock(Leases& leases, std::span<const InodeAccess> accesses)
    : leases_(leases), accesses_(accesses) {
  for (const InodeAccess& access : accesses_) ++leases_.records_[access.inode].blocks;
}

Leases::LeaseBlock::~LeaseBlock() {
  for (const InodeAccess& access : accesses_) {
    const auto record = leases_.records_.find(access.inode);
    --record->second.blocks;
    if (leases_.is_idle(record->second)) leases_.records_.erase(record);
  }
}

Async<> Leases::LeaseBlock::recall(Requester requester) {
  names_cached_before_ = names_cached();
  for (const InodeAccess& access : accesses_) CO_TRY(co_await leases_.recall(access, requester));
  co_return kDone;
}

uint64_t Leases::LeaseBlock::names_cached() const {
  uint64_t total = 0;
  for (const InodeAccess& access : accesses_) {
    if (!access.names.empty()) total += leases_.records_.at(access.inode).names_cached;
  }
  return total;
}

Async<> Leases::recall(const InodeAccess& access, Requester requester) {
  Record& record = records_.at(access.inode);
  record.count(requester, access.kind != InodeAccess::Kind::kRead);
  std::vector<Holder> conflicting;
  for (const Holder& holder : record.holders) {
    const bool own = holder.node == requester;
    if (holder.until <= clock_.now() || (own && access.kind != InodeAccess::Kind::kChange))
      continue;
    if (holder.lease != Lease::kWrite && access.kind == InodeAccess::Kind::kRead) continue;
    // Without a lease, only a kernel's cached names matter. The requester's own kernel updates the
    // names that it asks to change.
    if (holder.lease == Lease::kNone && (own || access.names.empty())) continue;
    if (!own) record.contended_until = clock_.now() + kContentionMemory;
    conflicting.push_back(holder);
  }
  if (conflicting.empty()) co_return kDone;

  const auto round = std::make_shared<RecallRound>(RecallRound{Signal(clock_), conflicting});
  for (const Holder& holder : conflicting) {
    Recall request{access.inode};
    if (holder.node != requester) request.names = access.names;
    detach(recall_from(round, holder.node, std::move(request)));
  }
  while (!round->pending.empty() && round->writer_status) {
    const Instant last = std::ranges::max(round->pending, {}, &Holder::until).until;
    if (last <= clock_.now()) break;
    co_await round->answered.wait_until(last);
  }
  co_return round->writer_status;
}

Task<> Leases::recall_from(std::shared_ptr<RecallRound> round, NodeId node, Recall request) {
  const Status recalled = co_await rpc_.call(node, request);
  round->answered.notify_all();
  const auto awaited = std::ranges::find(round->pending, node, &Holder::node);
  // An answer that comes after the lease has expired says nothing of one that was granted since.
  if (awaited->until <= clock_.now()) co_return;
  const auto record = records_.find(request.inode);
  const bool known = record != records_.end() &&
                     std::ranges::count(record->second.holders, node, &Holder::node) > 0;
  if (known && !recalled) {
    if (awaited->lease == Lease::kWrite) round->writer_status = recalled;
    co_return;
  }
  round->pending.erase(awaited);
  if (!known) co_return;
  Holder& holder = record->second.holder(node);
  if (holder.lease == Lease::kNone) co_return;
  holder = {node, Lease::kNone,
            clock_.now() + (record->second.is_directory ? kKernelCacheExpiry : 0s)};
}

Instant Leases::expiry_for(NodeId node) const {
  const bool local = node == rpc_.self();
  return clock_.now() + lease_ttl(local) + (local ? kKernelCacheExpiry : kRemoteGrace);
}

bool Leases::is_idle(Record& record) const {
  const Instant now = clock_.now();
  std::erase_if(record.holders, [&](const Holder& holder) { return holder.until <= now; });
  return record.blocks == 0 && record.holders.empty() && record.contended_until <= now;
}

bool Leases::sweep_and_check_room() {
  if (clock_.now() >= next_sweep_) {
    next_sweep_ = clock_.now() + kSweepInterval;
    for (auto next = records_.begin(); next != records_.end();) {
      next = is_idle(next->second) ? records_.erase(next) : std::next(next);
    }
  }
  return records_.size() < kMaxRecords;
}

}  // namespace cistern::metadata
