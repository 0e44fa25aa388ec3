#include "bbd/worker/client/names.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "bbd/worker/client/usage_totals.hpp"
#include "bbd/worker/metadata/undo_protocol.hpp"
#include "common/runtime/log.hpp"

namespace cistern::client {
namespace {

using metadata::Attributes;
using metadata::kNoInode;
using metadata::shard_of;
using metadata::Steps;

/// An attempt fails only when another succeeds, so this many means that the caller is starved.
constexpr int kMaxAttempts = 1000;
constexpr int kMaxDepth = 4096;
constexpr size_t kMaxListedInCache = 65'536;

metadata::Entry entry_for(const Attributes& attributes) {
  return {attributes.inode, attributes.mode & S_IFMT};
}

metadata::SwapLinks drop_link(const Attributes& attributes) {
  return metadata::SwapLinks{attributes.inode, attributes.links, attributes.links - 1};
}

Status check_kind(const Attributes& attributes, bool directory) {
  if (S_ISDIR(attributes.mode) == directory) return kDone;
  return fail(directory ? ENOTDIR : EISDIR);
}

/// Makes a new name, and tries once more if a worker was replaced during the first try. That try
/// may have made the name after all, so if the second fails too, the first error is returned.
template <class T>
Async<T> across_failover(const fabric::Rpc& rpc, const std::function<Async<T>()>& make) {
  const Epoch epoch = rpc.epoch();
  const Result<T> first = co_await make();
  if (first.code() != EIO || rpc.epoch() == epoch) co_return first;
  const Result<T> second = co_await make();
  co_return second ? second : first;
}

}  // namespace

struct Names::Rename {
  const Dentry& from;
  const Dentry& to;
  IfTaken taken;
  bool kernel_keeps_name;
  /// Moved inodes whose shards the transaction has no other reason to involve. Their ctimes are
  /// updated after it.
  std::vector<InodeId> untouched{};
};

Async<> Names::run(const Steps& steps) {
  fabric::Rpc& rpc = client_.rpc();
  if (const std::map<NodeId, Steps> parts = by_shard(steps); parts.size() == 1) {
    const metadata::Commit whole{steps, client_.requester()};
    co_return co_await rpc.call(parts.begin()->first, whole);
  }
  const metadata::Drive request{steps, client_.requester()};
  co_return co_await rpc.call(rpc.home(), request);
}

template <class Plan>
Async<> Names::transact(Plan plan) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    CO_TRY_LET(steps, co_await plan());
    if (steps.empty()) co_return kDone;
    const Status done = co_await run(steps);
    if (done.code() != EAGAIN) co_return done;
  }
  co_return fail(EBUSY);
}

Async<metadata::Found> Names::find(const Dentry& dentry) {
  InodeCache& cache = client_.cache;
  if (const CachedInode* cached = cache.find(dentry.directory);
      cached != nullptr && dentry.name.size() <= metadata::kMaxNameBytes) {
    const auto named = cached->names.find(dentry.name);
    if (named != cached->names.end()) co_return metadata::Found{named->second};
    if (cached->has_all_names) co_return metadata::Found{};
  }
  const InodeCache::Ticket ticket = cache.ticket();
  const metadata::Lookup request{dentry.directory, dentry.name};
  CO_TRY_LET(reply, co_await client_.ask(request));
  metadata::Found& found = reply.value;
  if (CachedInode* cached = cache.admit(dentry.directory, reply.lease, ticket, 1))
    cached->names[dentry.name] = found.entry;

  const InodeId inode = found.entry.inode;
  if (!cache.is_valid(ticket, inode) || client_.files.has_unsent_writes(inode))
    found.attributes.reset();
  if (found.attributes) {
    CachedInode* cached = cache.admit(inode, found.attributes->lease, ticket);
    if (cached != nullptr && !cached->attributes) cached->attributes = found.attributes->value;
  }
  co_return found;
}

Async<Attributes> Names::lookup(const Dentry& dentry) {
  for (InodeId vanished = kNoInode;;) {
    CO_TRY_LET(found, co_await find(dentry));
    if (found.entry.inode == kNoInode) co_return fail(ENOENT);
    if (found.attributes) co_return found.attributes->value;
    const auto attributes = co_await get_attributes(found.entry.inode);
    const bool gone = attributes.code() == ENOENT || (attributes && attributes->links == 0);
    // A rename may have replaced the inode between the two calls, and the name never went away.
    if (!gone || found.entry.inode == vanished) co_return attributes;
    vanished = found.entry.inode;
  }
}

Async<Attributes> Names::get_attributes(InodeId inode) {
  return client_.get_cached<metadata::GetAttributes>(inode, &CachedInode::attributes);
}

