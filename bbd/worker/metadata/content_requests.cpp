// ContentRequests: the handlers of the requests about a file's extents and size.
#include <algorithm>

#include "bbd/worker/metadata/content_requests.hpp"

namespace cistern::metadata {
namespace {

/// How many mappings past the requested range go into a reply that the requester will cache.
constexpr size_t kMappingsAhead = 256;
constexpr uint64_t kMinPageBytes = 4096;

uint64_t end_of(uint64_t offset, uint64_t length) {
  return offset + std::min(length, UINT64_MAX - offset);
}

/// Returns the whole pages in a written range. Only those count as newly cached, since a kernel
/// keeps a page that was written in part only if it had that page already.
Range whole_pages_in(Range range) {
  const uint64_t begin = divide_up(range.begin, kMinPageBytes) * kMinPageBytes;
  return {begin, std::max(begin, range.end / kMinPageBytes * kMinPageBytes)};
}

}  // namespace

ContentRequests::ContentRequests(Shard& shard, fabric::Rpc& rpc)
    : shard_(shard), self_(rpc.self()) {
  Service& service = rpc.service();
  service.add(this, &ContentRequests::publish);
  service.add(this, &ContentRequests::flush);
  service.add(this, &ContentRequests::locate);
  service.add(this, &ContentRequests::seek);
  service.add(this, &ContentRequests::allocate);
  service.add(this, &ContentRequests::find_uses);
  service.add(this, &ContentRequests::relocate);
}

/// Snapshots are read by staging alone, which takes no leases.
template <class Request>
Async<const Inode*> ContentRequests::admit_reading(const Request& request) {
  if (request.snapshot != SnapshotId{}) co_return shard_.snapshots().find(request.snapshot);
  co_return co_await admit(request.inode, InodeAccess::Kind::kRead, request.requester);
}

Result<Range> ContentRequests::place(const Publish& request, const Attributes& file) {
  TRY(shard_.check_room_for_extents());
  const uint64_t begin = request.offset.value_or(file.size);
  Range range{begin, begin};
  for (const store::Extent& extent : request.extents) {
    if (range.end > kMaxFileBytes - extent.length) return fail(EFBIG);
    range.end += extent.length;
  }
  if (request.mapped && shard_.page_caches().is_stale(request.inode, request.requester, range)) {
    return fail(EBUSY,
                "another node had changed the same pages. Give each node pages of its own, or use "
                "write(2)");
  }
  return range;
}

Async<Leased<Attributes>> ContentRequests::publish(const Publish& request) {
  const auto inode = co_await admit_extents(request.inode, InodeAccess::Kind::kWrite,
                                            request.requester, request.extents);
  const Result<Range> range = inode ? place(request, (*inode)->attributes) : inode.error();
  if (!range) co_return co_await refuse(range.error(), request.extents);
  const Attributes& attributes = (*inode)->attributes;
  Changes changes;
  for (uint64_t at = range->begin; const store::Extent& extent : request.extents)
    changes.emplace_back(PutExtent{request.inode, {std::exchange(at, at + extent.length), extent}});
  changes.emplace_back(PutInode{written(attributes, range->end, shard_.now_ns())});
  auto recorded = shard_.record_contents(request.inode, std::move(changes));

  PageCaches& pages = shard_.page_caches();
  Leased<Attributes> reply{attributes};
  // This node's own writes reach the shard for free, so it has no use for a lease unless it asks.
  const bool wants_lease = request.requester != self_ || request.extents.empty();
  if (wants_lease && !shard_.is_short_of_extents() &&
      pages.allows_write_lease(request.inode, request.requester))
    reply.lease = shard_.leases().grant_write_lease(attributes, request.requester);
  if (reply.lease == Lease::kWrite && request.requester)
    shard_.orphans().set_open_reference(request.inode, *request.requester, true);
  pages.note_use(request.inode, request.requester, whole_pages_in(*range), reply.lease);
  co_await pages.invalidate(request.inode, request.requester, *range);
  CO_TRY(co_await recorded);
  co_return reply;
}

Async<Leased<uint64_t>> ContentRequests::flush(const Flush& request) {
  CO_TRY_LET(inode, shard_.state().find_file(request.inode));
  Changes changes;
  if (inode->attributes.contents_ns != request.written_ns) {
    if (shard_.is_ready() && shard_.leases().writer(request.inode) != request.node)
      co_return fail(ESTALE);
    uint64_t end = 0;
    for (const Mapping& mapping : request.mappings) {
      changes.emplace_back(PutExtent{request.inode, mapping});
      end = std::max(end, mapping.end());
    }
    changes.emplace_back(PutInode{written(inode->attributes, end, request.written_ns)});
  }
  auto recorded = shard_.record_contents(request.inode, std::move(changes));
  const Leased<uint64_t> reply{inode->attributes.stored_bytes,
                               shard_.is_short_of_extents() ? Lease::kNone : Lease::kWrite};
  // Under a write lease no other node has pages, so the others only need to learn the size.
  co_await shard_.page_caches().invalidate(request.inode, request.node, {});
  CO_TRY(co_await recorded);
  co_return reply;
}

Async<Leased<Layout>> ContentRequests::locate(const Locate& request) {
  CO_TRY_LET(inode, co_await admit_reading(request));
  if (inode->sync.has_unreported_error)
    co_return fail(EIO, "its last writes were corrupted on a device");
  const uint64_t end = end_of(request.offset, request.length);
  Leased<Layout> reply{
      {inode->attributes, inode->extents.locate(request.offset, end, kMappingsPerReply)},
      shard_.leases().grant_read_lease(inode->attributes, request.requester)};
  shard_.page_caches().note_use(request.inode, request.requester, {request.offset, end},
                                reply.lease);
  Located& located = reply.value.located;
  if (reply.lease != Lease::kNone && request.requester != self_ && located.end == end) {
    located = inode->extents.locate(request.offset, kMaxFileBytes,
                                    located.mappings.size() + kMappingsAhead);
  }
  co_return reply;
}

Async<uint64_t> ContentRequests::seek(const Seek& request) {
  CO_TRY_LET(inode, co_await admit_reading(request));
  const uint64_t size = inode->attributes.size;
  if (request.offset >= size) co_return fail(ENXIO);
  uint64_t found = request.to_data ? size : request.offset;
  inode->extents.visit(request.offset, size, [&](const Mapping& mapping) {
    const bool unwritten = store::is_unwritten(mapping.extent.segment);
    if (request.to_data) {
      if (!unwritten) found = mapping.offset;
      return unwritten;
    }
    if (unwritten || mapping.offset != found) return false;
    found = mapping.end();
    return true;
  });
  if (request.to_data && found == size) co_return fail(ENXIO);
  co_return found;
}

Async<> ContentRequests::allocate(const Allocate& request) {
  Garbage unwritten_extents;
  for (const Mapping& unwritten : request.unwritten_extents)
    unwritten_extents.push_back(unwritten.extent);
  auto inode = co_await admit_extents(request.inode, InodeAccess::Kind::kChange, request.requester,
                                      unwritten_extents);
  if (inode && !request.unwritten_extents.empty()) {
    if (const Status room = shard_.check_room_for_extents(); !room) inode = room.error();
  }
  if (!inode) co_return co_await refuse(inode.error(), unwritten_extents);
  Garbage unused;
  const Attributes& before = (*inode)->attributes;
  Changes changes{PutInode{written(before, request.min_size, shard_.now_ns())},
                  EraseExtents{request.inode, request.hole_begin, request.hole_end}};
  for (const Mapping& unwritten : request.unwritten_extents) {
    for (const Mapping& part : (*inode)->extents.fit_into_holes(unwritten, unused)) {
      changes.emplace_back(PutExtent{request.inode, part});
    }
  }
  auto recorded = shard_.record_contents(request.inode, std::move(changes), std::move(unused));
  const Range hole{request.hole_begin, request.hole_end};
  co_await shard_.page_caches().invalidate(request.inode, request.requester, hole);
  co_return co_await recorded;
}

Result<Uses> ContentRequests::find_uses(const FindUses& request) {
  std::vector<Use> uses;
  Garbage retained;
  const auto is_in_segment = [&](const store::Extent& one) {
    return one.segment == request.segment;
  };
  for (const auto extents : pending_extents_)
    std::ranges::copy_if(extents, std::back_inserter(retained), is_in_segment);
  for (const InodeId id : request.inodes) {
    const auto inode = shard_.state().inodes.find(id);
    if (inode == shard_.state().inodes.end()) continue;
    const uint64_t from = id == request.inodes.front() ? request.offset : 0;
    inode->second.extents.visit(from, UINT64_MAX, [&](const Mapping& mapping) {
      if (uses.size() == kMappingsPerReply) return false;
      if (mapping.extent.segment == request.segment) uses.push_back({id, mapping});
      return true;
    });
    std::ranges::copy_if(extents_of(shard_.state().undos_of(id)), std::back_inserter(retained),
                         is_in_segment);
  }
  return Uses{std::move(uses), std::move(retained)};
}

Async<> ContentRequests::relocate(const Relocate& request) {
  Changes changes;
  Garbage unused;
  for (const Move& move : request.moves) {
    const Mapping& original = move.from.mapping;
    const Mapping copy{original.offset, move.to};
    uint64_t at = copy.offset;
    if (const auto inode = shard_.state().find(move.from.inode)) {
      (*inode)->extents.visit(copy.offset, copy.end(), [&](const Mapping& present) {
        if (present != clip(original, present.offset, present.end())) return true;
        if (at < present.offset) unused.push_back(clip(copy, at, present.offset).extent);
        changes.emplace_back(PutExtent{move.from.inode, clip(copy, present.offset, present.end())});
        at = present.end();
        return true;
      });
    }
    if (at < copy.end()) unused.push_back(clip(copy, at, copy.end()).extent);
  }
  // A load replaces unstaged extents, which are not released. So the journal needs no sync first: a
  // loss of power would only make them unstaged again.
  if (!request.moves.empty() && is_unstaged(request.moves.front().from.mapping))
    return shard_.record(changes, std::move(unused));
  return shard_.record_durably(changes, std::move(unused));
}

Async<const Inode*> ContentRequests::admit(InodeId file, InodeAccess::Kind kind,
                                           Requester requester) {
  CO_TRY(co_await shard_.admit_loaded(file, kind, requester,
                                      kind == InodeAccess::Kind::kRead ? 0 : UINT64_MAX));
  co_return shard_.state().find_file(file);
}

Async<const Inode*> ContentRequests::admit_extents(InodeId file, InodeAccess::Kind kind,
                                                   Requester requester,
                                                   std::span<const store::Extent> extents) {
  const auto noted = pending_extents_.insert(pending_extents_.end(), extents);
  auto admitted = co_await admit(file, kind, requester);
  pending_extents_.erase(noted);
  co_return admitted;
}

Task<Error> ContentRequests::refuse(Error error, Garbage extents) {
  const Changes none;
  std::ignore = co_await shard_.record(none, std::move(extents));
  co_return error;
}

}  // namespace cistern::metadata
