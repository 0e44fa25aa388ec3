#include "bbd/worker/cache/lazy/loader.hpp"

#include <algorithm>

#include "bbd/worker/cache/lazy/evictor.hpp"
#include "bbd/worker/client/buffer_tree.hpp"
#include "bbd/worker/metadata/extent_map.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::lazy {
namespace {

constexpr size_t kConcurrentLoads = 8;

stage::Copy copy_from(const metadata::Source& source) {
  return {.source = client::location_of(source), .info = client::info_of(source)};
}

bool is_small_file(const Want& want) {
  return want.unstaged.extent.length == want.source.size &&
         want.source.size <= stage::kSmallFileBytes;
}

Status explained(const Want& want, const Status& read) {
  if (read.code() != ESTALE && read.code() != ENOENT) return read;
  return fail(ESTALE, "{} was changed or removed before the buffer could fetch what it lacks of it",
              quote(want.source.path));
}

}  // namespace

Loader::Loader(const stage::Context& staging, fabric::Rpc& rpc, client::Stores& stores)
    : rpc_(rpc),
      stores_(stores),
      backing_(staging.trees.backing()),
      copy_pool_(staging.copy_pool),
      loads_(staging.clock, kConcurrentLoads) {
  rpc.service().add(this, &Loader::load);
}

Async<Bytes> Loader::read_through(const Want& want) {
  const Semaphore::Permit permit = co_await loads_.acquire();
  const stage::StreamSlot stream = co_await copy_pool_.take_stream(stage::Purpose::kFetch);
  Bytes bytes(want.unstaged.extent.length);
  CO_TRY(explained(want, co_await read(want, bytes)));
  bytes_read_ += bytes.size();
  co_return bytes;
}

Async<Load::Reply> Loader::load(const Load& request) {
  const Semaphore::Permit permit = co_await loads_.acquire();
  Bytes bytes;
  Load::Reply outcomes = co_await read_all(request.wants, bytes);
  bytes_read_ += bytes.size();
  std::vector<Want> got;
  for (size_t index = 0; index < outcomes.size(); ++index) {
    if (outcomes[index]) got.push_back(request.wants[index]);
  }
  if (!got.empty()) CO_TRY(co_await keep(got, bytes));
  co_return outcomes;
}

/// Small files that follow each other are read in one go.
Task<Load::Reply> Loader::read_all(std::span<const Want> wants, Bytes& into) {
  const stage::StreamSlot stream = co_await copy_pool_.take_stream(stage::Purpose::kFetch);
  Load::Reply outcomes;
  while (!wants.empty()) {
    stage::Tree& tree = backing_.of(client::location_of(wants.front().source));
    std::vector<stage::Payload> payloads;
    for (const Want& want : wants) {
      if (!is_small_file(want) || &backing_.of(client::location_of(want.source)) != &tree) break;
      payloads.push_back({copy_from(want.source)});
    }
    if (payloads.empty()) {
      const size_t before = into.size();
      into.resize(before + wants.front().unstaged.extent.length);
      const Status done = co_await read(wants.front(), ByteSpan(into).subspan(before));
      if (!done) into.resize(before);
      outcomes.push_back(explained(wants.front(), done));
      wants = wants.subspan(1);
      continue;
    }
    co_await tree.load(payloads);
    for (const stage::Payload& payload : payloads) {
      if (payload.outcome)
        into.insert(into.end(), payload.contents.begin(), payload.contents.end());
      outcomes.push_back(explained(wants.front(), payload.outcome));
      wants = wants.subspan(1);
    }
  }
  co_return outcomes;
}

Async<> Loader::read(const Want& want, ByteSpan into) const {
  const stage::Copy copy = copy_from(want.source);
  co_return co_await stage::read_unchanged(backing_.of(copy.source), copy, want.unstaged.offset,
                                           into);
}

Async<> Loader::keep(std::span<const Want> wants, ByteView bytes) {
  std::vector<InodeId> owners;
  for (const Want& want : wants) {
    if (owners.empty() || owners.back() != want.inode) owners.push_back(want.inode);
  }
  const client::Stores::Writing writing(stores_);
  const Epoch epoch = rpc_.epoch();
  auto extents = co_await stores_.append_all(owners, bytes);
  for (bool freed = true; extents.code() == ENOSPC && freed;) {
    freed = co_await evict_everywhere(rpc_);
    extents = co_await stores_.append_all(owners, bytes);
  }
  CO_TRY(extents);
  // Until now the bytes were safe in their source, and they must never be less so.
  const Status synced = co_await stores_.sync(is_protected(owners.front()), epoch);
  if (!synced &&
      synced.code() != client::kSomeDamage) {  // If the damage is ours, a reader refetches.
    for (const store::Extent& unused : *extents) co_await stores_.release(unused);
    co_return synced;
  }

  metadata::Relocate request;
  std::span<store::Extent> rest = *extents;
  for (const Want& want : wants) {
    uint64_t at = want.unstaged.offset;
    for (const store::Extent& extent : metadata::take_front(rest, want.unstaged.extent.length)) {
      request.moves.push_back({{want.inode, clip(want.unstaged, at, at + extent.length)}, extent});
      at += extent.length;
    }
  }
  co_return co_await rpc_.call(metadata::shard_of(owners.front()), request);
}

}  // namespace cistern::lazy
