#include "bbd/fs/names.hpp"

#include <sys/stat.h>

namespace cistern::fs {
namespace {

using meta::Attributes;
using meta::kNoInode;
using meta::shard_of;
using meta::Steps;

/// An attempt fails only when another succeeds, so this many means that the caller is starved.
constexpr int kMaxAttempts = 1000;
constexpr int kMaxDepth = 4096;

meta::Entry entry_for(const Attributes& attributes) {
  return {attributes.inode, attributes.mode & S_IFMT};
}

meta::SwapLinks drop_link(const Attributes& attributes) {
  return meta::SwapLinks{attributes.inode, attributes.links, attributes.links - 1};
}

Status check_kind(const Attributes& attributes, bool directory) {
  if (S_ISDIR(attributes.mode) == directory) return kDone;
  return fail(directory ? ENOTDIR : EISDIR);
}

}  // namespace

template <class Plan>
Async<> Names::transact(Plan plan) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    CO_TRY_LET(steps, co_await plan());
    if (steps.empty()) co_return kDone;
    const Status done = co_await transactions_.run(steps);
    if (done.code() != EAGAIN) co_return done;
  }
  co_return fail(EBUSY);
}

Async<Attributes> Names::lookup(const Place& place) {
  const meta::Lookup request{place.directory, place.name};
  for (InodeId vanished = kNoInode;;) {
    CO_TRY_LET(found, co_await rpc_.call(shard_of(place.directory), request));
    if (found.attributes) co_return *found.attributes;
    const auto attributes = co_await get_attributes(found.entry.inode);
    const bool gone = attributes.code() == ENOENT || (attributes && attributes->links == 0);
    // A rename may have replaced the inode between the two calls, and the name never went away.
    if (!gone || found.entry.inode == vanished) co_return attributes;
    vanished = found.entry.inode;
  }
}

Async<Attributes> Names::get_attributes(InodeId inode) {
  const meta::GetAttributes request{inode};
  return rpc_.call(shard_of(inode), request);
}

Async<Attributes> Names::set_attributes(const meta::SetAttributes& request) {
  return rpc_.call(shard_of(request.inode), request);
}

Async<std::vector<meta::NamedEntry>> Names::list(InodeId directory) {
  std::vector<meta::NamedEntry> entries;
  for (meta::List request{directory, ""};; request.after = entries.back().name) {
    CO_TRY_LET(page, co_await rpc_.call(shard_of(directory), request));
    if (page.empty()) co_return entries;
    entries.insert(entries.end(), page.begin(), page.end());
  }
}

Async<std::string> Names::read_link(InodeId inode) {
  const meta::ReadLink request{inode};
  return rpc_.call(shard_of(inode), request);
}

Async<> Names::hold(InodeId inode, bool open) {
  const meta::Hold request{inode, open};
  return rpc_.call(shard_of(inode), request);
}

Async<Attributes> Names::create(const meta::Create& request) {
  return rpc_.call(shard_of(request.directory), request);
}

Async<Attributes> Names::make_directory(const Place& place, uint32_t permissions) {
  const auto inode = shard_.issue<InodeId>();
  const Steps steps{meta::MakeDirectory{inode, S_IFDIR | (permissions & ALLPERMS), place.directory},
                    meta::SwapEntry{place.directory, place.name, kNoInode, {inode, S_IFDIR}}};
  const Status made = co_await transactions_.run(steps);
  if (!made) co_return made.code() == EAGAIN ? fail(EEXIST) : made.error();
  co_return co_await get_attributes(inode);
}

Async<Attributes> Names::link(InodeId inode, const Place& place) {
  CO_TRY(co_await transact([&] { return plan_link(inode, place); }));
  co_return co_await get_attributes(inode);
}

Async<> Names::remove(const Place& place, Removing what) {
  return transact([this, &place, what] { return plan_remove(place, what); });
}

Async<> Names::rename(const Place& from, const Place& to, IfTaken taken) {
  return transact([this, &from, &to, taken] { return plan_rename(from, to, taken); });
}

Async<Steps> Names::plan_link(InodeId inode, const Place& place) {
  CO_TRY_LET(file, co_await get_attributes(inode));
  if (S_ISDIR(file.mode)) co_return fail(EPERM);
  if (file.links == 0) co_return fail(ENOENT);
  const auto existing = co_await lookup(place);
  if (existing.code() != ENOENT) co_return existing ? fail(EEXIST) : existing.error();
  Steps steps{meta::SwapLinks{inode, file.links, file.links + 1},
              meta::SwapEntry{place.directory, place.name, kNoInode, entry_for(file)}};
  co_return steps;
}

Async<Steps> Names::plan_remove(const Place& place, Removing what) {
  CO_TRY_LET(victim, co_await lookup(place));
  if (what != Removing::kEither) CO_TRY(check_kind(victim, what == Removing::kDirectory));
  Steps steps{meta::SwapEntry{place.directory, place.name, victim.inode}, drop_link(victim)};
  co_return steps;
}

Async<Steps> Names::plan_rename(const Place& from, const Place& to, IfTaken taken) {
  CO_TRY_LET(moved, co_await lookup(from));
  const auto victim = co_await lookup(to);
  if (!victim && victim.code() != ENOENT) co_return victim.error();

  Steps steps;
  if (victim) {
    if (taken == IfTaken::kFail) co_return fail(EEXIST);
    if (victim->inode == moved.inode) co_return steps;
    CO_TRY(check_kind(*victim, S_ISDIR(moved.mode)));
    meta::SwapLinks drop = drop_link(*victim);
    drop.replaced = !S_ISDIR(victim->mode);
    steps.emplace_back(drop);
  }
  steps.emplace_back(meta::SwapEntry{from.directory, from.name, moved.inode});
  steps.emplace_back(
      meta::SwapEntry{to.directory, to.name, victim ? victim->inode : kNoInode, entry_for(moved)});
  if (S_ISDIR(moved.mode) && from.directory != to.directory) {
    CO_TRY(co_await plan_move(moved, to.directory, steps));
  }
  co_return steps;
}

/// The transaction also pins the new parent's ancestry, so two moves cannot close a cycle together.
Async<> Names::plan_move(const Attributes& directory, InodeId new_parent, Steps& steps) {
  steps.emplace_back(meta::SwapParent{directory.inode, directory.parent, new_parent});
  InodeId ancestor = new_parent;
  for (int depth = 0; depth < kMaxDepth; ++depth) {
    if (ancestor == directory.inode) co_return fail(EINVAL);
    CO_TRY_LET(attributes, co_await get_attributes(ancestor));
    if (attributes.parent == ancestor) co_return kDone;
    steps.emplace_back(meta::SwapParent{ancestor, attributes.parent, attributes.parent});
    ancestor = attributes.parent;
  }
  co_return fail(ELOOP);
}

}  // namespace cistern::fs
