// NameRequests: the handlers of the requests about the names in directories.
#include <sys/stat.h>

#include "bbd/worker/metadata/name_requests.hpp"
#include "bbd/worker/metadata/step_plan.hpp"

namespace cistern::metadata {
namespace {

constexpr size_t kEntriesPerPage = 2048;

InodeAccess access_of(const Step& step) {
  InodeAccess access{subject_of(step)};
  if (const auto* swap = std::get_if<SwapEntry>(&step)) {
    // A new name needs no invalidation, since no kernel caches that a name is missing.
    if (swap->expected != kNoInode) access.names = {swap->name};
  } else if (const auto* move = std::get_if<SwapParent>(&step)) {
    if (move->parent == move->expected) access.kind = InodeAccess::Kind::kRead;
  }
  return access;
}

}  // namespace

NameRequests::NameRequests(Shard& shard, Writers& writers, Service& service)
    : shard_(shard), writers_(writers) {
  service.add(this, &NameRequests::lookup);
  service.add(this, &NameRequests::list);
  service.add(this, &NameRequests::create);
  service.add(this, &NameRequests::issue_inodes);
  service.add(this, &NameRequests::create_batch);
  service.add(this, &NameRequests::prepare);
  service.add(this, &NameRequests::commit);
  service.add(this, &NameRequests::conclude);
}

Async<Leased<Found>> NameRequests::lookup(const Lookup& request) {
  CO_TRY_LET(directory,
             co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester));
  if (!S_ISDIR(directory->attributes.mode)) co_return fail(ENOTDIR);
  CO_TRY(check_name(request.name));
  Leases& leases = shard_.leases();
  Leased<Found> found{.lease = leases.grant_read_lease(directory->attributes, request.requester)};
  const auto& entries = directory->extras().entries;
  const auto named = entries.find(request.name);
  if (named == entries.end()) co_return found;

  const InodeId id = named->second.inode;
  found.value.entry = named->second;
  const auto inode = shard_.state().inodes.find(id);
  if (inode != shard_.state().inodes.end() && !leases.writer(id) &&
      shard_.locks().holder(id) == TransactionId{}) {
    const Attributes& attributes = inode->second.attributes;
    found.value.attributes = {attributes, leases.grant_read_lease(attributes, request.requester)};
  }
  co_return found;
}

Async<Leased<Page>> NameRequests::list(const List& request) {
  CO_TRY_LET(directory,
             co_await shard_.admit(request.inode, InodeAccess::Kind::kRead, request.requester));
  if (!S_ISDIR(directory->attributes.mode)) co_return fail(ENOTDIR);
  const auto& entries = directory->extras().entries;
  Page page;
  auto next = entries.upper_bound(request.after);
  for (; next != entries.end() && page.entries.size() < kEntriesPerPage; ++next) {
    page.entries.push_back({next->first, next->second});
  }
  page.last = next == entries.end();
  co_return Leased<Page>{
      std::move(page), shard_.leases().grant_read_lease(directory->attributes, request.requester)};
}

Async<Leased<Attributes>> NameRequests::create(const Create& request) {
  CO_TRY(check_name(request.name));
  CO_TRY_LET(directory, co_await shard_.admit(request.directory, InodeAccess::Kind::kChange,
                                              request.requester));
  const int64_t now = shard_.now_ns();
  Attributes attributes =
      initial_attributes(shard_.issue<InodeId>(shard_.protection_in(request.directory)),
                         request.mode, request.owner, now, request.umask);
  attributes.size = request.link_target.size();
  attributes.device = request.device;
  if ((directory->attributes.mode & S_ISGID) != 0)
    attributes.owner.gid = directory->attributes.owner.gid;
  const Entry entry{attributes.inode, request.mode & S_IFMT};
  auto changes = plan_steps(shard_.state(),
                            {SwapEntry{request.directory, request.name, kNoInode, entry}}, now);
  if (!changes) co_return changes.code() == EAGAIN ? fail(EEXIST) : changes.error();
  CO_TRY(shard_.check_room_for_inodes(1));
  if (request.unfinished && request.requester)
    writers_.note_creator(attributes, *request.requester);
  changes->emplace_back(PutInode{attributes, request.link_target});

  Leased<Attributes> created{attributes};
  if (request.open && request.requester) {
    shard_.orphans().set_open_reference(attributes.inode, *request.requester, true);
    if (!shard_.is_short_of_extents())
      created.lease = shard_.leases().grant_write_lease(attributes, request.requester);
  }
  const Status logged = co_await shard_.record(*changes);
  if (logged) co_return created;
  // The requester gets an error instead of the file, and so would never close it.
  if (request.requester)
    shard_.orphans().set_open_reference(attributes.inode, *request.requester, false);
  co_return logged.error();
}

Async<std::vector<InodeId>> NameRequests::issue_inodes(const IssueInodes& request) {
  if (request.count > kEntriesPerPage) co_return fail(E2BIG);
  co_await shard_.await_ready();
  std::vector<InodeId> inodes(request.count);
  for (InodeId& inode : inodes)
    inode =
        shard_.issue<InodeId>(request.protection.value_or(shard_.protection_in(request.directory)));
  co_return inodes;
}

