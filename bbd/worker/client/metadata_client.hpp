// One client of the buffer's metadata shards: its inode cache, its open files and its locks.
//
// The client behind a mount takes leases, and so also serves the shards' recalls and other
// callbacks. The client that staging uses takes none, and asks the shards every time.
#pragma once

#include "bbd/worker/client/file_locks.hpp"
#include "bbd/worker/client/open_files.hpp"
#include "bbd/worker/metadata/mount_protocol.hpp"

namespace cistern::client {

/// The names and attributes that a mount has let the kernel cache. fuse::KernelCacheTimeouts
/// implements it.
class KernelCache {
 public:
  virtual ~KernelCache() = default;

  /// Returns once the kernel has forgotten the recalled inode's attributes, and the recalled names
  /// in it.
  virtual Task<> forget(const metadata::Recall& recall) = 0;
  /// Returns once the kernel has forgotten all that it was allowed to cache before this call.
  virtual Task<> forget_all() = 0;
};

/// The kernel's page cache for a mount. fuse::Pages implements it.
class PageCache {
 public:
  virtual ~PageCache() = default;

  /// Has the kernel drop a range of a file's pages. False if the drop has begun but not finished.
  virtual Task<bool> drop(const metadata::DropPages& request) = 0;
};

/// Lets processes read or write files under this node's leases, without asking the client each
/// time. fuse::Interception implements it.
class LeaseUser {
 public:
  virtual ~LeaseUser() = default;

  /// Stops that for one file, or for all. Returns once what they have written is published.
  virtual Task<> give_up(std::optional<InodeId> inode) = 0;
};

/// Each View has one, which its Names and Contents share.
class MetadataClient {
 public:
  /// `batch_bytes` is the size of a batch of writes: see OpenFiles.
  MetadataClient(Clock& clock, fabric::Rpc& rpc, uint64_t batch_bytes)
      : cache(clock, rpc.self()), files(clock, rpc, cache, batch_bytes), locks(rpc), rpc_(rpc) {}

  /// Makes this client ask for leases from now on, and serve the shards' callbacks. Call it on only
  /// one of the clients that share an Rpc.
  void take_leases();
  /// `reclaim_hook` runs when a shard has restarted, after the open files and locks have been
  /// reclaimed. It is for other code that has state to send to that shard again.
  void on_reclaim_state(std::function<Task<>(NodeId)> reclaim_hook) {
    reclaim_hook_ = std::move(reclaim_hook);
  }
  /// Sets the parts of a mount that the shards' callbacks must reach too. All are null while there
  /// is no mount.
  void set_mount(KernelCache* kernel, PageCache* pages, LeaseUser* lease_user) {
    kernel_ = kernel;
    pages_ = pages;
    lease_user_ = lease_user;
  }

  /// This node if the client takes leases, and otherwise empty.
  [[nodiscard]] metadata::Requester requester() const { return requester_; }
  [[nodiscard]] fabric::Rpc& rpc() const { return rpc_; }

  /// Sends a request to the shard of its inode. This client's unsent writes to the inode go first.
  template <class Request>
  Async<typename Request::Reply> ask(Request request) {
    request.requester = requester_;
    if (files.has_unsent_writes(request.inode)) CO_TRY(co_await files.flush(request.inode));
    co_return co_await rpc_.call(metadata::shard_of(request.inode), request);
  }

  /// Returns one `part` of an inode from the cache. On a miss it sends a `Request`, and caches the
  /// reply if that has a lease.
  template <class Request, class T>
  Async<T> get_cached(InodeId inode, std::optional<T> CachedInode::* part) {
    if (const CachedInode* cached = cache.find(inode)) {
      if (const std::optional<T>& value = cached->*part) co_return *value;
    }
    const InodeCache::Ticket ticket = cache.ticket();
    const Request request{inode};
    CO_TRY_LET(reply, co_await ask(request));
    CachedInode* cached = cache.admit(inode, reply.lease, ticket, reply_weight(reply.value));
    if (cached == nullptr) co_return std::move(reply.value);
    if (!(cached->*part)) cached->*part = reply.value;
    co_return (cached->*part).value_or(reply.value);
  }

  InodeCache cache;
  OpenFiles files;
  FileLocks locks;

 private:
  static size_t reply_weight(const auto& value) {
    return wire::encode(value).size() / InodeCache::kItemBytes;
  }

  // The handlers of the shards' callbacks, which metadata/protocol.hpp describes.
  Async<> recall(const metadata::Recall& request);
  Async<bool> drop_pages(const metadata::DropPages& request);
  Async<> reclaim_state(const metadata::ReclaimState& request);
  Status revalidate_open_references(const metadata::RevalidateOpenReferences& request);
  Async<> flush_all(const metadata::FlushAll& request);

  fabric::Rpc& rpc_;
  metadata::Requester requester_;
  KernelCache* kernel_ = nullptr;
  PageCache* pages_ = nullptr;
  LeaseUser* lease_user_ = nullptr;
  std::function<Task<>(NodeId)> reclaim_hook_;
};

}  // namespace cistern::client
