// Serves a shard to the buffer's workers: the requests of meta/protocol.hpp, by their subject.
#pragma once

#include <list>

#include "bbd/worker/metadata/shard.hpp"
#include "bbd/worker/metadata/writers.hpp"

namespace cistern::metadata {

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
  Result<Changes> plan_batch(const CreateBatch& request, const Inode& directory);
  Async<> admit(const Steps& steps, Requester requester);
  Result<Changes> plan(const Steps& steps, Requester requester);
  Status check_name(const std::string& name);

  Shard& shard_;
  Writers& writers_;
  log::Recurring name_too_long_;
};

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
  Async<Lease> hold(const SetOpenReference& request);
  Result<std::string> find_name(const FindName& request);

  Shard& shard_;
  log::Recurring too_many_xattrs_;
};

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

  Async<const Inode*> admit(InodeId file, InodeAccess::Kind kind, Requester requester);
  /// The same for a request that brings extents, which count as in use while it waits. Its caller
  /// may give up meanwhile, and have the stores swept.
  Async<const Inode*> admit_extents(InodeId file, InodeAccess::Kind kind, Requester requester,
                                    std::span<const store::Extent> extents);
  template <class Request>
  Async<const Inode*> admit_reading(const Request& request);
  Result<Range> place(const Publish& request, const Attributes& file);
  Task<Error> refuse(Error error, Garbage extents);

  Shard& shard_;
  NodeId self_;
  std::list<std::span<const store::Extent>> arriving_;
};

}  // namespace cistern::metadata
