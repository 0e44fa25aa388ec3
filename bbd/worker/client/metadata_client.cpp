#include "bbd/worker/client/metadata_client.hpp"

namespace cistern::client {

void MetadataClient::take_leases() {
  requester_ = rpc_.self();
  rpc_.service().add(this, &MetadataClient::recall);
  rpc_.service().add(this, &MetadataClient::drop_pages);
  rpc_.service().add(this, &MetadataClient::reclaim_state);
  rpc_.service().add(this, &MetadataClient::revalidate_open_references);
  rpc_.service().add(this, &MetadataClient::flush_all);
}

Async<> MetadataClient::recall(const metadata::Recall& request) {
  if (lease_user_ != nullptr) co_await lease_user_->give_up(request.inode);
  cache.drop(request.inode);
  CO_TRY(co_await files.update_shard(request.inode));
  if (kernel_ != nullptr) co_await kernel_->forget(request);
  co_return kDone;
}

Async<bool> MetadataClient::drop_pages(const metadata::DropPages& request) {
  if (pages_ == nullptr) co_return true;
  co_return co_await pages_->drop(request);
}

Async<> MetadataClient::reclaim_state(const metadata::ReclaimState& request) {
  if (lease_user_ != nullptr) co_await lease_user_->give_up(std::nullopt);
  cache.drop_shard(request.shard);
  const Status updated = co_await files.reclaim(request.shard);
  const Status locked = co_await locks.reclaim(request.shard);
  if (reclaim_hook_) co_await reclaim_hook_(request.shard);
  if (kernel_ != nullptr) co_await kernel_->forget_all();
  co_return updated ? locked : updated;
}

Status MetadataClient::revalidate_open_references(
    const metadata::RevalidateOpenReferences& request) {
  for (const InodeId inode : request.inodes) files.revalidate(inode);
  return kDone;
}

Async<> MetadataClient::flush_all(const metadata::FlushAll& /*request*/) {
  if (lease_user_ != nullptr) co_await lease_user_->give_up(std::nullopt);
  co_return co_await files.update_all_shards();
}

}  // namespace cistern::client
