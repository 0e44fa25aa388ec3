#include "bbd/worker/access/authoriser.hpp"

#include <sys/stat.h>

#include "bbd/worker/client/usage_totals.hpp"
#include "bbd/worker/metadata/mount_protocol.hpp"
#include "bbd/worker/metadata/undo_protocol.hpp"
#include "bbd/worker/replication/protocol.hpp"
#include "bbd/worker/replication/stripe_protocol.hpp"

namespace cistern::access {
namespace {

/// Whether a request names no node but its sender.
template <class Request>
bool is_from(NodeId sender, const Request& request) {
  if constexpr (requires { request.requester; }) {
    if (request.requester.value_or(sender) != sender) return false;
  }
  if constexpr (requires { request.node; }) return request.node == sender;
  if constexpr (requires { request.lock; }) return request.lock.owner.node == sender;
  if constexpr (requires { request.owner.node; }) return request.owner.node == sender;
  return true;
}

template <class Request, class Check>
Async<> decode_and_check(const ExternalClient& client, ByteView body, const Check& check) {
  CO_TRY_LET(request, wire::decode<Request>(body));
  if (!is_from(client.node, request)) co_return fail(EPERM);
  if (!client.user) co_return kDone;
  co_return co_await check(*client.user, request);
}

Async<> no_check() { co_return kDone; }

std::vector<store::Extent> extents_in(std::span<const metadata::Mapping> mappings) {
  std::vector<store::Extent> extents;
  for (const metadata::Mapping& mapping : mappings) extents.push_back(mapping.extent);
  return extents;
}

/// True if each inode's link count changes by the names that it gains and loses, and a directory
/// gets a new parent only where it gets a name. Otherwise steps could free another user's file.
bool are_balanced(const metadata::Steps& steps) {
  std::map<InodeId, int64_t> excess;
  std::set<std::pair<InodeId, InodeId>> named;
  for (const metadata::Step& step : steps) {
    if (const auto* swap = std::get_if<metadata::SwapEntry>(&step)) {
      --excess[swap->entry.inode];
      ++excess[swap->expected];
      named.emplace(swap->entry.inode, swap->inode);
    } else if (const auto* links = std::get_if<metadata::SwapLinks>(&step)) {
      excess[links->inode] += int64_t{links->links} - links->expected;
    } else if (const auto* make = std::get_if<metadata::MakeDirectory>(&step)) {
      ++excess[make->inode];
    }
  }
  excess.erase(metadata::kNoInode);
  const auto moves_wrongly = [&](const metadata::Step& step) {
    const auto* move = std::get_if<metadata::SwapParent>(&step);
    return move != nullptr && move->parent != move->expected &&
           !named.contains({move->inode, move->parent});
  };
  // Each SwapLinks is checked against the count before all of them.
  std::set<InodeId> counted;
  const auto counts_again = [&](const metadata::Step& step) {
    return std::holds_alternative<metadata::SwapLinks>(step) &&
           !counted.insert(metadata::subject_of(step)).second;
  };
  return std::ranges::all_of(excess, [](const auto& one) { return one.second == 0; }) &&
         std::ranges::none_of(steps, moves_wrongly) && std::ranges::none_of(steps, counts_again);
}

}  // namespace

template <class Request, class Check>
void Authoriser::allow(Audience audience, Check check) {
  rules_[Request::kName] = {audience, [check](const ExternalClient& client, ByteView body) {
                              return decode_and_check<Request>(client, body, check);
                            }};
}

template <class... Requests>
void Authoriser::allow_freely(Audience audience) {
  (allow<Requests>(audience, [](const Credentials&, const auto&) { return no_check(); }), ...);
}

template <class... Requests>
void Authoriser::allow_with(Audience audience, uint32_t wanted) {
  const auto check = [this, wanted](const Credentials& user, const auto& request) {
    return require(user, request.inode, wanted);
  };
  (allow<Requests>(audience, check), ...);
}

template <class... Requests>
void Authoriser::allow_checked(Audience audience) {
  const auto own_check = [this](const Credentials& user, const auto& request) {
    return this->check(user, request);
  };
  (allow<Requests>(audience, own_check), ...);
}

Authoriser::Authoriser(fabric::Rpc& rpc, const metadata::Shard& shard, const store::Store& store)
    : rpc_(rpc), permissions_(rpc, shard), extents_(rpc, store) {
  constexpr Audience kAll;
  allow_freely<store::GetSpace, client::SumSpace, client::SumInodes, metadata::Resolve>(kAll);
  allow_with<metadata::GetAttributes, metadata::ReadLink, metadata::SetOpenReference>(kAll, F_OK);
  allow_with<metadata::Lookup>(kAll, X_OK);
  allow_with<metadata::List, metadata::GetXattrs>(kAll, R_OK);
  allow_checked<metadata::Locate, metadata::Seek, store::Read>(kAll);

  constexpr Audience kWriters{.writers_only = true};
  allow_freely<metadata::IssueInodes, metadata::SyncFile, metadata::SyncAllFiles,
               metadata::WasSynced, metadata::FreeRetained, metadata::FlushAll, store::Sync,
               replication::ReclaimStripeSpace>(kWriters);
  allow_with<metadata::TestLock, metadata::WarnOfClose, metadata::FindName>(kWriters, F_OK);
  allow_with<metadata::SetXattr, metadata::BeginWriting>(kWriters, W_OK);
  allow_checked<metadata::Create, metadata::Commit, metadata::Drive, metadata::SetAttributes,
                metadata::SetLock, metadata::Publish, metadata::Flush, metadata::Allocate,
                metadata::EndWriting, store::AppendRemotely, store::Reserve, store::Release>(
      kWriters);

  // Only the buffer's owner stages. Replicas are for the owner alone too, since a replica holder
  // does not know whose files they belong to.
  allow_freely<metadata::CreateBatch, metadata::SetDrainTag>(
      {.writers_only = true, .owner_only = true});
  allow_freely<replication::ReadReplica>({.owner_only = true});
  rpc.set_external_handler(std::bind_front(&Authoriser::serve, this));
}

void Authoriser::set_clients(const ExternalClientList& list) {
  std::set<BufferId> jobs;
  for (const ExternalClient& client : list.external_clients) jobs.insert(client.job);
  if (std::exchange(jobs_, jobs) == jobs) return;
  permissions_.forget();
  extents_.forget();
}

Task<Bytes> Authoriser::serve(const ExternalClient& client, ByteView request) {
  wire::Reader reader(request);
  const std::string_view name = text_of(reader.next<ByteView>());
  const auto rule = rules_.find(name);
  if (rule == rules_.end() || (rule->second.audience.owner_only && client.user))
    co_return encode_failure(fail(EPERM));
  if (rule->second.audience.writers_only && !client.writes) co_return encode_failure(fail(EROFS));
  const Status allowed = co_await rule->second.check(client, reader.rest());
  if (!allowed) co_return encode_failure(allowed.error());

  Caller nobody;
  Bytes reply = co_await rpc_.service().handle(request, nobody);
  if (client.user && (name == store::AppendRemotely::kName || name == store::Reserve::kName)) {
    const auto extent = wire::decode<Result<store::Extent>>(reply);
    if (extent && *extent) extents_.note_appended(client.user->uid, **extent);
  }
  co_return reply;
}

Async<> Authoriser::require(const Credentials& user, InodeId inode, uint32_t wanted) {
  CO_TRY_LET(rights, co_await permissions_.rights_to(user, inode));
  co_return rights.include(wanted) ? Status(kDone) : fail(EACCES);
}

/// EACCES unless the user could open the inode in some mode.
Async<> Authoriser::require_any_access(const Credentials& user, InodeId inode) {
  CO_TRY_LET(rights, co_await permissions_.rights_to(user, inode));
  co_return rights.granted != 0 ? Status(kDone) : fail(EACCES);
}

Async<> Authoriser::check(const Credentials& user, const metadata::Create& request) {
  if (request.owner.uid != user.uid || S_ISDIR(request.mode)) co_return fail(EPERM);
  co_return co_await require(user, request.directory, W_OK | X_OK);
}

Async<> Authoriser::check(const Credentials& user, const metadata::Commit& request) {
  return check_steps(user, request.steps);
}

Async<> Authoriser::check(const Credentials& user, const metadata::Drive& request) {
  return check_steps(user, request.steps);
}

Async<> Authoriser::check(const Credentials& user, const metadata::SetAttributes& request) {
  // With a source, a member would read backing storage for the client, as the buffer's owner.
  if (request.source || request.uid.value_or(user.uid) != user.uid) co_return fail(EPERM);
  CO_TRY_LET(rights, co_await permissions_.rights_to(user, request.inode));
  if (rights.owns) co_return !request.gid || user.is_in(*request.gid) ? Status(kDone) : fail(EPERM);
  // Allow for the kernel, which clears the set-id bits before a write by anyone but the owner.
  const uint32_t changed = (request.permissions.value_or(rights.mode) ^ rights.mode) & ALLPERMS;
  if (request.uid || request.gid || (changed & ~(rights.mode & (S_ISUID | S_ISGID))) != 0)
    co_return fail(EPERM);
  const bool writes = changed != 0 || request.size || request.atime_ns || request.mtime_ns;
  co_return rights.include(writes ? W_OK : F_OK) ? Status(kDone) : fail(EACCES);
}

Async<> Authoriser::check(const Credentials& user, const metadata::Locate& request) {
  if (request.snapshot != metadata::SnapshotId{}) co_return fail(EPERM);
  co_return co_await require_any_access(user, request.inode);
}

Async<> Authoriser::check(const Credentials& user, const metadata::Seek& request) {
  if (request.snapshot != metadata::SnapshotId{}) co_return fail(EPERM);
  co_return co_await require_any_access(user, request.inode);
}

Async<> Authoriser::check(const Credentials& user, const metadata::SetLock& request) {
  return require_any_access(user, request.inode);
}

Async<> Authoriser::check(const Credentials& user, const metadata::Publish& request) {
  return check_write(user, request.inode, request.extents);
}

Async<> Authoriser::check(const Credentials& user, const metadata::Flush& request) {
  return check_write(user, request.inode, extents_in(request.mappings));
}

Async<> Authoriser::check(const Credentials& user, const metadata::Allocate& request) {
  return check_write(user, request.inode, extents_in(request.unwritten_extents));
}

Async<> Authoriser::check(const Credentials& user, const metadata::EndWriting& request) {
  if (request.wants_snapshot) co_return fail(EPERM);
  co_return co_await require(user, request.inode, W_OK);
}

Async<> Authoriser::check(const Credentials& user, const store::AppendRemotely& request) {
  for (const InodeId owner : request.owners) CO_TRY(co_await require(user, owner, W_OK));
  co_return kDone;
}

Async<> Authoriser::check(const Credentials& user, const store::Reserve& request) {
  return require(user, request.owner, W_OK);
}

/// A refusal becomes ESTALE, which makes the reader locate the bytes again. They may just have been
/// moved or released, and then belong to no file.
Async<> Authoriser::check(const Credentials& user, const store::Read& request) {
  const Status allowed = co_await extents_.check(user, Purpose::kRead, request.extents);
  co_return allowed.code() == EACCES ? fail(ESTALE) : allowed;
}

Async<> Authoriser::check(const Credentials& user, const store::Release& request) {
  return extents_.check(user, Purpose::kDispose, request.extents);
}

Async<> Authoriser::check_write(const Credentials& user, InodeId file,
                                std::vector<store::Extent> extents) {
  CO_TRY(co_await require(user, file, W_OK));
  co_return co_await extents_.check(user, Purpose::kDispose, extents);
}

Async<> Authoriser::check_steps(const Credentials& user, const metadata::Steps& steps) {
  if (steps.empty() || !are_balanced(steps)) co_return fail(EPERM);
  InodeId made = metadata::kNoInode;
  for (const metadata::Step& step : steps) {
    if (const auto* make = std::get_if<metadata::MakeDirectory>(&step)) {
      if (make->owner.uid != user.uid || !S_ISDIR(make->mode)) co_return fail(EPERM);
      made = make->inode;
    } else if (const auto* swap = std::get_if<metadata::SwapEntry>(&step)) {
      const Status allowed = co_await check_step(user, *swap, made);
      // ENOENT means that another of the job's nodes got there first. The steps themselves would
      // have failed with EAGAIN.
      CO_TRY(allowed.code() == ENOENT ? fail(EAGAIN) : allowed);
    }
  }
  co_return kDone;
}

/// `made` is a directory that an earlier step makes.
Async<> Authoriser::check_step(const Credentials& user, const metadata::SwapEntry& step,
                               InodeId made) {
  CO_TRY_LET(directory, co_await permissions_.rights_to(user, step.inode));
  if (!directory.include(W_OK | X_OK)) co_return fail(EACCES);
  if (step.expected != metadata::kNoInode && (directory.mode & S_ISVTX) != 0 && !directory.owns) {
    CO_TRY_LET(removed, co_await permissions_.rights_to(user, step.expected));
    if (!removed.owns) co_return fail(EPERM);
  }
  if (step.entry.inode == metadata::kNoInode || step.entry.inode == made) co_return kDone;
  co_return co_await require(user, step.entry.inode, F_OK);
}

}  // namespace cistern::access
