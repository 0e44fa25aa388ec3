#include "bbd/fuse/pages.hpp"

namespace cistern::fuse {
namespace {

using meta::kKernelHorizon;

constexpr size_t kMaxClosedFiles = 100'000;

}  // namespace

Task<bool> Pages::open(const meta::Attributes& attributes, bool uses_pages, bool up_to_date) {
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

Task<bool> Pages::review(const meta::Attributes& attributes) {
  const auto found = files_.find(attributes.inode);
  if (found == files_.end()) co_return true;
  File& file = found->second;
  const bool fresh =
      file.opens == 0 || file.contents_ns == 0 || file.contents_ns >= attributes.contents_ns;
  // A drop makes the kernel ignore this answer, and a smaller size cannot be pushed.
  if (fresh || attributes.size < file.size) {
    file.size = attributes.size;
    co_return fresh;
  }
  co_return co_await refresh(attributes, attributes.size > file.size);
}

int64_t Pages::contents_ns(InodeId inode) const {
  const auto file = files_.find(inode);
  return file == files_.end() ? 0 : file->second.contents_ns;
}

Task<bool> Pages::refresh(const meta::Attributes& attributes, bool grown) {
  const InodeId inode = attributes.inode;
  bool done = co_await notifier_.drop_pages(inode, clock_.now() + kKernelHorizon);
  if (done && grown) {
    std::byte last{};
    const auto length = co_await contents_.read(inode, attributes.size - 1, ByteSpan(&last, 1));
    done = length && *length == 1;
    if (done)
      done = co_await notifier_.grow(inode, attributes.size, last, clock_.now() + kKernelHorizon);
  }
  const auto file = files_.find(inode);
  if (done && file != files_.end()) {
    if (grown) file->second.size = std::max(file->second.size, attributes.size);
    file->second.contents_ns = std::max(file->second.contents_ns, attributes.contents_ns);
  }
  co_return done;
}

}  // namespace cistern::fuse
