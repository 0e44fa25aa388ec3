#include "bbd/worker/metadata/shard.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "bbd/worker/metadata/mount_protocol.hpp"
#include "common/encoding/tagged.hpp"

namespace cistern::metadata {
namespace {

constexpr size_t kExtentsPerRelease = 8192;
constexpr ptrdiff_t kInodesPerRequest = 8192;
constexpr Duration kReleaseRetry = 5s;
constexpr Duration kSnapshotTimeout = 20s;

uint64_t bytes_in(const Garbage& garbage) {
  uint64_t bytes = 0;
  for (const store::Extent& extent : garbage) bytes += is_unstaged(extent) ? 0 : extent.length;
  return bytes;
}

bool erases_synced_file(const State& state, const Change& change) {
  const auto* erase = std::get_if<EraseInode>(&change);
  if (erase == nullptr) return false;
  const auto inode = state.inodes.find(erase->inode);
  return inode != state.inodes.end() && inode->second.sync.was_synced;
}

}  // namespace

Shard::Shard(const store::Device& device, fabric::Rpc& rpc, Owner owner, const Plan& plan,
             Limits limits)
    : clock_(device.clock),
      rpc_(rpc),
      owner_(owner),
      protection_(plan.protection),
      root_permissions_(plan.is_shared ? S_ISGID | 0770 : 0700),
      limits_(limits),
      readied_(device.clock),
      leases_(device.clock, rpc),
      locks_(device.clock),
      orphans_(
          device.clock, [this](const auto& due) { detach(ignore_result(erase_replaced(due))); },
          [this](NodeId node, auto open_files) {
            detach(revalidate_open_references(node, std::move(open_files)));
          }),
      journal_(device, store::kShardLog, [this](const store::Journal::Emit& emit) {
        state_.describe([&](const Changes& changes) { emit(tagged::encode(changes)); });
      }) {
  rpc.service().add(this, &Shard::sync);
  rpc.service().add(this, &Shard::free_retained);
  rpc.service().add(this, &Shard::drop_snapshots);
  rpc.service().add(this, &Shard::drop_all_snapshots);
  rpc.service().add(this, &Shard::count_inodes);
  rpc.service().add(this, &Shard::count_retained);
}

Status Shard::recover(store::RecoveryMode recovery_mode) {
  Garbage released_already;
  TRY(journal_.replay(recovery_mode, [&](ByteView record) -> Status {
    TRY_LET(changes, tagged::decode<Changes>(record));
    state_.apply(changes, released_already);
    released_already.clear();
    return kDone;
  }));
  for (const auto& [transaction, steps] : state_.prepared) locks_.take(steps, transaction);
  undo_log_.mark_all_synced();
  ready_ = recovery_mode == store::RecoveryMode::kFresh;
  for (const InodeId root : {kFilesRoot, kCheckpointsRoot, local_root(rpc_.self())}) {
    if (shard_of(root) != rpc_.self() || state_.inodes.contains(root)) continue;
    state_.inodes[root].attributes =
        initial_attributes(root, S_IFDIR | root_permissions_, owner_, now_ns());
    state_.inodes[root].attributes.parent = root;
    // The job did not choose the root's permissions, so it is staged out as if by a plain mkdir.
    state_.inodes[root].attributes.creation.requested = ACCESSPERMS;
  }
  return journal_.start();
}

std::vector<NodeId> Shard::join(const Membership& membership) {
  std::vector<NodeId> replaced;
  const Epoch last = std::exchange(epoch_, membership.epoch);
  if (last == Epoch{}) {
    serial_ = first_serial(rpc_.member(rpc_.self()).since);
    if (!ready_) detach(request_reclaims());
  }
  for (uint32_t index = 0; last != Epoch{} && index < membership.members.size(); ++index) {
    if (membership.members[index].since <= last) continue;
    forget(replaced.emplace_back(NodeId{index}));
  }
  detach(
      ignore_result(undo_log_.resolve_all()));  // A crash may have taken bytes that files point at.
  return replaced;
}

void Shard::forget(NodeId node) {
  leases_.forget(node);
  page_caches_.forget(node);
  detach(ignore_result(erase_orphans(orphans_.forget(node))));
}

Task<> Shard::request_reclaims() {
  const ReclaimState request{rpc_.self()};
  const auto answers = co_await rpc_.call_members_and_clients(request);
  if (!answers) log::warn("going on without a node's open files: {}", answers.error().message);
  ready_ = true;
  readied_.notify_all();
  std::vector<InodeId> nameless;
  for (const auto& [id, inode] : state_.inodes) {
    if (inode.attributes.links > 0) continue;
    orphans_.start_lingering(id);  // A rename may have replaced it, and not be replicated yet.
    nameless.push_back(id);
  }
  co_await ignore_result(erase_replaced(nameless));
}

Task<> Shard::revalidate_open_references(NodeId node, std::vector<InodeId> inodes) {
  std::erase_if(inodes, [this](InodeId id) {
    const auto inode = state_.inodes.find(id);
    return inode != state_.inodes.end() && inode->second.attributes.links > 0;
  });
  while (!inodes.empty()) {
    const auto first = inodes.end() - std::min(std::ssize(inodes), kInodesPerRequest);
    const RevalidateOpenReferences request{{first, inodes.end()}};
    inodes.erase(first, inodes.end());
    const Status asked = co_await rpc_.call(node, request);
    if (!asked) break;  // The node is asked again in a minute.
  }
}

Task<> Shard::await_ready() {
  while (!ready_) co_await readied_.wait();
}

Async<> Shard::admit(std::span<const InodeAccess> accesses, Requester requester) {
  if (!ready_) co_await await_ready();
  std::vector<InodeId> inodes(accesses.size());
  std::ranges::transform(accesses, inodes.begin(), &InodeAccess::inode);
  Leases::LeaseBlock block(leases_, accesses);
  do {
    CO_TRY(co_await block.recall(requester));
    CO_TRY(co_await locks_.wait(inodes));
  } while (block.must_recall_again());
  // The requester has been forgotten, so nothing would end a lease or reference granted now.
  if (requester && rpc_.has_left(*requester)) co_return fail(EIO, "a job has left the buffer");
  co_return kDone;
}

Async<const Inode*> Shard::admit(InodeId inode, InodeAccess::Kind kind, Requester requester) {
  const Requester writer = leases_.writer(inode);
  const bool free_to_read =
      ready_ && (!writer || writer == requester) && locks_.holder(inode) == TransactionId{};
  if (kind != InodeAccess::Kind::kRead || !free_to_read) {
    const InodeAccess access{inode, kind};
    CO_TRY(co_await admit(std::span(&access, 1), requester));
  }
  co_return state_.find(inode);
}

Async<const Inode*> Shard::admit_loaded(InodeId inode, InodeAccess::Kind kind, Requester requester,
                                        uint64_t end) {
  for (Pin pin;;) {
    CO_TRY_LET(admitted, co_await admit(inode, kind, requester));
    if (!state_.first_unstaged(inode, 0, end)) co_return admitted;
    CO_TRY_LET(new_pin, co_await load_unstaged_(inode, end));
    pin = new_pin;
  }
}

Status Shard::check_room_for_inodes(size_t count) {
  if (state_.inodes.size() + count <= limits_.inodes) return kDone;
  const Error error = fail(ENOSPC,
                           "worker {} holds {} files, which is its limit; spread them over "
                           "directories made on other nodes",
                           raw(rpc_.self()), limits_.inodes);
  too_many_inodes_.warn(error.message);
  return error;
}

Status Shard::check_room_for_extents() {
  if (state_.extent_count < limits_.extents) return kDone;
  const Error error = fail(
      ENOSPC, "the files of worker {} have {} extents, which is its limit; write in larger pieces",
      raw(rpc_.self()), limits_.extents);
  too_many_extents_.warn(error.message);
  return error;
}

Async<> Shard::log_intent(TransactionId transaction, const Steps& steps) {
  return record({PutIntent{transaction, steps}});
}

Async<> Shard::record(const Changes& changes, Garbage garbage) {
  const bool deletes_synced = std::ranges::any_of(
      changes, [this](const Change& change) { return erases_synced_file(state_, change); });
  apply(changes, garbage);
  if (deletes_synced && !garbage.empty()) {
    const uint64_t bytes = bytes_in(garbage);
    retained_bytes_ += bytes;
    std::ranges::copy(std::exchange(garbage, {}), std::back_inserter(deleted_));
    releases_.note_change();
    if (bytes >= kMiB) releases_.hurry();  // The next large write may want their room.
  }
  return release_after(journal_.flush(), std::move(garbage));
}

Async<> Shard::record_contents(InodeId file, Changes changes, Garbage garbage) {
  std::ranges::copy(undo_log_.apply(file, changes), std::back_inserter(garbage));
  if (!changes.empty()) journal_.append(tagged::encode(changes));
  return release_after(journal_.flush(), std::move(garbage));
}

Async<> Shard::record_durably(const Changes& changes, Garbage garbage) {
  apply(changes, garbage);
  return sync_and_release(std::move(garbage));
}

Async<> Shard::erase_orphans(const std::vector<InodeId>& inodes) {
  Changes changes;
  for (const InodeId id : inodes) {
    const auto inode = state_.inodes.find(id);
    if (ready_ && inode != state_.inodes.end() && orphans_.can_erase(inode->second.attributes)) {
      changes.emplace_back(EraseInode{id});
    }
  }
  return record(changes);
}

Async<> Shard::sync(const Sync& /*request*/) { return journal_.sync(); }

Async<> Shard::free_retained(const FreeRetained& /*request*/) {
  const Status erased = co_await erase_replaced(orphans_.take_for_review());
  // Even if some files fail, the others free space.
  std::ignore = co_await undo_log_.resolve_all();
  std::ignore = co_await await_releases();
  const bool drained = co_await snapshots_dropped_.wait_for(
      kSnapshotTimeout, [this] { return !snapshots_.is_withholding(); });
  if (!drained) co_await release(snapshots_.drop_all());
  co_return erased;
}

Async<> Shard::drop_snapshots(const DropSnapshots& request) {
  co_await release(snapshots_.drop(request.snapshots));
  snapshots_dropped_.notify_all();
  co_return kDone;
}

Async<> Shard::drop_all_snapshots(const DropAllSnapshots& /*request*/) {
  co_await release(snapshots_.drop_all());
  snapshots_dropped_.notify_all();
  co_return kDone;
}

Async<> Shard::erase_replaced(std::vector<InodeId> inodes) {
  if (inodes.empty()) co_return kDone;
  const Status synced = co_await journal_.sync();
  for (const InodeId inode : inodes)
    synced ? orphans_.stop_lingering(inode) : orphans_.start_lingering(inode);
  CO_TRY(synced);
  co_return co_await erase_orphans(inodes);
}

// NOLINTNEXTLINE(readability-make-member-function-const): Service takes no const handlers.
Result<InodeCount> Shard::count_inodes(const CountInodes& /*request*/) {
  return InodeCount{state_.inodes.size(), limits_.inodes};
}

Result<uint64_t> Shard::count_retained(const CountRetained& /*request*/) {
  return retained_bytes_ + undo_log_.retained_bytes();
}

uint64_t Shard::next_serial() {
  invariant((serial_ + 1) % kSerialsPerIncarnation != 0, "a shard has serial numbers left");
  return serial_++;
}

void Shard::apply(const Changes& changes, Garbage& garbage) {
  state_.apply(changes, garbage);
  if (!changes.empty()) journal_.append(tagged::encode(changes));
}

Async<> Shard::release_after(Async<> logging, Garbage garbage) {
  // Even if the journal cannot be written, the garbage goes: a full device may be the reason.
  const Status logged = co_await logging;
  if (!garbage.empty()) co_await release(std::move(garbage));
  co_return logged;
}

Async<> Shard::sync_and_release(Garbage garbage) {
  const Status synced = co_await journal_.sync();
  if (synced) {
    co_await release(std::move(garbage));
  } else {
    release_later(garbage);
  }
  co_return synced;
}

void Shard::release_once_synced(Garbage garbage) {
  if (garbage.empty()) return;
  retained_bytes_ += bytes_in(garbage);
  std::ranges::move(garbage, std::back_inserter(replaced_));
  releases_.note_change();
}

Async<> Shard::release_retained() {
  Garbage replaced = std::exchange(replaced_, {});
  Garbage deleted = std::exchange(deleted_, {});
  const Status synced = co_await journal_.sync();
  if (!synced) std::ranges::copy(std::exchange(replaced, {}), std::back_inserter(replaced_));
  // Deleting files is the only cure for a device that is too full for the journal.
  if (!synced && synced.code() != ENOSPC)
    std::ranges::copy(std::exchange(deleted, {}), std::back_inserter(deleted_));
  std::ranges::copy(deleted, std::back_inserter(replaced));
  const uint64_t bytes = bytes_in(replaced);
  co_await release(std::move(replaced));
  retained_bytes_ -= bytes;
  co_return synced;
}

Task<> Shard::release(Garbage garbage) {
  std::erase_if(garbage, [](const store::Extent& extent) { return is_unstaged(extent); });
  snapshots_.withhold(garbage);
  std::ranges::sort(garbage, {},
                    [](const auto& dead) { return std::pair(dead.segment, dead.offset); });
  for (auto next = garbage.begin(); next != garbage.end();) {
    const NodeId primary = store::primary_of(next->segment);
    store::Release request;
    while (next != garbage.end() && store::primary_of(next->segment) == primary &&
           request.extents.size() < kExtentsPerRelease) {
      request.extents.push_back(*next++);
    }
    const Status released = co_await rpc_.call(primary, request);
    if (released) continue;
    release_failed_.warn("deleted data is not freed yet: " + released.error().message);
    release_later(request.extents);
  }
}

void Shard::release_later(const Garbage& garbage) {
  unreleased_.insert(unreleased_.end(), garbage.begin(), garbage.end());
  if (release_timer_ != TimerId{}) return;
  release_timer_ = clock_.after(kReleaseRetry, [this] {
    release_timer_ = {};
    detach(ignore_result(sync_and_release(std::exchange(unreleased_, {}))));
  });
}

}  // namespace cistern::metadata