Async<> NameRequests::create_batch(const CreateBatch& request) {
  const auto directory =
      co_await shard_.admit(request.directory, InodeAccess::Kind::kChange, std::nullopt);
  const auto changes = directory ? plan_batch(request, **directory) : directory.error();
  if (changes) co_return co_await shard_.record(*changes);
  Garbage unused;
  for (const NewFile& file : request.files)
    std::ranges::copy(file.extents, std::back_inserter(unused));
  const Changes none;
  std::ignore = co_await shard_.record(none, std::move(unused));
  co_return changes.error();
}

Result<Changes> NameRequests::plan_batch(const CreateBatch& request, const Inode& directory) {
  TRY(shard_.check_room_for_inodes(request.files.size()));
  TRY(shard_.check_room_for_extents());
  const int64_t now = shard_.now_ns();
  Steps steps;
  for (const NewFile& file : request.files)
    steps.emplace_back(SwapEntry{request.directory, file.name, kNoInode, {file.inode, S_IFREG}});
  auto changes = plan_steps(shard_.state(), steps, now);
  if (!changes) return changes.code() == EAGAIN ? fail(EEXIST) : changes.error();

  Owner owner = request.owner;
  if ((directory.attributes.mode & S_ISGID) != 0) owner.gid = directory.attributes.owner.gid;
  for (const NewFile& file : request.files) {
    Attributes attributes =
        initial_attributes(file.inode, S_IFREG | (file.permissions & ALLPERMS), owner, now);
    attributes.mtime_ns = file.mtime_ns;
    attributes.origin = file.origin;
    for (const store::Extent& extent : file.extents) attributes.size += extent.length;
    if (const auto& source = file.source) attributes.size = source->size;
    changes->emplace_back(PutInode{attributes});
    if (file.source) changes->emplace_back(PutSource{file.inode, file.source});
    for (const auto [begin, end] : file.data)
      changes->emplace_back(PutExtent{file.inode, unstaged(attributes, begin, end)});
    for (uint64_t at = 0; const store::Extent& extent : file.extents)
      changes->emplace_back(PutExtent{file.inode, {std::exchange(at, at + extent.length), extent}});
  }
  return changes;
}

Async<> NameRequests::commit(const Commit& request) {
  CO_TRY(co_await admit(request.steps, request.requester));
  CO_TRY_LET(changes, plan(request.steps, request.requester));
  co_return co_await shard_.record(changes);
}

Async<> NameRequests::prepare(const Prepare& request) {
  CO_TRY(co_await admit(request.steps, request.requester));
  CO_TRY(plan_steps(shard_.state(), request.steps, shard_.now_ns()));
  shard_.locks().take(request.steps, request.transaction);
  const Changes changes{PutPrepared{request.transaction, request.steps}};
  CO_TRY(co_await shard_.record(changes));
  // The driver's own part is synced with its intent, which follows it in one journal.
  if (home_of(request.transaction) == shard_of(subject_of(request.steps.front()))) co_return kDone;
  co_return co_await shard_.journal().sync();
}

Async<> NameRequests::conclude(const Conclude& request) {
  co_await shard_.await_ready();
  const auto prepared = shard_.state().prepared.find(request.transaction);
  // An earlier request may have concluded it in memory alone, which a restart would undo.
  if (prepared == shard_.state().prepared.end()) co_return co_await shard_.journal().flush();
  CO_TRY_LET(changes, request.apply ? plan(prepared->second, request.requester) : Changes());
  changes.emplace_back(PutPrepared{request.transaction});
  shard_.locks().release(request.transaction);
  co_return co_await shard_.record(changes);
}

Result<Changes> NameRequests::plan(const Steps& steps, Requester requester) {
  TRY_LET(changes, plan_steps(shard_.state(), steps, shard_.now_ns()));
  for (const Step& step : steps) {
    const auto* links = std::get_if<SwapLinks>(&step);
    if (links != nullptr && links->replaced && links->links == 0)
      shard_.orphans().start_lingering(links->inode);
    const auto* entry = std::get_if<SwapEntry>(&step);
    if (entry != nullptr && entry->kernel_keeps_name && requester)
      shard_.leases().note_cached_name(entry->inode, *requester);
  }
  for (Change& change : changes) {
    const auto* put = std::get_if<PutInode>(&change);
    if (put != nullptr && shard_.orphans().can_erase(put->attributes))
      change = EraseInode{put->attributes.inode};
  }
  return std::move(changes);
}

Async<> NameRequests::admit(const Steps& steps, Requester requester) {
  std::vector<InodeAccess> accesses;
  for (const Step& step : steps) {
    if (const auto* swap = std::get_if<SwapEntry>(&step)) CO_TRY(check_name(swap->name));
    if (std::holds_alternative<MakeDirectory>(step)) CO_TRY(shard_.check_room_for_inodes(1));
    accesses.push_back(access_of(step));
  }
  co_return co_await shard_.admit(accesses, requester);
}

Status NameRequests::check_name(const std::string& name) {
  if (name.size() <= kMaxNameBytes) return kDone;
  name_too_long_.warn(
      fmt::format("a name has {} bytes, and the limit is {}", name.size(), kMaxNameBytes));
  return fail(ENAMETOOLONG);
}

}  // namespace cistern::metadata
