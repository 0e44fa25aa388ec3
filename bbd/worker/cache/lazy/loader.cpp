#include "bbd/worker/cache/lazy/loader.hpp"

#include <algorithm>

#include "bbd/worker/cache/lazy/evictor.hpp"
#include "bbd/worker/client/buffer_tree.hpp"
#include "bbd/worker/metadata/extent_map.hpp"
#include "common/system/io_buffer.hpp"
#include "stage/copy/work_item.hpp"

namespace cistern::lazy {
namespace {

constexpr size_t kConcurrentLoads = 8;

stage::Copy copy_from(const metadata::Source& source) {
  return {.source = client::location_of(source), .info = client::info_of(source)};
}

bool is_small_file(const LoadItem& item) {
  return item.mapping.extent.length == item.source.size &&
         item.source.size <= stage::kSmallFileBytes;
}

Status explain_error(const LoadItem& item, const Status& read) {
  if (read.code() != ESTALE && read.code() != ENOENT) return read;
  return fail(ESTALE, "{} was changed or removed before the buffer could fetch what it lacks of it",
              quote(item.source.path));
}

/// Puts a small file's bytes at the start of `into`, and cuts them off it.
Status take_loaded(const LoadItem& item, const stage::Payload& payload, ByteSpan& into) {
  TRY(payload.outcome);
  if (payload.contents.size() != item.mapping.extent.length) return fail(ESTALE);
  copy_bytes(payload.contents, into);
  into = into.subspan(payload.contents.size());
  return kDone;
}

}  // namespace

Loader::Loader(const stage::Context& staging, fabric::Rpc& rpc, client::Stores& stores)
    : rpc_(rpc),
      stores_(stores),
      backing_(staging.trees.backing()),
      copy_pool_(staging.copy_pool),
      loads_(staging.clock, kConcurrentLoads) {
  rpc.service().add(this, &Loader::load);
  stores.read_source = std::bind_front(&Loader::read_for_client, this);
}

Async<> Loader::read_through(const LoadItem& item, ByteSpan into) {
  CO_TRY(co_await throttle(into.size(), false));
  const Semaphore::Permit permit = co_await loads_.acquire();
  const stage::StreamSlot stream = co_await copy_pool_.take_stream(stage::Purpose::kFetch);
  CO_TRY(explain_error(item, co_await read(item, into)));
  bytes_read_ += into.size();
  co_return kDone;
}

Async<bool> Loader::read_for_client(InodeId inode, const metadata::Source& source,
                                    const metadata::Mapping& unstaged, ByteSpan into) {
  NoteUnreadable request{{inode, source, unstaged}};
  request.outcome = co_await read_through(request.item, into);
  if (request.outcome) co_return true;
  CO_TRY(co_await rpc_.call(metadata::shard_of(inode), request));
  co_return false;
}

Async<Load::Reply> Loader::load(const Load& request) {
  const Semaphore::Permit permit = co_await loads_.acquire();
  uint64_t length = 0;
  for (const LoadItem& item : request.items) length += item.mapping.extent.length;
  const IoBytes room(length);
  ByteSpan rest = room;
  Load::Reply outcomes = co_await read_all(request.items, rest);
  const SharedBytes bytes = room.shared().slice(0, length - rest.size());
  bytes_read_ += bytes.size();
  std::vector<LoadItem> got;
  for (size_t index = 0; index < outcomes.size(); ++index) {
    if (outcomes[index]) got.push_back(request.items[index]);
  }
  if (!got.empty()) CO_TRY(co_await store_loaded(got, bytes));
  co_return outcomes;
}

/// Consecutive small files are read in one batch.
Task<Load::Reply> Loader::read_all(std::span<const LoadItem> items, ByteSpan& into) {
  const stage::StreamSlot stream = co_await copy_pool_.take_stream(stage::Purpose::kFetch);
  Load::Reply outcomes;
  while (!items.empty()) {
    stage::Tree& tree = backing_.of(client::location_of(items.front().source));
    std::vector<stage::Payload> payloads;
    for (const LoadItem& item : items) {
      if (!is_small_file(item) || &backing_.of(client::location_of(item.source)) != &tree) break;
      payloads.push_back({copy_from(item.source)});
    }
    if (payloads.empty()) {
      const size_t length = items.front().mapping.extent.length;
      const Status done = co_await read(items.front(), into.first(length));
      if (done) into = into.subspan(length);
      outcomes.push_back(explain_error(items.front(), done));
      items = items.subspan(1);
      continue;
    }
    co_await tree.load(payloads);
    co_await rpc_.lanes().run([&] {
      for (const stage::Payload& payload : payloads) {
        outcomes.push_back(explain_error(items.front(), take_loaded(items.front(), payload, into)));
        items = items.subspan(1);
      }
      return kDone;
    });
  }
  co_return outcomes;
}

Async<> Loader::read(const LoadItem& item, ByteSpan into) const {
  const stage::Copy copy = copy_from(item.source);
  co_return co_await stage::read_unchanged(backing_.of(copy.source), copy, item.mapping.offset,
                                           into);
}

Async<> Loader::store_loaded(std::span<const LoadItem> items, const SharedBytes& bytes) {
  std::vector<InodeId> owners;
  for (const LoadItem& item : items) {
    if (owners.empty() || owners.back() != item.inode) owners.push_back(item.inode);
  }
  const client::Stores::Writing writing(stores_);
  const Epoch epoch = rpc_.epoch();
  auto extents = co_await stores_.append_all(owners, bytes);
  for (bool freed = true; extents.code() == ENOSPC && freed;) {
    freed = co_await evict_everywhere(rpc_);
    extents = co_await stores_.append_all(owners, bytes);
  }
  CO_TRY(extents);
  // Until now the bytes were safe in their source. They are synced before the files refer to them,
  // so that they are never less safe.
  const Status synced = co_await stores_.sync(is_protected(owners.front()), epoch);
  // If the damaged blocks are among these, a reader fetches them again.
  if (!synced && synced.code() != client::kSomeDamage) {
    for (const store::Extent& unused : *extents) co_await stores_.release(unused);
    co_return synced;
  }

  metadata::Relocate request;
  std::span<store::Extent> rest = *extents;
  for (const LoadItem& item : items) {
    uint64_t at = item.mapping.offset;
    for (const store::Extent& extent : metadata::take_front(rest, item.mapping.extent.length)) {
      request.moves.push_back({{item.inode, clip(item.mapping, at, at + extent.length)}, extent});
      at += extent.length;
    }
  }
  co_return co_await rpc_.call(metadata::shard_of(owners.front()), request);
}

}  // namespace cistern::lazy