Async<std::vector<metadata::NamedEntry>> Names::list(InodeId directory) {
  InodeCache& cache = client_.cache;
  std::vector<metadata::NamedEntry> entries;
  if (const CachedInode* cached = cache.find(directory);
      cached != nullptr && cached->has_all_names) {
    for (const auto& [name, entry] : cached->names) {
      if (entry.inode != kNoInode) entries.push_back({name, entry});
    }
    co_return entries;
  }
  const InodeCache::Ticket ticket = cache.ticket();
  bool leased = shard_of(directory) != client_.rpc().self();
  for (metadata::List request{directory, ""};; request.after = entries.back().name) {
    CO_TRY_LET(page, co_await client_.ask(request));
    leased = leased && page.lease == metadata::Lease::kRead;
    std::ranges::move(page.value.entries, std::back_inserter(entries));
    if (page.value.last) break;
  }
  if (!leased || entries.size() > kMaxListedInCache) co_return entries;
  if (CachedInode* cached =
          cache.admit(directory, metadata::Lease::kRead, ticket, entries.size())) {
    for (const auto& [name, entry] : entries) cached->names[name] = entry;
    cached->has_all_names = true;
  }
  co_return entries;
}

Async<std::string> Names::read_link(InodeId inode) {
  return client_.get_cached<metadata::ReadLink>(inode, &CachedInode::link_target);
}

Async<std::vector<metadata::Xattr>> Names::get_xattrs(InodeId inode) {
  return client_.get_cached<metadata::GetXattrs>(inode, &CachedInode::xattrs);
}

Async<metadata::InodeCount> Names::count_inodes() {
  const SumInodes request;
  co_return co_await client_.rpc().call(kLeader, request);
}

bool Names::is_leased(const Attributes& attributes) const {
  const CachedInode* cached = client_.cache.find(attributes.inode);
  return cached != nullptr && cached->attributes &&
         cached->attributes->ctime_ns == attributes.ctime_ns;
}

bool Names::is_leased(const Dentry& dentry, InodeId inode) const {
  const CachedInode* cached = client_.cache.find(dentry.directory);
  if (cached == nullptr) return false;
  const auto named = cached->names.find(dentry.name);
  return named != cached->names.end() && named->second.inode == inode;
}

Async<Attributes> Names::create(metadata::Create request) {
  request.requester = client_.requester();
  InodeCache::Ticket ticket = client_.cache.ticket();
  const std::function<Async<metadata::Leased<Attributes>>()> make = [&] {
    ticket = client_.cache.ticket();
    return client_.rpc().call(shard_of(request.directory), request);
  };
  CO_TRY_LET(created, co_await across_failover(client_.rpc(), make));
  if (request.open) client_.files.adopt(created, ticket);
  co_return created.value;
}

Async<Attributes> Names::make_directory(const Dentry& dentry, uint32_t permissions, Owner owner,
                                        std::optional<Protection> protection,
                                        std::optional<uint16_t> umask) {
  CO_TRY_LET(parent, co_await get_attributes(dentry.directory));
  const uint32_t inherited = parent.mode & S_ISGID;
  if (inherited != 0) owner.gid = parent.owner.gid;
  const metadata::IssueInodes issue{dentry.directory, 1, protection};
  CO_TRY_LET(issued, co_await client_.rpc().call(client_.rpc().home(), issue));
  const InodeId inode = issued.at(0);
  const Steps steps{metadata::MakeDirectory{inode, S_IFDIR | (permissions & ALLPERMS) | inherited,
                                            dentry.directory, owner, umask},
                    metadata::SwapEntry{dentry.directory, dentry.name, kNoInode, {inode, S_IFDIR}}};
  const std::function<Async<>()> make = [&] { return run(steps); };
  const Status made = co_await across_failover(client_.rpc(), make);
  if (!made) co_return made.code() == EAGAIN ? fail(EEXIST) : made.error();
  co_return co_await get_attributes(inode);
}

Async<Attributes> Names::link(InodeId inode, const Dentry& dentry) {
  CO_TRY(co_await transact([&] { return plan_link(inode, dentry); }));
  co_return co_await get_attributes(inode);
}

Async<Attributes> Names::remove(const Dentry& dentry, Removing what) {
  Attributes removed;
  CO_TRY(co_await transact([&] { return plan_remove(dentry, what, removed); }));
  co_return removed;
}

Async<> Names::rename(const Dentry& from, const Dentry& to, IfTaken taken, bool kernel_keeps_name) {
  Rename rename{from, to, taken, kernel_keeps_name};
  CO_TRY(co_await transact([&] { return plan_rename(rename); }));
  for (const InodeId inode : rename.untouched) {
    const metadata::SetAttributes touch{inode};
    std::ignore = co_await set_attributes(touch);  // The rename has happened all the same.
  }
  co_return kDone;
}

/// An inode keeps its protection for life. On EXDEV, programs such as mv make a copy instead.
Status Names::check_protection(InodeId inode, InodeId new_parent) const {
  if (is_protected(inode) || metadata::protection_in(new_parent, protection_) == Protection::kNone)
    return kDone;
  return fail(EXDEV);
}

