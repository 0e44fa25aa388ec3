// The handlers of the requests in protocol.hpp about directories and their names, and a shard's
// side of transactions. Each follows the sequence that shard.hpp describes: admit, check, record.
#pragma once

#include "bbd/worker/metadata/shard.hpp"
#include "bbd/worker/metadata/writers.hpp"

namespace cistern::metadata {

/// The MetadataServer owns one. Its constructor registers the handlers.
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

}  // namespace cistern::metadata
