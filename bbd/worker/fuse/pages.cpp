#include "bbd/worker/fuse/pages.hpp"

#include <unistd.h>

#include <algorithm>

namespace cistern::fuse {
namespace {

using metadata::kKernelCacheExpiry;

constexpr size_t kMaxClosedFiles = 100'000;
/// Long enough for a writer to wake from its reply, or for a reader to go from getting the size to
/// reading the bytes.
constexpr Duration kQuietTime = 100ms;
constexpr uint32_t kQuietRevalidations = 3;

}  // namespace

Task<bool> Pages::open(const metadata::Attributes& attributes, bool uses_pages, bool up_to_date) {
  if (files_.size() > open_files_ + kMaxClosedFiles) {
    std::erase_if(files_, [](const auto& entry) { return entry.second.opens == 0; });
  }
  File& file = files_[attributes.inode];
  if (file.opens++ == 0) ++open_files_;
  if (!uses_pages) co_return true;
  if (file.contents_ns == 0) {
    file.contents_ns = attributes.contents_ns;
    if (up_to_date) file.size = attributes.size;
    if (attributes.size > file.size) co_await refresh(attributes, true);
    co_return false;
  }
  if (file.contents_ns >= attributes.contents_ns) co_return true;
  co_return co_await refresh(attributes, attributes.size > file.size);
}

void Pages::close(InodeId inode) {
  if (--files_.at(inode).opens == 0) --open_files_;
}

void Pages::set_size(InodeId inode, uint64_t size) {
  if (const auto file = files_.find(inode); file != files_.end()) file->second.size = size;
}

void Pages::note_growth(InodeId inode, uint64_t size) {
  const auto file = files_.find(inode);
  if (file != files_.end()) file->second.size = std::max(file->second.size, size);
}

Task<bool> Pages::revalidate(const metadata::Attributes& attributes) {
  const auto found = files_.find(attributes.inode);
  if (found == files_.end()) co_return true;
  File& file = found->second;
  const bool fresh =
      file.opens == 0 || file.contents_ns == 0 || file.contents_ns >= attributes.contents_ns;
  const bool shrunk = attributes.size < file.size;
  if (shrunk) file.quiet_revalidations = kQuietRevalidations;
  if (file.answered_at + kQuietTime <= clock_.now()) file.quiet_revalidations = 0;
  if (file.quiet_revalidations > 0) {
    --file.quiet_revalidations;
    file.quiet_until = clock_.now() + kQuietTime;
  }
  // A drop would make the kernel ignore this reply, which is its only way to learn a smaller size.
  if (fresh || shrunk) {
    file.size = attributes.size;
    co_return fresh;
  }
  co_return co_await refresh(attributes, attributes.size > file.size);
}

bool Pages::is_shrinking(InodeId inode, uint64_t size) const {
  const auto file = files_.find(inode);
  return file != files_.end() &&
         (file->second.size > size || file->second.quiet_until > clock_.now());
}

Task<> Pages::wait_before_write_reply(InodeId inode) {
  for (auto file = files_.find(inode); file != files_.end(); file = files_.find(inode)) {
    const Instant now = clock_.now();
    file->second.answered_at = std::max(now, file->second.quiet_until);
    if (file->second.quiet_until <= now) break;
    co_await sleep_for(clock_, file->second.quiet_until - now);
  }
}

Task<bool> Pages::drop(const metadata::DropPages& request) {
  const InodeId inode = request.file.inode;
  const Range range = request.range;
  const auto file = files_.find(inode);
  if (file == files_.end() || file->second.contents_ns == 0) co_return true;
  // A write on this node may have locked one of the pages, and be waiting for the node that made
  // the change to drop the same page. So the drop is not waited for then. That is safe, since a
  // page that a write has locked has no valid bytes to show.
  const auto is_stuck = [this, inode, range] { return is_writing(inode, range, false); };
  auto dropping =
      range == metadata::kWholeFile
          ? refresh(request.file, request.file.size > file->second.size)
          : notifier_.drop_pages(inode, range, clock_.now() + kKernelCacheExpiry, is_stuck);
  const bool dropped = co_await dropping;
  co_return dropped && !is_writing(inode, range, true);
}

Task<bool> Pages::drop_all(InodeId inode) {
  return notifier_.drop_pages(inode, metadata::kWholeFile, clock_.now() + kKernelCacheExpiry);
}

bool Pages::is_writing(InodeId inode, Range range, bool mapped_only) const {
  const auto page = static_cast<uint64_t>(::getpagesize());
  const Range pages{range.begin / page * page, divide_up(range.end, page) * page};
  return std::ranges::any_of(writes_, [&](const Write& write) {
    return write.inode == inode && overlap(write.range, pages) && (write.mapped || !mapped_only);
  });
}

Task<bool> Pages::refresh(const metadata::Attributes& attributes, bool grown) {
  const InodeId inode = attributes.inode;
  bool done = co_await drop_all(inode);
  if (done && grown) {
    std::byte last{};
    const auto length = co_await contents_.read(inode, attributes.size - 1, ByteSpan(&last, 1));
    done = length && *length == 1;
    if (done)
      done =
          co_await notifier_.grow(inode, attributes.size, last, clock_.now() + kKernelCacheExpiry);
  }
  const auto file = files_.find(inode);
  if (done && file != files_.end()) {
    if (grown) file->second.size = std::max(file->second.size, attributes.size);
    file->second.contents_ns = std::max(file->second.contents_ns, attributes.contents_ns);
  }
  co_return done;
}

}  // namespace cistern::fuse
