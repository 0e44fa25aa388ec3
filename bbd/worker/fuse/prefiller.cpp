#include "bbd/worker/fuse/prefiller.hpp"

#include <dirent.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "bbd/worker/fuse/request_threads.hpp"
#include "common/base/text.hpp"

namespace cistern::fuse {
namespace {

using dataset::Item;
using dataset::ItemId;

/// The kernel's own read-ahead serves larger files.
constexpr uint64_t kLargestFile = kMiB;
constexpr uint64_t kRunBytes = kMiB;
/// About what the kernel needs for a name and its inode.
constexpr uint64_t kEntryBytes = 1200;
constexpr size_t kDirectoriesPerThread = 256;
constexpr int kPushers = 2;
constexpr uint32_t kMissesPerFill = 256;
constexpr Duration kMinRefillBackoff = 10s;

bool is_pushed(const Item& item) { return S_ISREG(item.mode) && item.size <= kLargestFile; }

uint64_t available_memory_bytes() {
  constexpr std::string_view kLabel = "MemAvailable:";
  const auto text = read_file("/proc/meminfo", 64 * kKiB);
  const size_t at = text ? text->find(kLabel) : std::string::npos;
  if (at == std::string::npos) return 0;
  return std::strtoull(text->c_str() + at + kLabel.size(), nullptr, 10) * kKiB;
}

/// Closes all descriptors for the calling thread alone. A thread that waits for its own process's
/// mount would otherwise keep /dev/fuse open if the process were killed, and so wait for ever.
bool drop_descriptors() {
  if (::unshare(CLONE_FILES) != 0) return false;
  std::vector<int> descriptors;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/thread-self/fd", error);
       entry != end(entry); entry.increment(error))
    descriptors.push_back(std::stoi(entry->path().filename()));
  for (const int fd : descriptors) ::close(fd);
  return !error;
}

void list_all(const std::vector<std::string>& directories, std::atomic<pid_t>& lister) {
  if (!drop_descriptors()) return;
  lister = static_cast<pid_t>(::syscall(SYS_gettid));
  for (const std::string& path : directories) {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(path.c_str()), ::closedir);
    while (stream && ::readdir(stream.get()) != nullptr) {
    }
  }
}

}  // namespace

Prefiller::Prefiller(Clock& clock, ThreadPool& threads, dataset::Volume& volume,
                     std::string mount_point, std::optional<uint64_t> memory_bytes)
    : clock_(clock),
      threads_(threads),
      volume_(volume),
      index_(volume.index()),
      mount_point_(std::move(mount_point)),
      memory_bytes_(memory_bytes) {}

void Prefiller::start(fuse_session* session) {
  session_ = session;
  detach(fill());
}

void Prefiller::note_miss(ItemId id) {
  if (filling_ || stopped_ || id >= end_ || !is_pushed(index_.items[id])) return;
  if (++misses_ >= kMissesPerFill && clock_.now() >= backoff_until_) detach(fill());
}

Task<> Prefiller::fill() {
  filling_ = true;
  end_ = co_await threads_.run([this] { return affordable_end(); });
  co_await list_directories();
  ItemId next = 0;
  Gate pushers(clock_);
  for (int pusher = 0; pusher < kPushers; ++pusher) pushers.spawn(push_files(next));
  co_await pushers.join();
  filling_ = false;
  misses_ = 0;
  backoff_until_ =
      clock_.now() + std::exchange(backoff_, std::max(2 * backoff_, kMinRefillBackoff));
}

ItemId Prefiller::affordable_end() const {
  uint64_t left = std::min(available_memory_bytes(), memory_bytes_.value_or(UINT64_MAX)) / 2;
  ItemId end = 0;
  for (const Item& item : index_.items) {
    const uint64_t cost =
        kEntryBytes + (is_pushed(item) ? divide_up(item.size, kPageBytes) * kPageBytes : 0);
    if (cost > left) break;
    left -= cost;
    ++end;
  }
  return end;
}

Task<> Prefiller::list_directories() {
  for (ItemId next = 0; next < end_ && !stopped_;) {
    std::vector<std::string> directories;
    for (; next < end_ && directories.size() < kDirectoriesPerThread; ++next) {
      const Item& item = index_.items[next];
      if (S_ISDIR(item.mode) && item.first < end_)
        directories.push_back(index_.path(next, Location::file_system(mount_point_)).text());
    }
    co_await threads_.run([&] {
      std::thread(list_all, std::cref(directories), std::ref(lister_)).join();
      lister_ = -1;
      return kDone;
    });
  }
}

/// A run that cannot be read is skipped. Whoever reads those files gets the error.
Task<> Prefiller::push_files(ItemId& next) {
  Bytes buffer;
  while (next < end_ && !stopped_) {
    const ItemId first = next++;
    if (!is_pushed(index_.items[first])) continue;
    const uint64_t start = index_.items[first].start;
    while (next < end_ && index_.items[next].end() - start <= kRunBytes) ++next;
    const ItemId end = next;
    buffer.resize(index_.items[end - 1].end() - start);
    const Status read = co_await volume_.read(start, buffer);
    if (!read) continue;
    co_await threads_.run([&] {
      push_run(first, end, buffer);
      return kDone;
    });
  }
}

void Prefiller::push_run(ItemId first, ItemId end, ByteSpan bytes) const {
  for (ItemId id = first; id < end; ++id) {
    const Item& item = index_.items[id];
    if (item.end() == item.start) continue;
    void* contents = &bytes[item.start - index_.items[first].start];
    fuse_bufvec pages{.count = 1, .buf = {{.size = item.size, .mem = contents}}};
    fuse_lowlevel_notify_store(session_, inode_of(id), 0, &pages, FUSE_BUF_NO_SPLICE);
  }
}

}  // namespace cistern::fuse