Async<Steps> Names::plan_link(InodeId inode, const Dentry& dentry) {
  CO_TRY_LET(file, co_await get_attributes(inode));
  if (S_ISDIR(file.mode)) co_return fail(EPERM);
  if (file.links == 0) co_return fail(ENOENT);
  CO_TRY(check_protection(inode, dentry.directory));
  const auto existing = co_await lookup(dentry);
  if (existing.code() != ENOENT) co_return existing ? fail(EEXIST) : existing.error();
  Steps steps{metadata::SwapLinks{inode, file.links, file.links + 1},
              metadata::SwapEntry{dentry.directory, dentry.name, kNoInode, entry_for(file)}};
  co_return steps;
}

Async<Steps> Names::plan_remove(const Dentry& dentry, Removing what, Attributes& removed) {
  CO_TRY_LET(victim, co_await lookup(dentry));
  if (what != Removing::kEither) CO_TRY(check_kind(victim, what == Removing::kDirectory));
  removed = victim;
  Steps steps{metadata::SwapEntry{dentry.directory, dentry.name, victim.inode}, drop_link(victim)};
  co_return steps;
}

Async<Steps> Names::plan_rename(Rename& rename) {
  const Dentry& from = rename.from;
  const Dentry& to = rename.to;
  const bool exchange = rename.taken == IfTaken::kExchange;
  rename.untouched.clear();
  CO_TRY_LET(moved, co_await lookup(from));
  const auto other = co_await lookup(to);
  if (!other && (other.code() != ENOENT || exchange)) co_return other.error();

  Steps steps;
  if (other && rename.taken == IfTaken::kFail) co_return fail(EEXIST);
  if (other && other->inode == moved.inode) co_return steps;
  CO_TRY(co_await plan_move_into(rename, moved, to.directory, steps));
  metadata::SwapEntry leave{from.directory, from.name, moved.inode};
  if (exchange) {
    CO_TRY(co_await plan_move_into(rename, *other, from.directory, steps));
    leave.entry = entry_for(*other);
    leave.kernel_keeps_name = rename.kernel_keeps_name;
  } else if (other) {
    CO_TRY(check_kind(*other, S_ISDIR(moved.mode)));
    CO_TRY(co_await make_replacement_durable(moved, *other));
    metadata::SwapLinks drop = drop_link(*other);
    drop.replaced = !S_ISDIR(other->mode);
    steps.emplace_back(drop);
  }
  steps.emplace_back(leave);
  steps.emplace_back(metadata::SwapEntry{to.directory, to.name, other ? other->inode : kNoInode,
                                         entry_for(moved), rename.kernel_keeps_name});
  co_return steps;
}

/// A file that takes the name of a synced one is synced first, or a crash could leave that name
/// with the bytes of neither.
Async<> Names::make_replacement_durable(const Attributes& moved, const Attributes& replaced) {
  if (!S_ISREG(moved.mode) || !S_ISREG(replaced.mode) || replaced.size == 0) co_return kDone;
  const metadata::WasSynced was_synced{replaced.inode};
  CO_TRY_LET(synced, co_await client_.rpc().call(shard_of(replaced.inode), was_synced));
  if (!synced) co_return kDone;
  const metadata::SyncFile request{.inode = moved.inode, .whole = true};
  co_return co_await client_.ask(request);
}

/// Moving a directory also pins its new parent's ancestry, so two moves cannot close
/// a cycle together.
Async<> Names::plan_move_into(Rename& rename, const Attributes& moved, InodeId new_parent,
                              Steps& steps) {
  CO_TRY(check_protection(moved.inode, new_parent));
  const bool reparented = S_ISDIR(moved.mode) && rename.from.directory != rename.to.directory;
  const NodeId shard = shard_of(moved.inode);
  if (reparented || shard == shard_of(rename.from.directory) ||
      shard == shard_of(rename.to.directory)) {
    steps.emplace_back(
        metadata::SwapLinks{moved.inode, moved.links, moved.links});  // For its ctime.
  } else {
    rename.untouched.push_back(moved.inode);
  }
  if (!reparented) co_return kDone;
  steps.emplace_back(metadata::SwapParent{moved.inode, moved.parent, new_parent});
  InodeId ancestor = new_parent;
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    if (ancestor == moved.inode) co_return fail(EINVAL);
    CO_TRY_LET(attributes, co_await get_attributes(ancestor));
    if (attributes.parent == ancestor) co_return kDone;
    steps.emplace_back(metadata::SwapParent{ancestor, attributes.parent, attributes.parent});
    ancestor = attributes.parent;
  }
  log::warn("a directory cannot be moved more than {} levels deep", kMaxDepth);
  co_return fail(ELOOP);
}

}  // namespace cistern::client
