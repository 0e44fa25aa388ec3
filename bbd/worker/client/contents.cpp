#include "bbd/worker/client/contents.hpp"

#include <algorithm>

#include "bbd/worker/client/usage_totals.hpp"
#include "bbd/worker/metadata/source_protocol.hpp"
#include "bbd/worker/metadata/undo_protocol.hpp"

namespace cistern::client {
namespace {

using metadata::Mapping;

constexpr uint64_t kMaxSegmentHandleBytes = 64 * kMiB;
/// A synced file keeps the bytes that it replaces for a few seconds. Its shard is asked to release
/// them early once this many have been written in place to a full buffer, or kMaxSpillBytes have
/// gone to another node.
constexpr uint64_t kMaxOvercommitBytes = 256 * kKiB;
constexpr uint64_t kMaxSpillBytes = 16 * kMiB;
constexpr size_t kUnwrittenPerRequest = 8192;
/// In a cache that is short of room, bytes may be evicted before their reader gets to them. After
/// this many tries the reader takes them from the source without storing them.
constexpr int kMaxFetches = 2;

/// The part of a layout from `begin`, up to `end` or the end of the file.
metadata::Layout cut(metadata::Layout layout, uint64_t begin, uint64_t end) {
  metadata::Located& located = layout.located;
  located.end = std::max(begin, std::min({end, located.end, layout.attributes.size}));
  std::erase_if(located.mappings,
                [&](const Mapping& mapping) { return mapping.offset >= located.end; });
  if (!located.mappings.empty())
    located.mappings.back() = clip(located.mappings.back(), begin, located.end);
  return layout;
}

bool is_stored_on(NodeId node, const Mapping& mapping) {
  return store::primary_of(mapping.extent.segment) == node &&
         !store::is_unwritten(mapping.extent.segment);
}

report::Source source_of(const metadata::Located& located, NodeId reader) {
  const auto is_remote = [reader](const Mapping& mapping) {
    return !store::is_unwritten(mapping.extent.segment) && !is_stored_on(reader, mapping);
  };
  return std::ranges::any_of(located.mappings, is_remote) ? report::Source::kRemote
                                                          : report::Source::kLocal;
}

}  // namespace

Async<metadata::Layout> Contents::locate(InodeId inode, uint64_t offset, uint64_t length,
                                         metadata::SnapshotId snapshot) {
  InodeCache& cache = client_.cache;
  if (const CachedInode* cached = cache.find(inode); cached != nullptr && cached->attributes) {
    const metadata::Attributes& attributes = *cached->attributes;
    if (auto located = cached->locate(offset, std::min(offset + length, attributes.size))) {
      co_return metadata::Layout{attributes, std::move(*located)};
    }
  }
  const InodeCache::Ticket ticket = cache.ticket();
  const metadata::Locate request{inode, offset, length, snapshot};
  CO_TRY_LET(reply, co_await client_.ask(request));
  metadata::Layout& layout = reply.value;
  // A file on this node's own shard is as quick to ask about again.
  if (metadata::shard_of(inode) != client_.rpc().self()) {
    if (CachedInode* cached =
            cache.admit(inode, reply.lease, ticket, layout.located.mappings.size() + 1)) {
      if (!cached->attributes) cached->attributes = layout.attributes;
      cached->learn(offset, layout.located);
    }
  }
  co_return cut(std::move(layout), offset, offset + length);
}

Async<size_t> Contents::read(InodeId inode, uint64_t offset, ByteSpan into,
                             metadata::SnapshotId snapshot, report::Source* source) {
  size_t done = 0;
  std::vector<Mapping> stale;
  std::vector<Mapping> unreadable;
  Status failure = kDone;
  for (int fetches = 0; done < into.size();) {
    const uint64_t at = offset + done;
    CO_TRY_LET(
        layout,
        co_await locate(inode, at, std::min(into.size() - done, fabric::kMaxDataBytes), snapshot));
    const auto absent = std::ranges::find_if(
        layout.located.mappings, [](const Mapping& one) { return metadata::is_unstaged(one); });
    if (absent != layout.located.mappings.end()) {
      const Mapping unstaged = *absent;
      if (unstaged.offset == at) {
        report::reach(source, report::Source::kBacking);
        CO_TRY_LET(length,
                   co_await fetch(inode, unstaged, into.subspan(done), fetches++ < kMaxFetches));
        done += length;
        continue;
      }
      layout = cut(std::move(layout), at, unstaged.offset);
    }
    const metadata::Located& located = layout.located;
    if (!failure && unreadable == located.mappings) co_return failure.error();
    const ByteSpan part = into.subspan(done, located.end - at);
    if (part.empty()) break;
    report::reach(source, source_of(located, client_.rpc().self()));
    const Status filled = co_await stores_.read(located, at, part);
    if (filled.code() == ESTALE && std::exchange(stale, located.mappings) != located.mappings) {
      CO_TRY(co_await client_.files.flush(inode));
      client_.files.forget_extents(inode);
      continue;
    }
    if (!filled) {
      failure = co_await refetch(layout.attributes, at, part, filled.error());
      if (!failure) {
        unreadable = located.mappings;
        CO_TRY(co_await await_rollback(inode, failure.error()));
        continue;
      }
      report::reach(source, report::Source::kBacking);
    }
    done += part.size();
    fetches = 0;
    if (located.end >= layout.attributes.size) break;
  }
  co_return done;
}

Async<> Contents::read_all(InodeId inode, uint64_t offset, ByteSpan into, report::Source* source) {
  CO_TRY_LET(length, co_await read(inode, offset, into, metadata::SnapshotId{}, source));
  co_return length == into.size() ? Status(kDone) : fail(ESTALE);
}

/// If the source cannot supply the bytes either, the error is that of the stores.
Async<> Contents::refetch(const metadata::Attributes& file, uint64_t offset, ByteSpan into,
                          const Error& cause) {
  const lazy::Refetch request{file.inode, file.contents_ns, {offset, offset + into.size()}};
  const auto bytes = co_await client_.rpc().call(metadata::shard_of(file.inode), request);
  if (!bytes || bytes->size() != into.size()) {
    if (cause.code != ESTALE) co_return cause;
    co_return fail(EIO, "part of a file has been lost, with its node or in a crash");
  }
  copy_bytes(*bytes, into);
  client_.files.forget_extents(file.inode);
  co_return kDone;
}

/// A crash may have taken a synced file's new bytes, and its shard may not have put the old ones
/// back yet.
Async<> Contents::await_rollback(InodeId inode, const Error& cause) {
  const metadata::Resolve request{inode};
  Status resolved = co_await client_.files.flush(inode);
  if (resolved) resolved = co_await client_.rpc().call(metadata::shard_of(inode), request);
  if (!resolved) co_return cause;
  client_.files.forget_extents(inode);
  co_return kDone;
}

/// Returns 0 if the bytes have been stored in the buffer. The caller then locates them again.
Async<size_t> Contents::fetch(InodeId inode, const Mapping& unstaged, ByteSpan into, bool keep) {
  lazy::Fetch request{inode, unstaged};
  if (keep) request.store_at = client_.rpc().self();
  CO_TRY_LET(source, co_await client_.rpc().call(metadata::shard_of(inode), request));
  if (source) {
    const ByteSpan part = into.first(unstaged.extent.length);
    CO_TRY_LET(has_read, co_await stores_.read_source(inode, *source, unstaged, part));
    if (has_read) co_return part.size();
  }
  client_.files.forget_extents(inode);
  co_return size_t{0};
}

Async<size_t> Contents::write(InodeId inode, std::optional<uint64_t> offset, SharedBytes bytes,
                              bool mapped) {
  const Stores::Writing writing(stores_);
  size_t done = 0;
  for (bool freed = false; done < bytes.size();) {
    const auto at = offset ? std::optional(*offset + done) : std::nullopt;
    const metadata::Publish request{inode, at, {}, client_.requester(), mapped};
    const SharedBytes rest = bytes.slice(done);
    auto written = co_await write_where_there_is_room(request, rest);
    if (written && *written == 0) written = co_await overwrite_when_full(request, rest);
    if (!written) co_return done > 0 ? Result(done) : written;
    done += *written;
    if (*written > 0) continue;
    if (std::exchange(freed, true)) co_return done > 0 ? Result(done) : fail(ENOSPC);
    const bool more = co_await stores_.free_retained();
    freed = !more;
  }
  co_return done;
}

std::shared_ptr<store::Quota::Reservation> Contents::reserve_writes(InodeId inode,
                                                                    uint64_t length) {
  if (is_external(client_.rpc().self())) return nullptr;
  store::Quota& quota = stores_.own().quota();
  if (quota.room(protection_of(inode)) < 2 * length) return nullptr;
  return std::make_shared<store::Quota::Reservation>(quota, length);
}

Async<> Contents::write_reserved(InodeId inode, std::span<const Range> ranges,
                                 const SharedBytes& bytes) {
  const Stores::Writing writing(stores_);
  const std::vector owners{inode};
  CO_TRY_LET(extents, co_await stores_.append_all(owners, bytes, true));
  Status all = kDone;
  auto next = extents.begin();
  for (const Range range : ranges) {
    metadata::Publish request{inode, range.begin, {}, client_.requester()};
    for (uint64_t left = range.size(); left > 0;) {
      const uint64_t length = std::min(left, next->length);
      request.extents.push_back(next->slice(0, length));
      *next = next->slice(length, next->length - length);
      if (next->length == 0) ++next;
      left -= length;
    }
    const Status published = co_await client_.files.publish(request);
    if (!published) all = published;
  }
  co_return all;
}

Async<size_t> Contents::write_where_there_is_room(metadata::Publish request,
                                                  const SharedBytes& bytes) {
  const std::vector owners{request.inode};
  size_t done = 0;
  while (done < bytes.size()) {
    const SharedBytes rest = bytes.slice(done);
    const auto extent = co_await stores_.append(owners, rest);
    if (!extent && done == 0 && extent.code() != ENOSPC) co_return extent.error();
    if (!extent) break;
    request.extents.push_back(*extent);
    done += extent->length;
  }
  // If this fails the extents stay: the shard may have taken them, and its reply been lost.
  if (done == 0) co_return done;
  CO_TRY(co_await client_.files.publish(request));
  const NodeId self = client_.rpc().self();
  if (store::primary_of(request.extents.back().segment) != self && !is_external(self))
    co_await release_replaced(request.inode, done, kMaxSpillBytes);
  co_return done;
}

/// Writes no further than the extent that is being replaced reaches, and to that extent's store.
Async<size_t> Contents::overwrite_when_full(metadata::Publish request, ByteView bytes) {
  const InodeId inode = request.inode;
  const Semaphore::Permit lock = co_await overcommit_lock_.acquire();
  metadata::Locate query{inode, request.offset.value_or(0), 1};
  if (!request.offset) {
    CO_TRY_LET(whole, co_await client_.ask(query));
    query.offset = whole.value.attributes.size;
  }
  query.length = std::min(bytes.size(), fabric::kMaxDataBytes);
  CO_TRY_LET(reply, co_await client_.ask(query));
  const std::vector<Mapping>& existing = reply.value.located.mappings;
  if (existing.empty() || existing.front().offset != query.offset ||
      metadata::is_unstaged(existing.front()))
    co_return size_t{0};
  const auto extent = co_await stores_.append_in_place_of(existing.front().extent, inode, bytes);
  if (!extent) co_return extent.code() == ENOSPC ? Result(size_t{0}) : extent.error();
  request.extents = {*extent};
  CO_TRY(co_await client_.files.publish(request));
  CO_TRY(co_await client_.files.flush(inode));
  co_await release_replaced(inode, extent->length, kMaxOvercommitBytes);
  co_return extent->length;
}

/// Counts the bytes `written`, and has the file's replaced bytes released each time that they add
/// up to `every`.
Task<> Contents::release_replaced(InodeId inode, uint64_t written, uint64_t every) {
  bytes_since_resolve_ += written;
  if (bytes_since_resolve_ < every) co_return;
  bytes_since_resolve_ = 0;
  const metadata::Resolve request{.inode = inode, .await_release = true};
  std::ignore = co_await client_.rpc().call(metadata::shard_of(inode), request);
}

Async<> Contents::allocate(InodeId inode, uint64_t offset, uint64_t length, Allocation what) {
  const uint64_t end = offset + length;
  client_.files.note_change(inode);
  if (what.punch) {
    const metadata::Allocate hole{.inode = inode, .hole_begin = offset, .hole_end = end};
    CO_TRY(co_await client_.ask(hole));
  }
  if (!what.reserve) co_return kDone;
  const Stores::Writing writing(stores_);
  std::vector<Mapping> unwritten_extents;
  Status done = co_await reserve_holes(inode, offset, end, unwritten_extents);
  for (bool last = false; done && !last;) {
    metadata::Allocate request{.inode = inode};
    const auto first =
        unwritten_extents.end() -
        static_cast<ptrdiff_t>(std::min(unwritten_extents.size(), kUnwrittenPerRequest));
    request.unwritten_extents.assign(first, unwritten_extents.end());
    unwritten_extents.erase(first, unwritten_extents.end());
    last = unwritten_extents.empty();
    if (last && what.grow) request.min_size = end;
    done = co_await client_.ask(request);
  }
  for (const Mapping& unused : unwritten_extents) co_await stores_.release(unused.extent);
  co_return done;
}

Async<> Contents::reserve_holes(InodeId inode, uint64_t offset, uint64_t end,
                                std::vector<Mapping>& unwritten_extents) {
  while (offset < end) {
    const metadata::Locate request{inode, offset, end - offset};
    CO_TRY_LET(reply, co_await client_.ask(request));
    for (const Mapping& taken : reply.value.located.mappings) {
      CO_TRY(co_await reserve(inode, offset, std::min(taken.offset, end), unwritten_extents));
      offset = taken.end();
    }
    CO_TRY(
        co_await reserve(inode, offset, std::min(reply.value.located.end, end), unwritten_extents));
    offset = reply.value.located.end;
  }
  co_return kDone;
}

Async<> Contents::reserve(InodeId inode, uint64_t offset, uint64_t end,
                          std::vector<Mapping>& unwritten_extents) {
  for (bool freed = false; offset < end;) {
    const auto unwritten = co_await stores_.reserve(inode, end - offset);
    if (unwritten) {
      offset = unwritten_extents.emplace_back(Mapping{offset, *unwritten}).end();
    } else if (unwritten.code() != ENOSPC || std::exchange(freed, true)) {
      co_return unwritten.error();
    } else {
      const bool more = co_await stores_.free_retained();
      freed = !more;
    }
  }
  co_return kDone;
}

Async<uint64_t> Contents::seek(InodeId inode, uint64_t offset, bool to_data,
                               metadata::SnapshotId snapshot) {
  return client_.ask(metadata::Seek{inode, offset, to_data, snapshot});
}

Async<> Contents::sync(InodeId inode, std::optional<Epoch> epoch) {
  fabric::Rpc& rpc = client_.rpc();
  const OpenFiles::Unsynced unsynced = client_.files.unsynced(inode);
  const Epoch since = epoch.value_or(unsynced.since.value_or(rpc.epoch()));
  CO_TRY(co_await client_.files.flush_and_check(inode));
  const bool protect = is_protected(inode) || inode == metadata::kFilesRoot;
  const Status stored = co_await stores_.sync(protect, since);
  if (!stored && stored.code() != kSomeDamage) co_return stored;
  // Only the shard can tell whether the damage is this file's.
  const metadata::SyncFile request{
      .inode = inode, .whole = !stored, .requester = client_.requester()};
  CO_TRY(co_await rpc.call(metadata::shard_of(inode), request));
  CO_TRY(rpc.check_intact(metadata::shard_of(inode), since));
  client_.files.note_synced(inode, unsynced);
  co_return kDone;
}

Task<std::optional<NodeId>> Contents::primary_at(InodeId inode, uint64_t offset,
                                                 metadata::SnapshotId snapshot) {
  const auto layout = co_await locate(inode, offset, 1, snapshot);
  if (!layout || layout->located.mappings.empty() ||
      metadata::is_unstaged(layout->located.mappings.front()))
    co_return std::nullopt;
  co_return store::primary_of(layout->located.mappings.front().extent.segment);
}

Task<std::optional<uint32_t>> Contents::find_checksum(InodeId inode, Range range,
                                                      metadata::SnapshotId snapshot) {
  const auto layout = co_await locate(inode, range.begin, range.size(), snapshot);
  if (!layout || layout->located.mappings.size() != 1) co_return std::nullopt;
  const Mapping& whole = layout->located.mappings.front();
  if (whole.extent.length != range.size() || metadata::is_unstaged(whole) ||
      !is_stored_on(client_.rpc().self(), whole))
    co_return std::nullopt;
  co_return stores_.own().checksum_of(whole.extent);
}

Async<stage::SegmentHandle> Contents::open_segment(InodeId inode, uint64_t offset) {
  CO_TRY_LET(layout, co_await locate(inode, offset, kMaxSegmentHandleBytes));
  const metadata::Located& located = layout.located;
  const auto local =
      std::ranges::find_if(located.mappings, std::bind_front(is_stored_on, client_.rpc().self()));
  if (local == located.mappings.end()) co_return stage::SegmentHandle{located.end - offset};
  if (local->offset > offset) co_return stage::SegmentHandle{local->offset - offset};
  CO_TRY_LET(file, co_await stores_.own().open_descriptor(local->extent));
  co_return stage::SegmentHandle{local->extent.length, std::move(file), local->extent.offset};
}

Async<store::Space> Contents::space() {
  const SumSpace request;
  co_return co_await client_.rpc().call(kLeader, request);
}

}  // namespace cistern::client
