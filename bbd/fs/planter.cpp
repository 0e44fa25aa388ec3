#include "bbd/fs/planter.hpp"

#include "bbd/fs/buffer_tree.hpp"
#include "bbd/meta/extent_map.hpp"
#include "bbd/meta/source_protocol.hpp"
#include "common/checksum.hpp"
#include "common/text.hpp"

namespace cistern::fs {

Async<> Planter::plant(InodeId directory, std::span<const stage::Cargo> cargoes) {
  std::vector<const stage::Cargo*> wanted;
  size_t total = 0;
  for (const stage::Cargo& cargo : cargoes) {
    if (!cargo.outcome) continue;
    wanted.push_back(&cargo);
    total += cargo.contents.size();
  }
  Bytes packed;
  packed.reserve(total);
  for (const stage::Cargo* cargo : wanted)
    packed.insert(packed.end(), cargo->contents.begin(), cargo->contents.end());

  const NodeId shard = meta::shard_of(directory);
  const meta::IssueInodes issue{directory, static_cast<uint32_t>(wanted.size())};
  CO_TRY_LET(inodes, co_await rpc_.call(shard, issue));
  const Stores::Writing writing(stores_);
  CO_TRY_LET(extents, co_await stores_.append_all(inodes, packed));

  meta::Plant request{directory, owner_};
  std::span<store::Extent> rest = extents;
  for (size_t index = 0; index < wanted.size(); ++index) {
    const stage::Copy& copy = wanted[index]->copy;
    request.files.push_back({name_of(copy.destination), inodes.at(index), copy.info.permissions,
                             copy.info.mtime_ns, fingerprint(copy.source),
                             meta::take_front(rest, wanted[index]->contents.size()),
                             source_to_keep(copy)});
  }
  co_return co_await rpc_.call(shard, request);
}

Async<> Planter::plant(InodeId directory, std::span<const stage::Promise> promises, bool cached) {
  const NodeId shard = meta::shard_of(directory);
  const meta::IssueInodes issue{directory, static_cast<uint32_t>(promises.size())};
  CO_TRY_LET(inodes, co_await rpc_.call(shard, issue));
  meta::Plant request{directory, owner_};
  for (size_t index = 0; index < promises.size(); ++index) {
    const stage::Copy& copy = promises[index].copy;
    meta::Seedling& file = request.files.emplace_back(
        meta::Seedling{.name = name_of(copy.destination),
                       .inode = inodes.at(index),
                       .permissions = copy.info.permissions,
                       .mtime_ns = copy.info.mtime_ns,
                       .origin = fingerprint(copy.source),
                       .source = source_of(copy.source, copy.info, cached)});
    for (const auto [begin, end] : promises[index].data) file.data.push_back({begin, end});
  }
  co_return co_await rpc_.call(shard, request);
}

/// A persistent buffer's members never read backing storage for a job.
std::optional<meta::Source> Planter::source_to_keep(const stage::Copy& copy) const {
  if (is_guest(rpc_.self()) || copy.info.kind != stage::Kind::kFile || !is_on_backing(copy.source))
    return std::nullopt;
  return source_of(copy.source, copy.info, false);
}

Async<> Planter::bind(const meta::Attributes& inode, const stage::Copy& copy) {
  const lazy::Bind request{inode.inode, inode.contents_ns, inode.ctime_ns,
                           source_of(copy.source, copy.info, true)};
  co_return co_await rpc_.call(meta::shard_of(inode.inode), request);
}

}  // namespace cistern::fs
