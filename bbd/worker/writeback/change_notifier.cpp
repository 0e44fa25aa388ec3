#include "bbd/worker/writeback/change_notifier.hpp"

#include <sys/stat.h>

#include "common/base/text.hpp"

namespace cistern::writeback {

ChangeNotifier::ChangeNotifier(Clock& clock, client::MetadataClient& client, client::Names& names,
                               std::span<const Staging> directives)
    : client_(client),
      names_(names),
      directives_(directives),
      notifies_leader_(std::ranges::any_of(directives, &Staging::when_closed)),
      released_(clock) {
  client_.on_reclaim_state([this](NodeId shard) { return reclaim_handles(shard); });
}

template <class Notification>
Task<> ChangeNotifier::notify_leader(const Notification& notification) {
  fabric::Rpc& rpc = client_.rpc();
  Status sent = co_await rpc.call(kLeader, notification);
  const Missed missed;
  if (sent && std::exchange(missed_, false)) sent = co_await rpc.call(kLeader, missed);
  if (!sent) missed_ = true;
}

void ChangeNotifier::note_lookup(const client::Dentry& dentry, InodeId inode) {
  if (!notifies_leader_) return;
  Hint& hint = hints_[inode];
  hint = {dentry, hint.lookups + 1};
}

void ChangeNotifier::forget(InodeId inode, uint64_t lookups) {
  const auto hint = hints_.find(inode);
  if (hint == hints_.end()) return;
  hint->second.lookups -= std::min(lookups, hint->second.lookups);
  if (hint->second.lookups == 0) hints_.erase(hint);
}

Async<> ChangeNotifier::open(uint64_t handle, InodeId inode, bool created) {
  if (created) {
    handles_[handle] = {inode, metadata::kCreatorHandle};
    co_return kDone;
  }
  // Wait for any release of this file that is under way. Otherwise the version that has just been
  // closed could be overwritten before its snapshot is taken.
  const auto closes_it = [inode](const auto& one) {
    return one.second.inode == inode && one.second.releasing;
  };
  while (std::ranges::any_of(handles_, closes_it)) co_await released_.wait();
  handles_[handle] = {inode, handle};
  const metadata::BeginWriting request{inode, client_.rpc().self(), handle};
  const Status begun = co_await client_.ask(request);
  if (!begun) co_await release(handle);
  co_return begun;
}

void ChangeNotifier::note_write(uint64_t handle, const Result<size_t>& written, size_t length) {
  const auto found = handles_.find(handle);
  if (found == handles_.end()) return;
  found->second.written = true;
  found->second.flushed = false;
  found->second.killed = written && *written < length;
  found->second.failed = found->second.failed || !written;
}

Task<> ChangeNotifier::flush(uint64_t handle, Closer closer) {
  Handle& open = handles_.at(handle);
  open.killed = open.killed || closer == Closer::kKilled;
  open.helper_terminated = closer == Closer::kHelperTerminated;
  open.flushed = true;
  const Location path = co_await path_of(open.inode);
  if (path.empty()) co_return;
  open.has_reservation = true;
  const Closing notification{{client_.rpc().self(), handle}, path};
  co_await notify_leader(notification);
}

Task<> ChangeNotifier::release(uint64_t handle) {
  Handle& open = handles_.at(handle);
  open.releasing = true;
  Closed notification{.writer = {client_.rpc().self(), handle}};
  notification.path = co_await path_of(open.inode);
  // A process that is killed in the middle of its open gets no descriptor, and so has no flush.
  const bool cut_short =
      open.killed || open.helper_terminated || open.failed || !(open.written || open.flushed);
  const metadata::EndWriting request{open.inode, notification.writer.node, open.id, cut_short,
                                     is_watched(notification.path)};
  const auto ended = co_await client_.ask(request);
  if (ended) notification.snapshot = *ended;
  if (!ended && ended.code() != ENOENT) missed_ = true;
  if (notification.snapshot || open.has_reservation) co_await notify_leader(notification);
  handles_.erase(handle);
  released_.notify_all();
}

Task<> ChangeNotifier::release_closed() {
  const std::map<uint64_t, Handle> open = handles_;
  for (const auto& [handle, one] : open) {
    if (one.written && one.flushed) co_await release(handle);
  }
}

Task<> ChangeNotifier::note_change(InodeId inode) {
  // If the file is open for writing here, its close will report the change.
  const auto has_it = [inode](const auto& one) {
    return one.second.inode == inode && !one.second.releasing;
  };
  if (!notifies_leader_ || std::ranges::any_of(handles_, has_it)) co_return;
  const Location path = co_await path_of(inode);
  if (!is_watched(path)) co_return;
  const AwaitCloses closes{path};
  co_await notify_leader(closes);
  const Appeared notification{path};
  co_await notify_leader(notification);
}

Task<> ChangeNotifier::before_rename(const client::Dentry& from) {
  AwaitCloses closes;
  closes.path = co_await path_of(from);
  if (!closes.path.empty()) co_await notify_leader(closes);
}

Task<> ChangeNotifier::after_rename(const client::Dentry& from, const client::Dentry& to,
                                    client::IfTaken taken) {
  if (!notifies_leader_) co_return;
  if (taken != client::IfTaken::kExchange) {
    co_await notify_appeared(from, to);
    co_return;
  }
  // Neither name may go missing at the destination, so both are drained afresh.
  const client::Dentry nowhere;
  co_await notify_appeared(nowhere, to);
  co_await notify_appeared(nowhere, from);
}

Task<> ChangeNotifier::notify_appeared(const client::Dentry& from, const client::Dentry& to) {
  const auto moved = co_await names_.lookup(to);
  if (moved && hints_.contains(moved->inode)) hints_[moved->inode].dentry = to;
  Appeared notification;
  notification.path = co_await path_of(to);
  if (!is_watched(notification.path)) co_return;
  if (from.directory != metadata::kNoInode) notification.from = co_await path_of(from);
  co_await notify_leader(notification);
}

Task<Location> ChangeNotifier::path_of(const client::Dentry& dentry) {
  const Location directory = co_await path_of(dentry.directory);
  co_return directory.empty() ? Location() : join_path(directory, dentry.name);
}

Task<Location> ChangeNotifier::path_of(InodeId inode) {
  if (!notifies_leader_) co_return Location();
  std::string path;
  // The length is limited because concurrent renames could lead the walk round in circles.
  while (inode != metadata::kFilesRoot && path.size() < kMiB) {
    const auto dentry = co_await find_dentry(inode);
    if (!dentry && dentry.code() != ENOENT) missed_ = true;
    if (!dentry) co_return Location();
    path.insert(0, "/" + dentry->name);
    inode = dentry->directory;
  }
  co_return Location::job_files().with_suffix(path);
}

/// Checks the hint, and searches the directory if that is out of date. ENOENT for a root, and for
/// an inode that has no name.
Async<client::Dentry> ChangeNotifier::find_dentry(InodeId inode) {
  if (inode == metadata::kCheckpointsRoot || inode == metadata::local_root(client_.rpc().self()))
    co_return fail(ENOENT);
  client::Dentry dentry = hints_.contains(inode) ? hints_.at(inode).dentry : client::Dentry{};
  const auto named = co_await names_.lookup(dentry);
  if (named && named->inode == inode) co_return dentry;

  CO_TRY_LET(found, co_await names_.get_attributes(inode));
  if (found.links == 0) co_return fail(ENOENT);
  if (S_ISDIR(found.mode)) dentry.directory = found.parent;
  CO_TRY_LET(entries, co_await names_.list(dentry.directory));
  for (const metadata::NamedEntry& entry : entries) {
    if (entry.entry.inode != inode) continue;
    dentry.name = entry.name;
    if (hints_.contains(inode)) hints_[inode].dentry = dentry;
    co_return dentry;
  }
  co_return fail(ESTALE);  // Another node has moved it to another directory.
}

bool ChangeNotifier::is_watched(const Location& path) const {
  return !path.empty() && std::ranges::any_of(directives_, [&](const Staging& one) {
    return one.when_closed && (is_within(path, one.source) || is_within(one.source, path));
  });
}

Task<> ChangeNotifier::reclaim_handles(NodeId shard) {
  fabric::Rpc& rpc = client_.rpc();
  const std::map<uint64_t, Handle> open = handles_;
  for (const auto& [handle, one] : open) {
    if (metadata::shard_of(one.inode) != shard || !handles_.contains(handle)) continue;
    const metadata::BeginWriting request{
        .inode = one.inode, .node = rpc.self(), .handle = one.id, .reclaimed = true};
    std::ignore = co_await rpc.call(shard, request);  // The file then stays unfinished.
  }
}

}  // namespace cistern::writeback
