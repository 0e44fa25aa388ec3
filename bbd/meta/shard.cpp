#include "bbd/meta/shard.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "bbd/runtime/log.hpp"

namespace cistern::meta {
namespace {

constexpr size_t kEntriesPerPage = 512;
constexpr size_t kMappingsPerReply = 8192;
constexpr size_t kExtentsPerRelease = 8192;
constexpr uint64_t kMaxFileBytes = INT64_MAX;
constexpr Duration kLinger = 500ms;

}  // namespace

Shard::Shard(const store::Device& device, fabric::Rpc& rpc)
    : clock_(device.clock),
      rpc_(rpc),
      locks_(device.clock),
      journal_(device, "shard.log", [this](const store::Journal::Emit& emit) {
        state_.describe([&](const Changes& changes) { emit(wire::encode(changes)); });
      }) {
  Service& service = rpc.service();
  service.add(this, &Shard::lookup);
  service.add(this, &Shard::get_attributes);
  service.add(this, &Shard::set_attributes);
  service.add(this, &Shard::create);
  service.add(this, &Shard::list);
  service.add(this, &Shard::read_link);
  service.add(this, &Shard::hold);
  service.add(this, &Shard::publish);
  service.add(this, &Shard::locate);
  service.add(this, &Shard::sync);
  service.add(this, &Shard::reclaim);
  service.add(this, &Shard::prepare);
  service.add(this, &Shard::commit);
}

Status Shard::recover() {
  Garbage released_already;
  TRY(journal_.replay([&](ByteView record) -> Status {
    TRY_LET(changes, wire::decode<Changes>(record));
    state_.apply(changes, released_already);
    released_already.clear();
    return kDone;
  }));
  if (rpc_.self() == shard_of(kFilesRoot) && state_.inodes.empty()) {
    for (const InodeId root : {kFilesRoot, kCheckpointsRoot}) {
      state_.inodes[root].attributes = newborn(root, S_IFDIR | 0700, root, clock_.wall_ns());
    }
  }
  serial_ = std::max(state_.serial_limit, raw(kCheckpointsRoot) + 1);
  state_.serial_limit += kSerialsPerLife;
  return journal_.start();
}

Async<> Shard::erase_orphans() {
  Changes changes;
  for (const auto& [id, inode] : state_.inodes) {
    if (is_orphan(inode.attributes)) changes.emplace_back(EraseInode{id});
  }
  return record(changes);
}

Async<> Shard::log_intent(TransactionId transaction, const Steps& steps) {
  return record({PutIntent{transaction, steps}});
}

Async<Found> Shard::lookup(const Lookup& request) {
  co_await locks_.wait(request.directory);
  CO_TRY_LET(directory, state_.find_directory(request.directory));
  if (request.name.size() > kMaxNameBytes) co_return fail(ENAMETOOLONG);
  const auto named = directory->entries.find(request.name);
  if (named == directory->entries.end()) co_return fail(ENOENT);
  Found found{.entry = named->second};
  if (const auto inode = state_.find(found.entry.inode)) found.attributes = (*inode)->attributes;
  co_return found;
}

Async<Attributes> Shard::get_attributes(const GetAttributes& request) {
  co_await locks_.wait(request.inode);
  CO_TRY_LET(inode, state_.find(request.inode));
  co_return inode->attributes;
}

Async<Attributes> Shard::set_attributes(const SetAttributes& request) {
  CO_TRY_LET(inode, request.size ? state_.find_file(request.inode) : state_.find(request.inode));
  const Attributes& before = inode->attributes;
  Attributes after = modified(before, clock_.wall_ns());
  after.size = request.size.value_or(before.size);
  after.atime_ns = request.atime_ns.value_or(before.atime_ns);
  after.mtime_ns = request.mtime_ns.value_or(request.size ? after.mtime_ns : before.mtime_ns);
  after.mode = (before.mode & S_IFMT) | (request.permissions.value_or(before.mode) & ALLPERMS);
  after.origin = request.origin;
  auto recorded = record({PutInode{after}});
  after = inode->attributes;
  CO_TRY(co_await recorded);
  co_return after;
}

Async<Attributes> Shard::create(const Create& request) {
  co_await locks_.wait(request.directory);
  const int64_t now = clock_.wall_ns();
  Attributes attributes = newborn(issue<InodeId>(), request.mode, kNoInode, now);
  attributes.size = request.link_target.size();
  const Entry entry{attributes.inode, request.mode & S_IFMT};
  auto changes =
      plan_steps(state_, {SwapEntry{request.directory, request.name, kNoInode, entry}}, now);
  if (!changes) co_return changes.code() == EAGAIN ? fail(EEXIST) : changes.error();
  changes->emplace_back(PutInode{attributes, request.link_target});
  if (request.open) ++opens_[attributes.inode];
  CO_TRY(co_await record(*changes));
  co_return attributes;
}

Async<std::vector<NamedEntry>> Shard::list(const List& request) {
  co_await locks_.wait(request.directory);
  CO_TRY_LET(directory, state_.find_directory(request.directory));
  std::vector<NamedEntry> page;
  for (auto next = directory->entries.upper_bound(request.after);
       next != directory->entries.end() && page.size() < kEntriesPerPage; ++next) {
    page.push_back({next->first, next->second});
  }
  co_return page;
}

Result<std::string> Shard::read_link(const ReadLink& request) {
  TRY_LET(inode, state_.find(request.inode));
  if (!S_ISLNK(inode->attributes.mode)) return fail(EINVAL);
  return inode->link_target;
}

Async<> Shard::hold(const Hold& request) {
  CO_TRY_LET(inode, state_.find(request.inode));
  if (request.open) {
    ++opens_[request.inode];
  } else if (opens_[request.inode]-- <= 1) {
    opens_.erase(request.inode);
  }
  if (!is_orphan(inode->attributes)) co_return kDone;
  auto erased = record({EraseInode{request.inode}});
  co_return co_await erased;
}

Async<> Shard::publish(const Publish& request) {
  CO_TRY_LET(inode, state_.find_file(request.inode));
  Attributes attributes = modified(inode->attributes, clock_.wall_ns());
  Changes changes;
  uint64_t end = request.offset.value_or(attributes.size);
  for (const store::Extent& extent : request.extents) {
    if (end > kMaxFileBytes - extent.length) co_return fail(EFBIG);
    changes.emplace_back(PutExtent{request.inode, {end, extent}});
    end += extent.length;
  }
  attributes.size = std::max(attributes.size, end);
  changes.emplace_back(PutInode{attributes});
  co_return co_await record(changes);
}

Result<Located> Shard::locate(const Locate& request) {
  TRY_LET(inode, state_.find_file(request.inode));
  const uint64_t end = std::min(request.offset + request.length, inode->attributes.size);
  Located located = inode->extents.locate(request.offset, end, kMappingsPerReply);
  located.at_end_of_file = located.end >= inode->attributes.size;
  return located;
}

Async<> Shard::sync(const Sync& /*request*/) { return journal_.sync(); }

Async<bool> Shard::reclaim(const Reclaim& /*request*/) {
  const bool any = !lingering_.empty();
  co_await erase_lingering(Instant::max());
  co_return any;
}

Async<> Shard::prepare(const Prepare& request) {
  co_await locks_.wait(request.steps, request.transaction);
  CO_TRY(plan_steps(state_, request.steps, clock_.wall_ns()));
  locks_.take(request.steps, request.transaction);
  co_return kDone;
}

Async<> Shard::commit(const Commit& request) {
  co_await locks_.wait(request.steps, request.transaction);
  locks_.release(request.transaction);
  CO_TRY_LET(changes, plan_steps(state_, request.steps, clock_.wall_ns()));
  for (const Step& step : request.steps) {
    const auto* swap = std::get_if<SwapLinks>(&step);
    if (swap != nullptr && swap->replaced && swap->links == 0) let_linger(swap->inode);
  }
  for (Change& change : changes) {
    const auto* put = std::get_if<PutInode>(&change);
    if (put != nullptr && is_orphan(put->attributes)) change = EraseInode{put->attributes.inode};
  }
  co_return co_await record(changes);
}

void Shard::let_linger(InodeId inode) {
  lingering_[inode] = clock_.now() + kLinger;
  watch_lingering();
}

void Shard::watch_lingering() {
  if (lingering_.empty() || linger_timer_ != TimerId{}) return;
  linger_timer_ = clock_.after(kLinger, [this] {
    linger_timer_ = {};
    detach(erase_lingering(clock_.now()));
    watch_lingering();
  });
}

Task<> Shard::erase_lingering(Instant due_by) {
  Changes changes;
  std::erase_if(lingering_, [&](const auto& entry) {
    if (entry.second > due_by) return false;
    if (!opens_.contains(entry.first)) changes.emplace_back(EraseInode{entry.first});
    return true;
  });
  std::ignore = co_await record(changes);  // If this is lost, they are orphans at the next start.
}

uint64_t Shard::next_serial() {
  invariant(serial_ < state_.serial_limit, "a shard has serial numbers left");
  return serial_++;
}

bool Shard::is_orphan(const Attributes& attributes) const {
  return attributes.links == 0 && !opens_.contains(attributes.inode) &&
         !lingering_.contains(attributes.inode);
}

Async<> Shard::record(const Changes& changes) {
  Garbage garbage;
  state_.apply(changes, garbage);
  if (!changes.empty()) journal_.append(wire::encode(changes));
  return settle(std::move(garbage));
}

Async<> Shard::settle(Garbage garbage) {
  // Even if the journal cannot be written, the garbage goes: a full device may be the reason.
  const Status logged = co_await journal_.flush();
  std::ranges::sort(garbage, {}, &store::Extent::segment);
  for (auto next = garbage.begin(); next != garbage.end();) {
    const NodeId holder = store::holder_of(next->segment);
    store::Release request;
    while (next != garbage.end() && store::holder_of(next->segment) == holder &&
           request.extents.size() < kExtentsPerRelease) {
      request.extents.push_back(*next++);
    }
    const Status released = co_await rpc_.call(holder, request);
    if (!released) log::warn("deleted data was not freed: {}", released.error().message);
  }
  co_return logged;
}

}  // namespace cistern::meta
