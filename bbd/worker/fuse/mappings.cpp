#include "bbd/worker/fuse/mappings.hpp"

#include <fcntl.h>

#include "common/base/text.hpp"

namespace cistern::fuse {
namespace {

/// A program may lock a file a few times before it maps pages that the kernel has already.
constexpr uint32_t kChecksPerRead = 4;
/// After this many checks that find no mapping, reads cause no more of them.
constexpr uint32_t kMaxChecks = 16;
constexpr size_t kMaxClosedFilesToCheck = 100'000;
constexpr size_t kMaxFilesPerWarning = 10;

/// A descriptor that appends bypasses the page cache, and so cannot be mapped.
bool allows_stores(int flags) { return (flags & (O_ACCMODE | O_APPEND)) == O_RDWR; }

/// A line of proc_pid_maps(5) has the addresses, permissions, offset, device and inode.
bool has_writable_mapping(pid_t thread, InodeId inode) {
  const auto maps = read_file(fmt::format("/proc/{}/maps", thread), 64 * kMiB);
  const std::string number = fmt::format(" {} ", raw(inode));
  return maps && std::ranges::any_of(split(*maps, '\n'), [&](std::string_view line) {
           if (line.find(number) == std::string_view::npos) return false;
           const std::string_view permissions = split(line, ' ').at(1);
           return permissions.ends_with('s') && permissions.at(1) == 'w';
         });
}

}  // namespace

void Mappings::open(InodeId inode, uint64_t handle, int flags) {
  if (!allows_stores(flags)) return;
  if (files_.size() > open_files_ + kMaxClosedFilesToCheck)
    std::erase_if(files_, [](const auto& entry) { return entry.second.handles.empty(); });
  std::vector<uint64_t>& handles = files_[inode].handles;
  if (handles.empty()) ++open_files_;
  handles.push_back(handle);
}

void Mappings::close(InodeId inode, uint64_t handle) {
  const auto found = files_.find(inode);
  if (found == files_.end()) return;
  File& file = found->second;
  if (std::erase(file.handles, handle) == 0 || !file.handles.empty()) return;
  --open_files_;
  // The kernel keeps the pages, so the next mapping may need no read.
  if (file.mapped) file = {.checks_due = kChecksPerRead};
  file.lost_stores = false;
  if (file.checks_due == 0) files_.erase(inode);
}

void Mappings::note_read(InodeId inode) {
  const auto file = files_.find(inode);
  if (file != files_.end() && file->second.checks < kMaxChecks)
    file->second.checks_due = kChecksPerRead;
}

Task<bool> Mappings::is_mapped(InodeId inode, pid_t thread) {
  const auto found = files_.find(inode);
  if (found == files_.end() || found->second.handles.empty()) co_return false;
  if (found->second.mapped || found->second.checks_due == 0) co_return found->second.mapped;
  --found->second.checks_due;
  ++found->second.checks;
  // Reading the maps waits for the process's page faults, which may wait for this worker.
  const bool mapped = co_await threads_.run([&] { return has_writable_mapping(thread, inode); });
  const auto file = files_.find(inode);
  if (mapped && file != files_.end()) file->second.mapped = true;
  co_return mapped;
}

Task<> Mappings::note_lost_stores(InodeId inode, const Error& cause) {
  if (const auto file = files_.find(inode); file != files_.end()) file->second.lost_stores = true;
  return warn(inode, "stores to a shared mapping of it were lost: " + cause.message);
}

bool Mappings::has_lost_stores(InodeId inode) const {
  const auto file = files_.find(inode);
  return file != files_.end() && file->second.lost_stores;
}

Task<> Mappings::note_refused_lock(InodeId inode) {
  return warn(inode,
              "a lock was refused while another node had it locked and mapped for writing, since "
              "nodes cannot share memory. Use it from one node at a time; for SQLite, "
              "journal_mode=DELETE works on all");
}

Task<> Mappings::warn(InodeId inode, std::string text) {
  const std::pair problem{std::move(text), inode};
  const auto count = std::ranges::count_if(
      problems_, [&](const auto& other) { return other.first.first == problem.first; });
  if (std::cmp_equal(count, kMaxFilesPerWarning) || !problems_.emplace(problem, "a file").second)
    co_return;
  const metadata::FindName request{inode};
  const auto name = co_await client_.rpc().call(metadata::shard_of(inode), request);
  if (name) problems_[problem] = quote(*name);
}

std::vector<std::string> Mappings::warnings() const {
  std::vector<std::string> lines;
  lines.reserve(problems_.size());
  for (const auto& [problem, name] : problems_)
    lines.push_back(fmt::format("{} in the buffer: {}", name, problem.first));
  return lines;
}

}  // namespace cistern::fuse
