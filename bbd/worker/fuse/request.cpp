#include "bbd/worker/fuse/request.hpp"

#include "common/runtime/log.hpp"
#include "common/system/posix.hpp"

namespace cistern::fuse {
namespace {

constexpr uint64_t kSectorBytes = 512;

Task<> reply_to_failure(Request request, Async<> handler,
                        [[maybe_unused]] std::unique_ptr<report::Call> call) {
  const Status handled = co_await handler;
  if (handled) co_return;
  if (handled.code() == EIO) log::warn("a file operation failed: {}", handled.error().message);
  fuse_reply_err(request.answer(handled.code()), handled.code());
}

}  // namespace

Owner Request::caller() const {
  const fuse_ctx* context = fuse_req_ctx(request_);
  return {context->uid, context->gid};
}

std::unique_ptr<report::Call> Request::time(std::optional<report::Cause> cause) {
  if (!cause || mounted_->meter == nullptr) return nullptr;
  auto call = std::make_unique<report::Call>(mounted_->meter, *cause);
  call_ = call.get();
  return call;
}

fuse_req_t Request::answer(int error) const {
  if (call_ != nullptr) call_->end(error);
  return request_;
}

void Request::note_read(size_t bytes, report::Source source) const {
  if (call_ != nullptr) call_->end_read(bytes, source);
}

void Request::note_write(size_t bytes) const {
  if (call_ != nullptr) call_->end_write(bytes);
}

void Request::serve(Async<> handler, std::unique_ptr<report::Call> call) const {
  if (mounted_->closing) {
    fuse_reply_err(request_, ENOTCONN);
  } else {
    mounted_->requests.spawn(reply_to_failure(*this, std::move(handler), std::move(call)));
  }
}

void Request::note_entry(const client::Dentry& dentry,
                         const metadata::Attributes& attributes) const {
  mounted_->directory_dentries.note(dentry, attributes);
  if (mounted_->change_notifier != nullptr)
    mounted_->change_notifier->note_lookup(dentry, attributes.inode);
}

writeback::ChangeNotifier* Request::change_notifier_of(uint64_t handle) const {
  writeback::ChangeNotifier* change_notifier = mounted_->change_notifier;
  return change_notifier != nullptr && change_notifier->follows(handle) ? change_notifier : nullptr;
}

Status Request::reply_done() const {
  fuse_reply_err(answer(), 0);
  return kDone;
}

Status Request::reply_bytes(ByteView bytes) const {
  fuse_reply_buf(answer(), reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return kDone;
}

fuse_entry_param Request::entry_for(const metadata::Attributes& attributes) const {
  if (S_ISFIFO(attributes.mode)) mounted_->last_seen[attributes.inode] = attributes;
  fuse_entry_param entry{};
  entry.ino = entry.attr.st_ino = raw(attributes.inode);
  entry.attr.st_mode = attributes.mode;
  entry.attr.st_nlink = attributes.links;
  if (S_ISDIR(attributes.mode) && attributes.links > 0)
    entry.attr.st_nlink = 2 + attributes.subdirectories;
  entry.attr.st_uid = attributes.owner.uid;
  entry.attr.st_gid = attributes.owner.gid;
  entry.attr.st_rdev = attributes.device;
  entry.attr.st_size = static_cast<off_t>(attributes.size);
  entry.attr.st_blocks = static_cast<blkcnt_t>(divide_up(attributes.stored_bytes, kSectorBytes));
  entry.attr.st_blksize = fabric::kMaxDataBytes;
  entry.attr.st_atim = to_timespec(attributes.atime_ns);
  entry.attr.st_mtim = to_timespec(attributes.mtime_ns);
  entry.attr.st_ctim = to_timespec(attributes.ctime_ns);
  return entry;
}

}  // namespace cistern::fuse
