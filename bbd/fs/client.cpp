#include "bbd/fs/client.hpp"

namespace cistern::fs {

void Client::take_leases() {
  asker_ = rpc_.self();
  rpc_.service().add(this, &Client::recall);
  rpc_.service().add(this, &Client::drop_pages);
  rpc_.service().add(this, &Client::answer_roll_call);
  rpc_.service().add(this, &Client::confirm_holds);
  rpc_.service().add(this, &Client::flush_all);
}

Async<> Client::recall(const meta::Recall& request) {
  cache.drop(request.inode);
  CO_TRY(co_await files.settle(request.inode));
  if (kernel_ != nullptr) co_await kernel_->forget(request);
  co_return kDone;
}

Async<bool> Client::drop_pages(const meta::DropPages& request) {
  if (pages_ == nullptr) co_return true;
  co_return co_await pages_->drop(request);
}

Async<> Client::answer_roll_call(const meta::RollCall& request) {
  cache.drop_shard(request.shard);
  const Status settled = co_await files.settle_afresh(request.shard);
  const Status locked = co_await locks.take_again(request.shard);
  if (answer_) co_await answer_(request.shard);
  if (kernel_ != nullptr) co_await kernel_->forget_all();
  co_return settled ? locked : settled;
}

Status Client::confirm_holds(const meta::ConfirmHolds& request) {
  for (const InodeId inode : request.inodes) files.disown(inode);
  return kDone;
}

Async<> Client::flush_all(const meta::FlushAll& /*request*/) { return files.settle_all(); }

}  // namespace cistern::fs
