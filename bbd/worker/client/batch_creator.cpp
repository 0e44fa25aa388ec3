#include "bbd/worker/client/batch_creator.hpp"

#include "bbd/worker/client/buffer_tree.hpp"
#include "bbd/worker/metadata/extent_map.hpp"
#include "bbd/worker/metadata/source_protocol.hpp"
#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/system/io_buffer.hpp"

namespace cistern::client {

Async<> BatchCreator::create_batch(InodeId directory, std::span<const stage::Payload> payloads) {
  std::vector<const stage::Payload*> wanted;
  size_t total = 0;
  for (const stage::Payload& payload : payloads) {
    if (!payload.outcome) continue;
    wanted.push_back(&payload);
    total += payload.contents.size();
  }
  const IoBytes packed(total);
  co_await rpc_.lanes().run([&] {
    ByteSpan rest = packed;
    for (const stage::Payload* payload : wanted) {
      copy_bytes(payload->contents, rest);
      rest = rest.subspan(payload->contents.size());
    }
    return kDone;
  });
  const SharedBytes shared = packed.shared();

  const NodeId shard = metadata::shard_of(directory);
  const metadata::IssueInodes issue{directory, static_cast<uint32_t>(wanted.size())};
  CO_TRY_LET(inodes, co_await rpc_.call(shard, issue));
  const Stores::Writing writing(stores_);
  CO_TRY_LET(extents, co_await stores_.append_all(inodes, shared));

  metadata::CreateBatch request{directory, owner_};
  std::span<store::Extent> rest = extents;
  for (size_t index = 0; index < wanted.size(); ++index) {
    const stage::Copy& copy = wanted[index]->copy;
    request.files.push_back({name_of(copy.destination), inodes.at(index), copy.info.permissions,
                             copy.info.mtime_ns, fingerprint(copy.source),
                             metadata::take_front(rest, wanted[index]->contents.size()),
                             source_to_keep(copy)});
  }
  co_return co_await rpc_.call(shard, request);
}

Async<> BatchCreator::create_batch(InodeId directory, std::span<const stage::Stub> stubs,
                                   bool cached) {
  const NodeId shard = metadata::shard_of(directory);
  const metadata::IssueInodes issue{directory, static_cast<uint32_t>(stubs.size())};
  CO_TRY_LET(inodes, co_await rpc_.call(shard, issue));
  metadata::CreateBatch request{directory, owner_};
  for (size_t index = 0; index < stubs.size(); ++index) {
    const stage::Copy& copy = stubs[index].copy;
    metadata::NewFile& file = request.files.emplace_back(
        metadata::NewFile{.name = name_of(copy.destination),
                          .inode = inodes.at(index),
                          .permissions = copy.info.permissions,
                          .mtime_ns = copy.info.mtime_ns,
                          .origin = fingerprint(copy.source),
                          .source = source_of(copy.source, copy.info, cached)});
    for (const auto [begin, end] : stubs[index].data) file.data.push_back({begin, end});
  }
  co_return co_await rpc_.call(shard, request);
}

std::optional<metadata::Source> BatchCreator::source_to_keep(const stage::Copy& copy) const {
  if (is_external(rpc_.self()) || copy.info.kind != stage::Kind::kFile || !copy.source.on_backing())
    return std::nullopt;
  return source_of(copy.source, copy.info, false);
}

Async<> BatchCreator::bind(const metadata::Attributes& inode, const stage::Copy& copy) {
  const lazy::Bind request{inode.inode, inode.contents_ns, inode.ctime_ns,
                           source_of(copy.source, copy.info, true)};
  co_return co_await rpc_.call(metadata::shard_of(inode.inode), request);
}

}  // namespace cistern::client
