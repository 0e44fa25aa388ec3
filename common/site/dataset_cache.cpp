#include "common/site/dataset_cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/encoding/record_file.hpp"
#include "common/system/directory.hpp"

namespace cistern {
namespace {

/// The record that each cache directory has beside its data. `status.bytes` is the space granted.
struct Label {
  CachedDataset status;
  uint64_t version = 0;
};

struct CacheDirectory {
  std::string path;
  Label label{};
};

uint64_t minus(uint64_t amount, uint64_t taken) { return amount - std::min(amount, taken); }
std::string data_in(const std::string& cache_directory) {
  return join_path(cache_directory, "data");
}
std::string label_in(const std::string& cache_directory) {
  return join_path(cache_directory, "label");
}

/// Makes the root if need be, and locks it against other bbds until the descriptor is closed.
Result<Fd> lock_root(const std::string& root) {
  TRY(make_own_directory(root));
  TRY_LET(lock, open_file(root, O_RDONLY | O_DIRECTORY));
  if (::flock(lock.get(), LOCK_EX) != 0) return fail_errno("cannot lock {}", quote(root));
  return std::move(lock);
}

bool is_in_use(const std::string& cache_directory) {
  const auto data = open_file(data_in(cache_directory), O_RDONLY | O_DIRECTORY);
  return data && ::flock(data->get(), LOCK_EX | LOCK_NB) != 0;
}

uint64_t bytes_on(const std::string& cache_directory) {
  uint64_t bytes = 0;
  for (const std::string& name : names_in(data_in(cache_directory))) {
    struct stat found{};
    if (::lstat(join_path(data_in(cache_directory), name).c_str(), &found) == 0)
      bytes += static_cast<uint64_t>(found.st_blocks) * S_BLKSIZE;
  }
  return bytes;
}

/// Lists the cache directories, the least recently used first. Removes any whose label is
/// unreadable.
Result<std::vector<CacheDirectory>> directories_in(const std::string& root) {
  std::vector<CacheDirectory> directories;
  TRY_LET(names, list_directory(root));
  for (const std::string& name : names) {
    if (!name.starts_with("shelf-")) continue;
    const std::string path = join_path(root, name);
    if (auto label = load_record<Label>(label_in(path), released::cache_directory_label)) {
      label->status.in_use = is_in_use(path);
      directories.push_back({path, std::move(*label)});
    } else {
      TRY(remove_all(path));
    }
  }
  std::ranges::sort(directories, {}, [](const CacheDirectory& cache_directory) {
    return cache_directory.label.status.used_ns;
  });
  return directories;
}

uint64_t default_capacity(const std::string& root, std::span<const CacheDirectory> directories) {
  std::error_code unknown;
  uint64_t bytes = std::filesystem::space(root, unknown).available;
  for (const CacheDirectory& cache_directory : directories) bytes += bytes_on(cache_directory.path);
  return unknown ? 0 : bytes / 2;
}

Status evict_down_to(uint64_t bytes, std::span<const CacheDirectory> directories) {
  uint64_t taken = 0;
  for (const CacheDirectory& cache_directory : directories)
    taken += cache_directory.label.status.bytes;
  for (const CacheDirectory& cache_directory : directories) {
    if (taken <= bytes || cache_directory.label.status.in_use) continue;
    TRY(remove_all(cache_directory.path));
    taken -= cache_directory.label.status.bytes;
  }
  return kDone;
}

Result<Fd> open_data_directory(const CacheDirectory& cache_directory, Owner owner) {
  const std::string data = data_in(cache_directory.path);
  TRY(make_own_directory(cache_directory.path));
  TRY(save_record(label_in(cache_directory.path), cache_directory.label));
  TRY(make_directories(data));
  TRY_LET(opened, open_file(data, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  if ((::geteuid() == 0 && ::fchown(opened.get(), owner.uid, owner.gid) != 0) ||
      ::flock(opened.get(), LOCK_SH | LOCK_NB) != 0) {
    return fail_errno("cannot hand over {}", quote(data));
  }
  return std::move(opened);
}

}  // namespace

DatasetCache::DatasetCache(const DatasetConfig& config) : capacity_bytes_(config.capacity_bytes) {
  if (config.device.empty()) return;
  // Without root, the device may be one that other users and nodes have too.
  root_ = fmt::format("{}/cistern-datasets-{}-{}", config.device, ::geteuid(), short_host_name());
}

Result<std::pair<CacheDirectoryGrant, Fd>> DatasetCache::open_directory(
    Owner owner, const Volume& dataset, const CacheDirectoryRequest& request) const {
  if (root_.empty()) return fail(ENODEV, "its bbd.toml names no device for datasets");
  TRY_LET(lock, lock_root(root_));
  TRY_LET(others, directories_in(root_));
  const uint64_t capacity = capacity_bytes_ ? *capacity_bytes_ : default_capacity(root_, others);
  CacheDirectory own{
      fmt::format("{}/shelf-{}-{:016x}", root_, owner.uid, fingerprint(dataset.source))};
  if (const auto found = std::ranges::find(others, own.path, &CacheDirectory::path);
      found != others.end()) {
    if (found->label.status.in_use) own = *found;
    others.erase(found);
  }

  const Label before = own.label;
  uint64_t free = capacity;
  for (const CacheDirectory& other : others)
    free = minus(free, other.label.status.in_use ? other.label.status.bytes : 0);
  const bool shares_version = before.version == request.version && request.whole_bytes <= free;
  const uint64_t other_version_bytes = shares_version ? 0 : before.status.bytes;
  free = minus(free, other_version_bytes);
  const bool whole = request.whole_bytes <= free;
  const CacheDirectoryGrant grant{whole ? request.whole_bytes : std::min(request.share_bytes, free),
                                  !before.status.in_use};

  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  own.label = {{owner.uid, dataset.name, dataset.source.text(),
                std::max(before.status.bytes, other_version_bytes + grant.bytes), now.count()},
               whole ? request.version : 0};
  TRY(evict_down_to(minus(capacity, own.label.status.bytes), others));
  TRY_LET(data, open_data_directory(own, owner));
  lock.close();
  return std::pair(grant, std::move(data));
}

Result<std::vector<CachedDataset>> DatasetCache::survey(const DatasetFilter& filter) const {
  std::vector<CachedDataset> found;
  if (::access(root_.c_str(), F_OK) != 0) return found;
  TRY_LET(lock, lock_root(root_));
  TRY_LET(directories, directories_in(root_));
  for (const CacheDirectory& cache_directory : directories) {
    const CachedDataset& status = cache_directory.label.status;
    if (status.uid != filter.uid.value_or(status.uid)) continue;
    if (!filter.evict.empty() && filter.evict != status.name) continue;
    found.emplace_back(status).bytes = bytes_on(cache_directory.path);
    if (!filter.evict.empty() && !status.in_use) TRY(remove_all(cache_directory.path));
  }
  lock.close();
  return found;
}

}  // namespace cistern
