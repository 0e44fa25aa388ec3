#include "bbd/worker/writeback/change_notifier.hpp"

#include <sys/stat.h>

#include "common/base/text.hpp"

namespace cistern::writeback {

ChangeNotifier::ChangeNotifier(Clock& clock, client::MetadataClient& client, client::Names& names,
                               std::span<const Staging> directives)
    : client_(client),
      names_(names),
      directives_(directives),
      tells_leader_(std::ranges::any_of(directives, &Staging::when_closed)),
      released_(clock) {
  client_.on_reclaim_state([this](NodeId shard) { return tell_shard_again(shard); });
}

template <class News>
Task<> ChangeNotifier::tell(const News& news) {
  fabric::Rpc& rpc = client_.rpc();
  Status told = co_await rpc.call(kLeader, news);
  const Missed missed;
  if (told && std::exchange(missed_, false)) told = co_await rpc.call(kLeader, missed);
  if (!told) missed_ = true;
}

void ChangeNotifier::note_lookup(const client::Dentry& place, InodeId inode) {
  if (!tells_leader_) return;
  Hint& hint = hints_[inode];
  hint = {place, hint.lookups + 1};
}

void ChangeNotifier::forget(InodeId inode, uint64_t lookups) {
  const auto hint = hints_.find(inode);
  if (hint == hints_.end()) return;
  hint->second.lookups -= std::min(lookups, hint->second.lookups);
  if (hint->second.lookups == 0) hints_.erase(hint);
}

Async<> ChangeNotifier::open(uint64_t handle, InodeId inode, bool made) {
  if (made) {
    handles_[handle] = {inode, metadata::kCreatorHandle};
    co_return kDone;
  }
  // Or the version that was closed just now would be overwritten before its snapshot.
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
  open.dismissed = closer == Closer::kDismissed;
  open.flushed = true;
  const Location path = co_await path_of(open.inode);
  if (path.empty()) co_return;
  open.has_place = true;
  const Closing news{{client_.rpc().self(), handle}, path};
  co_await tell(news);
}

Task<> ChangeNotifier::release(uint64_t handle) {
  Handle& open = handles_.at(handle);
  open.releasing = true;
  Closed news{.writer = {client_.rpc().self(), handle}};
  news.path = co_await path_of(open.inode);
  // A process that is killed in the middle of its open gets no descriptor, and so has no flush.
  const bool cut_short =
      open.killed || open.dismissed || open.failed || !(open.written || open.flushed);
  const metadata::EndWriting request{open.inode, news.writer.node, open.id, cut_short,
                                     concerns(news.path)};
  const auto ended = co_await client_.ask(request);
  if (ended) news.snapshot = *ended;
  if (!ended && ended.code() != ENOENT) missed_ = true;
  if (news.snapshot || open.has_place) co_await tell(news);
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
  // Its close will tell.
  const auto has_it = [inode](const auto& one) {
    return one.second.inode == inode && !one.second.releasing;
  };
  if (!tells_leader_ || std::ranges::any_of(handles_, has_it)) co_return;
  const Location path = co_await path_of(inode);
  if (!concerns(path)) co_return;
  const AwaitCloses closes{path};
  co_await tell(closes);
  const Appeared news{path};
  co_await tell(news);
}

Task<> ChangeNotifier::before_rename(const client::Dentry& from) {
  AwaitCloses closes;
  closes.path = co_await path_of(from);
  if (!closes.path.empty()) co_await tell(closes);
}

Task<> ChangeNotifier::after_rename(const client::Dentry& from, const client::Dentry& to,
                                    client::IfTaken taken) {
  if (!tells_leader_) co_return;
  if (taken != client::IfTaken::kExchange) {
    co_await note_arrival(from, to);
    co_return;
  }
  // Neither name may go missing at the destination, so both are drained afresh.
  const client::Dentry nowhere;
  co_await note_arrival(nowhere, to);
  co_await note_arrival(nowhere, from);
}

Task<> ChangeNotifier::note_arrival(const client::Dentry& from, const client::Dentry& to) {
  const auto moved = co_await names_.lookup(to);
  if (moved && hints_.contains(moved->inode)) hints_[moved->inode].place = to;
  Appeared news;
  news.path = co_await path_of(to);
  if (!concerns(news.path)) co_return;
  if (from.directory != metadata::kNoInode) news.from = co_await path_of(from);
  co_await tell(news);
}

Task<Location> ChangeNotifier::path_of(const client::Dentry& place) {
  const Location directory = co_await path_of(place.directory);
  co_return directory.empty() ? Location() : join_path(directory, place.name);
}

Task<Location> ChangeNotifier::path_of(InodeId inode) {
  if (!tells_leader_) co_return Location();
  std::string path;
  // Renames elsewhere could lead a walk round in circles, if only for a while.
  while (inode != metadata::kFilesRoot && path.size() < kMiB) {
    const auto place = co_await find_place(inode);
    if (!place && place.code() != ENOENT) missed_ = true;
    if (!place) co_return Location();
    path.insert(0, "/" + place->name);
    inode = place->directory;
  }
  co_return Location::job_files().with_suffix(path);
}

/// ENOENT for a root, and for what has no name.
Async<client::Dentry> ChangeNotifier::find_place(InodeId inode) {
  if (inode == metadata::kCheckpointsRoot || inode == metadata::local_root(client_.rpc().self()))
    co_return fail(ENOENT);
  client::Dentry place = hints_.contains(inode) ? hints_.at(inode).place : client::Dentry{};
  const auto named = co_await names_.lookup(place);
  if (named && named->inode == inode) co_return place;

  CO_TRY_LET(found, co_await names_.get_attributes(inode));
  if (found.links == 0) co_return fail(ENOENT);
  if (S_ISDIR(found.mode)) place.directory = found.parent;
  CO_TRY_LET(entries, co_await names_.list(place.directory));
  for (const metadata::NamedEntry& entry : entries) {
    if (entry.entry.inode != inode) continue;
    place.name = entry.name;
    if (hints_.contains(inode)) hints_[inode].place = place;
    co_return place;
  }
  co_return fail(ESTALE);  // Another node has moved it to another directory.
}

bool ChangeNotifier::concerns(const Location& path) const {
  return !path.empty() && std::ranges::any_of(directives_, [&](const Staging& one) {
    return one.when_closed && (is_within(path, one.source) || is_within(one.source, path));
  });
}

Task<> ChangeNotifier::tell_shard_again(NodeId shard) {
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
