#include "bbd/fs/contents.hpp"

#include <algorithm>

namespace cistern::fs {

using fabric::kMaxDataBytes;
using meta::shard_of;

constexpr uint64_t kLoanBytes = 64 * kMiB;

Async<size_t> Contents::read(InodeId inode, uint64_t offset, ByteSpan into) {
  size_t done = 0;
  std::vector<meta::Mapping> stale;
  while (done < into.size()) {
    const meta::Locate request{inode, offset + done, std::min(into.size() - done, kMaxDataBytes)};
    CO_TRY_LET(located, co_await rpc_.call(shard_of(inode), request));
    const ByteSpan part = into.subspan(done, located.end - request.offset);
    if (part.empty()) break;
    const Status filled = co_await fill(located, request.offset, part);
    if (filled) {
      done += part.size();
      if (located.at_end_of_file) break;
    } else if (filled.code() != ESTALE) {
      co_return filled.error();
    } else if (std::exchange(stale, located.mappings) == located.mappings) {
      co_return fail(EIO, "part of a file is missing from the store");
    }  // Otherwise a write replaced the bytes under this read: look again.
  }
  co_return done;
}

Async<> Contents::fill(const meta::Located& located, uint64_t offset, ByteSpan into) {
  size_t filled = 0;
  for (const meta::Mapping& mapping : located.mappings) {
    const size_t start = mapping.offset - offset;
    std::ranges::fill(into.subspan(filled, start - filled), std::byte{0});
    const ByteSpan target = into.subspan(start, mapping.extent.length);
    filled = start + target.size();

    const NodeId node = store::holder_of(mapping.extent.segment);
    if (node == rpc_.self()) {
      CO_TRY(co_await store_.read_into(mapping.extent, target));
      continue;
    }
    const store::Read request{mapping.extent};
    CO_TRY_LET(bytes, co_await rpc_.call(node, request));
    if (bytes.size() != target.size()) co_return fail(EBADMSG);
    std::ranges::copy(bytes, target.begin());
  }
  std::ranges::fill(into.subspan(filled), std::byte{0});
  co_return kDone;
}

Async<size_t> Contents::write(InodeId inode, std::optional<uint64_t> offset, ByteView bytes) {
  meta::Publish request{inode, offset, {}};
  size_t done = 0;
  while (done < bytes.size()) {
    const auto extent = co_await append(bytes.subspan(done));
    if (!extent && done == 0) co_return extent.error();
    if (!extent) break;
    request.extents.push_back(*extent);
    done += extent->length;
  }
  if (done == 0) co_return done;
  // If this fails the extents stay: the shard may have taken them, and only its answer be lost.
  CO_TRY(co_await rpc_.call(shard_of(inode), request));
  co_return done;
}

Async<store::Extent> Contents::append(ByteView bytes) {
  const auto extent = co_await append_anywhere(bytes);
  if (extent.code() != ENOSPC) co_return extent;
  const meta::Reclaim request;
  const auto reclaimed = co_await rpc_.call_all(request);
  if (!reclaimed || std::ranges::count(*reclaimed, true) == 0) co_return extent;
  co_return co_await append_anywhere(bytes);
}

Async<store::Extent> Contents::append_anywhere(ByteView bytes) {
  store::Append request{bytes};
  auto extent = co_await store_.append(request);
  request.bytes = bytes.first(std::min(bytes.size(), kMaxDataBytes));
  const uint32_t peers = rpc_.node_count() - 1;
  const uint32_t first = spill_distance_;
  for (uint32_t tried = 0; extent.code() == ENOSPC && tried < peers; ++tried) {
    const uint32_t distance = 1 + ((first - 1 + tried) % peers);
    extent = co_await rpc_.call(NodeId{(raw(rpc_.self()) + distance) % rpc_.node_count()}, request);
    if (extent) spill_distance_ = distance;
  }
  if (extent) written_to_.insert(store::holder_of(extent->segment));
  co_return extent;
}

Async<> Contents::sync(InodeId inode) {
  const store::Sync data;
  const meta::Sync metadata;
  const std::set<NodeId> holders = written_to_;
  for (const NodeId node : holders) CO_TRY(co_await rpc_.call(node, data));
  co_return co_await rpc_.call(shard_of(inode), metadata);
}

Task<std::optional<NodeId>> Contents::holder(InodeId inode, uint64_t offset) {
  const meta::Locate request{inode, offset, 1};
  const auto located = co_await rpc_.call(shard_of(inode), request);
  if (!located || located->mappings.empty()) co_return std::nullopt;
  co_return store::holder_of(located->mappings.front().extent.segment);
}

Async<stage::Loan> Contents::lend(InodeId inode, uint64_t offset) {
  const meta::Locate request{inode, offset, kLoanBytes};
  CO_TRY_LET(located, co_await rpc_.call(shard_of(inode), request));
  const auto local = std::ranges::find(located.mappings, rpc_.self(), [](const auto& mapping) {
    return store::holder_of(mapping.extent.segment);
  });
  if (local == located.mappings.end()) co_return stage::Loan{located.end - offset};
  if (local->offset > offset) co_return stage::Loan{local->offset - offset};
  CO_TRY_LET(file, co_await store_.lend(local->extent));
  co_return stage::Loan{local->extent.length, std::move(file), local->extent.offset};
}

Async<store::Space> Contents::space() {
  const store::GetSpace request;
  CO_TRY_LET(shares, co_await rpc_.call_all(request));
  store::Space total;
  for (const store::Space& share : shares) {
    total.capacity_bytes += share.capacity_bytes;
    total.used_bytes += share.used_bytes;
  }
  co_return total;
}

}  // namespace cistern::fs
