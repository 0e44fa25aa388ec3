// One user of the buffer's shards: a node's mount, which gets leases, or its staging, which does
// not.
#pragma once

#include "bbd/worker/client/file_locks.hpp"
#include "bbd/worker/client/open_files.hpp"

namespace cistern::client {

/// What a mount has let its kernel remember.
class KernelCache {
 public:
  virtual ~KernelCache() = default;

  /// Returns once it has forgotten the inode's attributes, and these names in it.
  virtual Task<> forget(const metadata::Recall& recall) = 0;
  virtual Task<> forget_all() = 0;
};

class PageCache {
 public:
  virtual ~PageCache() = default;

  virtual Task<bool> drop(const metadata::DropPages& request) = 0;
};

class MetadataClient {
 public:
  MetadataClient(Clock& clock, fabric::Rpc& rpc, uint64_t batch_bytes)
      : cache(clock, rpc.self()), files(clock, rpc, cache, batch_bytes), locks(rpc), rpc_(rpc) {}

  /// From here on it asks for leases, and answers their recalls. A worker has one such.
  void take_leases();
  /// For whoever else has something to tell a shard that has restarted.
  void on_reclaim_state(std::function<Task<>(NodeId)> answer) { answer_ = std::move(answer); }
  void set_kernel(KernelCache* kernel, PageCache* pages) {
    kernel_ = kernel;
    pages_ = pages;
  }

  [[nodiscard]] metadata::Requester requester() const { return requester_; }
  [[nodiscard]] fabric::Rpc& rpc() const { return rpc_; }

  /// Asks the shard of the request's inode, which by then has all that was written here.
  template <class Request>
  Async<typename Request::Reply> ask(Request request) {
    request.requester = requester_;
    if (files.owes_writes(request.inode)) CO_TRY(co_await files.flush(request.inode));
    co_return co_await rpc_.call(metadata::shard_of(request.inode), request);
  }

  /// The answer to a request, from the cache if it is there.
  template <class Request, class T>
  Async<T> remembered(InodeId inode, std::optional<T> CachedInode::* part) {
    if (const CachedInode* known = cache.find(inode)) {
      if (const std::optional<T>& value = known->*part) co_return *value;
    }
    const InodeCache::Ticket ticket = cache.ticket();
    const Request request{inode};
    CO_TRY_LET(reply, co_await ask(request));
    CachedInode* known = cache.admit(inode, reply.lease, ticket, reply_weight(reply.value));
    if (known == nullptr) co_return std::move(reply.value);
    if (!(known->*part)) known->*part = reply.value;
    co_return (known->*part).value_or(reply.value);
  }

  InodeCache cache;
  OpenFiles files;
  FileLocks locks;

 private:
  static size_t reply_weight(const auto& value) {
    return wire::encode(value).size() / InodeCache::kItemBytes;
  }

  Async<> recall(const metadata::Recall& request);
  Async<bool> drop_pages(const metadata::DropPages& request);
  Async<> reclaim_state(const metadata::ReclaimState& request);
  Status revalidate_open_references(const metadata::RevalidateOpenReferences& request);
  Async<> flush_all(const metadata::FlushAll& request);

  fabric::Rpc& rpc_;
  metadata::Requester requester_;
  KernelCache* kernel_ = nullptr;
  PageCache* pages_ = nullptr;
  std::function<Task<>(NodeId)> answer_;
};

}  // namespace cistern::client
