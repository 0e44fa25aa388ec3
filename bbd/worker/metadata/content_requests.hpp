// The handlers of the requests in protocol.hpp about a file's extents and size. Each follows the
// sequence that shard.hpp describes: admit, check, record.
#pragma once

#include <list>

#include "bbd/worker/metadata/shard.hpp"

namespace cistern::metadata {

/// The MetadataServer owns one. Its constructor registers the handlers.
class ContentRequests {
 public:
  ContentRequests(Shard& shard, fabric::Rpc& rpc);

 private:
  Async<Leased<Attributes>> publish(const Publish& request);
  Async<Leased<uint64_t>> flush(const Flush& request);
  Async<Leased<Layout>> locate(const Locate& request);
  Async<uint64_t> seek(const Seek& request);
  Async<> allocate(const Allocate& request);
  Result<Uses> find_uses(const FindUses& request);
  Async<> relocate(const Relocate& request);

  /// Admits an access to a regular file. Before a change, it has all unstaged bytes loaded.
  Async<const Inode*> admit(InodeId file, InodeAccess::Kind kind, Requester requester);
  /// Like admit(), for a request that brings extents. FindUses reports them as retained while the
  /// request waits, since its sender may give up meanwhile and have the stores swept.
  Async<const Inode*> admit_extents(InodeId file, InodeAccess::Kind kind, Requester requester,
                                    std::span<const store::Extent> extents);
  /// Returns the snapshot that the request names, or else admits a read of the live file.
  template <class Request>
  Async<const Inode*> admit_reading(const Request& request);
  /// Returns the range of the file that the bytes will take, or the reason to refuse them.
  Result<Range> place(const Publish& request, const Attributes& file);
  /// Releases the extents of a request that has failed, and returns `error`.
  Task<Error> refuse(Error error, Garbage extents);

  Shard& shard_;
  NodeId self_;
  /// The extents of the requests that are waiting in admit_extents().
  std::list<std::span<const store::Extent>> pending_extents_;
};

}  // namespace cistern::metadata
