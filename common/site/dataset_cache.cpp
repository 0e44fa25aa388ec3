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

/// What is recorded beside a shelf. Its bytes are those that were granted.
struct Label {
  CachedDataset status;
  uint64_t version = 0;
};

struct CacheDirectory {
  std::string directory;
  Label label{};
};

uint64_t minus(uint64_t amount, uint64_t taken) { return amount - std::min(amount, taken); }
std::string data_in(const std::string& cache_directory) {
  return join_path(cache_directory, "data");
}
std::string label_in(const std::string& cache_directory) {
  return join_path(cache_directory, "label");
}

/// One keeper at a time has the room, for as long as the descriptor is open.
Result<Fd> enter(const std::string& room) {
  TRY(make_own_directory(room));
  TRY_LET(lock, open_file(room, O_RDONLY | O_DIRECTORY));
  if (::flock(lock.get(), LOCK_EX) != 0) return fail_errno("cannot lock {}", quote(room));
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

/// The least recently used first. A shelf whose label cannot be read is removed.
Result<std::vector<CacheDirectory>> directories_in(const std::string& room) {
  std::vector<CacheDirectory> dataset_cache;
  TRY_LET(names, list_directory(room));
  for (const std::string& name : names) {
    if (!name.starts_with("shelf-")) continue;
    const std::string directory = join_path(room, name);
    if (auto label = load_record<Label>(label_in(directory), released::cache_directory_label)) {
      label->status.in_use = is_in_use(directory);
      dataset_cache.push_back({directory, std::move(*label)});
    } else {
      TRY(remove_all(directory));
    }
  }
  std::ranges::sort(dataset_cache, {}, [](const CacheDirectory& cache_directory) {
    return cache_directory.label.status.used_ns;
  });
  return dataset_cache;
}

uint64_t default_capacity(const std::string& room, std::span<const CacheDirectory> dataset_cache) {
  std::error_code unknown;
  uint64_t bytes = std::filesystem::space(room, unknown).available;
  for (const CacheDirectory& cache_directory : dataset_cache)
    bytes += bytes_on(cache_directory.directory);
  return unknown ? 0 : bytes / 2;
}

Status evict_down_to(uint64_t bytes, std::span<const CacheDirectory> dataset_cache) {
  uint64_t taken = 0;
  for (const CacheDirectory& cache_directory : dataset_cache)
    taken += cache_directory.label.status.bytes;
  for (const CacheDirectory& cache_directory : dataset_cache) {
    if (taken <= bytes || cache_directory.label.status.in_use) continue;
    TRY(remove_all(cache_directory.directory));
    taken -= cache_directory.label.status.bytes;
  }
  return kDone;
}

Result<Fd> open_pack(const CacheDirectory& cache_directory, Owner owner) {
  const std::string data = data_in(cache_directory.directory);
  TRY(make_own_directory(cache_directory.directory));
  TRY(save_record(label_in(cache_directory.directory), cache_directory.label));
  TRY(make_directories(data));
  TRY_LET(opened, open_file(data, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  if ((::geteuid() == 0 && ::fchown(opened.get(), owner.uid, owner.gid) != 0) ||
      ::flock(opened.get(), LOCK_SH | LOCK_NB) != 0) {
    return fail_errno("cannot lend {}", quote(data));
  }
  return std::move(opened);
}

}  // namespace

DatasetCache::DatasetCache(const DatasetConfig& config) : capacity_bytes_(config.capacity_bytes) {
  if (config.device.empty()) return;
  // Without root, the device may be one that other users and nodes have too.
  room_ = fmt::format("{}/cistern-datasets-{}-{}", config.device, ::geteuid(), short_host_name());
}

Result<std::pair<CacheDirectoryGrant, Fd>> DatasetCache::open_directory(
    Owner owner, const Volume& dataset, const CacheDirectoryRequest& spec) const {
  if (room_.empty()) return fail(ENODEV, "its bbd.toml names no device for datasets");
  TRY_LET(turn, enter(room_));
  TRY_LET(others, directories_in(room_));
  const uint64_t capacity = capacity_bytes_ ? *capacity_bytes_ : default_capacity(room_, others);
  CacheDirectory own{
      fmt::format("{}/shelf-{}-{:016x}", room_, owner.uid, fingerprint(dataset.source))};
  if (const auto found = std::ranges::find(others, own.directory, &CacheDirectory::directory);
      found != others.end()) {
    if (found->label.status.in_use) own = *found;
    others.erase(found);
  }

  const Label before = own.label;
  uint64_t free = capacity;
  for (const CacheDirectory& other : others)
    free = minus(free, other.label.status.in_use ? other.label.status.bytes : 0);
  const bool same = before.version == spec.version && spec.whole_bytes <= free;
  const uint64_t kept = same ? 0 : before.status.bytes;
  free = minus(free, kept);
  const bool whole = spec.whole_bytes <= free;
  const CacheDirectoryGrant grant{whole ? spec.whole_bytes : std::min(spec.share_bytes, free),
                                  !before.status.in_use};

  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  own.label = {{owner.uid, dataset.name, dataset.source.text(),
                std::max(before.status.bytes, kept + grant.bytes), now.count()},
               whole ? spec.version : 0};
  TRY(evict_down_to(minus(capacity, own.label.status.bytes), others));
  TRY_LET(data, open_pack(own, owner));
  turn.close();
  return std::pair(grant, std::move(data));
}

Result<std::vector<CachedDataset>> DatasetCache::survey(const DatasetFilter& filter) const {
  std::vector<CachedDataset> found;
  if (::access(room_.c_str(), F_OK) != 0) return found;
  TRY_LET(turn, enter(room_));
  TRY_LET(dataset_cache, directories_in(room_));
  for (const CacheDirectory& cache_directory : dataset_cache) {
    const CachedDataset& status = cache_directory.label.status;
    if (status.uid != filter.uid.value_or(status.uid)) continue;
    if (!filter.evict.empty() && filter.evict != status.name) continue;
    found.emplace_back(status).bytes = bytes_on(cache_directory.directory);
    if (!filter.evict.empty() && !status.in_use) TRY(remove_all(cache_directory.directory));
  }
  turn.close();
  return found;
}

}  // namespace cistern
