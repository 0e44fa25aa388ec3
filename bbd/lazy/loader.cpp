#include "bbd/lazy/loader.hpp"

#include <algorithm>

#include "bbd/fs/buffer_tree.hpp"
#include "bbd/lazy/evictor.hpp"
#include "bbd/meta/extent_map.hpp"
#include "stage/piece.hpp"

namespace cistern::lazy {
namespace {

constexpr size_t kConcurrentLoads = 8;

stage::Copy copy_from(const meta::Source& source) {
  return {.source = source.path, .info = fs::info_of(source)};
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

Loader::Loader(const stage::Context& staging, fabric::Rpc& rpc, fs::Stores& stores)
    : rpc_(rpc),
      stores_(stores),
      backing_(staging.trees.backing),
      crew_(staging.crew),
      turns_(staging.clock, kConcurrentLoads) {
  rpc.service().add(this, &Loader::load);
}

Async<Bytes> Loader::read_through(const Want& want) {
  const Semaphore::Permit turn = co_await turns_.acquire();
  const stage::Stream stream = co_await crew_.take_stream(stage::Purpose::kFetch);
  Bytes bytes(want.unstaged.extent.length);
  CO_TRY(explained(want, co_await read(want, bytes)));
  bytes_read_ += bytes.size();
  co_return bytes;
}

Async<Load::Reply> Loader::load(const Load& request) {
  const Semaphore::Permit turn = co_await turns_.acquire();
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
  const stage::Stream stream = co_await crew_.take_stream(stage::Purpose::kFetch);
  Load::Reply outcomes;
  while (!wants.empty()) {
    stage::Tree& tree = backing_.of(wants.front().source.path);
    std::vector<stage::Cargo> cargoes;
    for (const Want& want : wants) {
      if (!is_small_file(want) || &backing_.of(want.source.path) != &tree) break;
      cargoes.push_back({copy_from(want.source)});
    }
    if (cargoes.empty()) {
      const size_t before = into.size();
      into.resize(before + wants.front().unstaged.extent.length);
      const Status done = co_await read(wants.front(), ByteSpan(into).subspan(before));
      if (!done) into.resize(before);
      outcomes.push_back(explained(wants.front(), done));
      wants = wants.subspan(1);
      continue;
    }
    co_await tree.load(cargoes);
    for (const stage::Cargo& cargo : cargoes) {
      if (cargo.outcome) into.insert(into.end(), cargo.contents.begin(), cargo.contents.end());
      outcomes.push_back(explained(wants.front(), cargo.outcome));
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
  const fs::Stores::Writing writing(stores_);
  const Epoch epoch = rpc_.epoch();
  auto extents = co_await stores_.append_all(owners, bytes);
  for (bool freed = true; extents.code() == ENOSPC && freed;) {
    freed = co_await evict_everywhere(rpc_);
    extents = co_await stores_.append_all(owners, bytes);
  }
  CO_TRY(extents);
  // Until now the bytes were safe in their source, and they must never be less so.
  const Status synced = co_await stores_.sync(is_protected(owners.front()), epoch);
  if (!synced && synced.code() != fs::kSomeDamage) {  // If the damage is ours, a reader refetches.
    for (const store::Extent& unused : *extents) co_await stores_.release(unused);
    co_return synced;
  }

  meta::Relocate request;
  std::span<store::Extent> rest = *extents;
  for (const Want& want : wants) {
    uint64_t at = want.unstaged.offset;
    for (const store::Extent& extent : meta::take_front(rest, want.unstaged.extent.length)) {
      request.moves.push_back({{want.inode, clip(want.unstaged, at, at + extent.length)}, extent});
      at += extent.length;
    }
  }
  co_return co_await rpc_.call(meta::shard_of(owners.front()), request);
}

}  // namespace cistern::lazy
