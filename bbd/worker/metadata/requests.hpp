// The handlers of most requests in protocol.hpp, in three classes by subject. The MetadataServer
// owns one of each, and each constructor registers its handlers with the member's Service.
//
// A handler follows the sequence that shard.hpp describes: admit, check, record.
#pragma once

#include <list>

#include "bbd/worker/metadata/shard.hpp"
#include "bbd/worker/metadata/writers.hpp"

namespace cistern::metadata {

/// Serves the requests about directories and their names, and a shard's side of transactions.
class NameRequests {
 public:
  NameRequests(Shard& shard, Writers& writers, Service& service);

 private:
  Async<Leased<Found>> lookup(const Lookup& request);
  Async<Leased<Page>> list(const List& request);
  Async<Leased<Attributes>> create(const Create& request);
  Async<std::vector<InodeId>> issue_inodes(const IssueInodes& request);
  Async<> create_batch(const CreateBatch& request);
  Async<> prepare(const Prepare& request);
  Async<> commit(const Commit& request);

  Async<> conclude(const Conclude& request);
  /// Checks a batch, and returns the changes that create its files.
  Result<Changes> plan_batch(const CreateBatch& request, const Inode& directory);
  /// Checks the steps' names and the room for new directories, and admits all of their inodes.
  Async<> admit(const Steps& steps, Requester requester);
  /// Returns the changes that the steps make, including the erasure of inodes that nothing keeps.
  /// It also updates the orphans and leases, so the caller must record the changes at once.
  Result<Changes> plan(const Steps& steps, Requester requester);
  Status check_name(const std::string& name);

  Shard& shard_;
  Writers& writers_;
  log::Recurring name_too_long_;
};

/// Serves the requests about one inode's attributes, link target and open references.
class InodeRequests {
 public:
  InodeRequests(Shard& shard, Service& service);

 private:
  Async<Leased<Attributes>> get_attributes(const GetAttributes& request);
  Async<Attributes> set_attributes(const SetAttributes& request);
  Async<> set_drain_tag(const SetDrainTag& request);
  Async<Leased<std::string>> read_link(const ReadLink& request);
  Async<Leased<std::vector<Xattr>>> get_xattrs(const GetXattrs& request);
  Async<> set_xattr(const SetXattr& request);
  Async<Lease> set_open_reference(const SetOpenReference& request);
  Result<std::string> find_name(const FindName& request);

  Shard& shard_;
  log::Recurring too_many_xattrs_;
};

/// Serves the requests about a file's extents and size.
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
