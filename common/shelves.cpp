#include "common/shelves.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "common/checksum.hpp"
#include "common/directory.hpp"
#include "common/record_file.hpp"
#include "common/text.hpp"

namespace cistern {
namespace {

/// What is recorded beside a shelf. Its bytes are those that were granted.
struct Label {
  ShelfStatus status;
  uint64_t version = 0;
};

struct Shelf {
  std::string directory;
  Label label{};
};

uint64_t minus(uint64_t amount, uint64_t taken) { return amount - std::min(amount, taken); }
std::string data_in(const std::string& shelf) { return join_path(shelf, "data"); }
std::string label_in(const std::string& shelf) { return join_path(shelf, "label"); }

/// One keeper at a time has the room, for as long as the descriptor is open.
Result<Fd> enter(const std::string& room) {
  TRY(make_own_directory(room));
  TRY_LET(lock, open_file(room, O_RDONLY | O_DIRECTORY));
  if (::flock(lock.get(), LOCK_EX) != 0) return fail_errno("cannot lock {}", quote(room));
  return std::move(lock);
}

bool is_in_use(const std::string& shelf) {
  const auto data = open_file(data_in(shelf), O_RDONLY | O_DIRECTORY);
  return data && ::flock(data->get(), LOCK_EX | LOCK_NB) != 0;
}

uint64_t bytes_on(const std::string& shelf) {
  uint64_t bytes = 0;
  for (const std::string& name : names_in(data_in(shelf))) {
    struct stat found{};
    if (::lstat(join_path(data_in(shelf), name).c_str(), &found) == 0)
      bytes += static_cast<uint64_t>(found.st_blocks) * S_BLKSIZE;
  }
  return bytes;
}

/// The least recently used first. A shelf whose label cannot be read is removed.
Result<std::vector<Shelf>> shelves_in(const std::string& room) {
  std::vector<Shelf> shelves;
  TRY_LET(names, list_directory(room));
  for (const std::string& name : names) {
    if (!name.starts_with("shelf-")) continue;
    const std::string directory = join_path(room, name);
    if (auto label = load_record<Label>(label_in(directory), released::shelf_label)) {
      label->status.in_use = is_in_use(directory);
      shelves.push_back({directory, std::move(*label)});
    } else {
      TRY(remove_all(directory));
    }
  }
  std::ranges::sort(shelves, {}, [](const Shelf& shelf) { return shelf.label.status.used_ns; });
  return shelves;
}

uint64_t default_capacity(const std::string& room, std::span<const Shelf> shelves) {
  std::error_code unknown;
  uint64_t bytes = std::filesystem::space(room, unknown).available;
  for (const Shelf& shelf : shelves) bytes += bytes_on(shelf.directory);
  return unknown ? 0 : bytes / 2;
}

Status evict_down_to(uint64_t bytes, std::span<const Shelf> shelves) {
  uint64_t taken = 0;
  for (const Shelf& shelf : shelves) taken += shelf.label.status.bytes;
  for (const Shelf& shelf : shelves) {
    if (taken <= bytes || shelf.label.status.in_use) continue;
    TRY(remove_all(shelf.directory));
    taken -= shelf.label.status.bytes;
  }
  return kDone;
}

Result<Fd> open_shelf(const Shelf& shelf, Owner owner) {
  const std::string data = data_in(shelf.directory);
  TRY(make_own_directory(shelf.directory));
  TRY(save_record(label_in(shelf.directory), shelf.label));
  TRY(make_directories(data));
  TRY_LET(opened, open_file(data, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  if ((::geteuid() == 0 && ::fchown(opened.get(), owner.uid, owner.gid) != 0) ||
      ::flock(opened.get(), LOCK_SH | LOCK_NB) != 0) {
    return fail_errno("cannot lend {}", quote(data));
  }
  return std::move(opened);
}

}  // namespace

Shelves::Shelves(const DatasetConfig& config) : capacity_bytes_(config.capacity_bytes) {
  if (config.device.empty()) return;
  // Without root, the device may be one that other users and nodes have too.
  room_ = fmt::format("{}/cistern-datasets-{}-{}", config.device, ::geteuid(), short_host_name());
}

Result<std::pair<ShelfGrant, Fd>> Shelves::lend(Owner owner, const Volume& dataset,
                                                const ShelfWish& wish) const {
  if (room_.empty()) return fail(ENODEV, "its bbd.toml names no device for datasets");
  TRY_LET(turn, enter(room_));
  TRY_LET(others, shelves_in(room_));
  const uint64_t capacity = capacity_bytes_ ? *capacity_bytes_ : default_capacity(room_, others);
  Shelf own{fmt::format("{}/shelf-{}-{:016x}", room_, owner.uid, fingerprint(dataset.source))};
  if (const auto found = std::ranges::find(others, own.directory, &Shelf::directory);
      found != others.end()) {
    if (found->label.status.in_use) own = *found;
    others.erase(found);
  }

  const Label before = own.label;
  uint64_t free = capacity;
  for (const Shelf& other : others)
    free = minus(free, other.label.status.in_use ? other.label.status.bytes : 0);
  const bool same = before.version == wish.version && wish.whole_bytes <= free;
  const uint64_t kept = same ? 0 : before.status.bytes;
  free = minus(free, kept);
  const bool whole = wish.whole_bytes <= free;
  const ShelfGrant grant{whole ? wish.whole_bytes : std::min(wish.share_bytes, free),
                         !before.status.in_use};

  const Duration now = std::chrono::system_clock::now().time_since_epoch();
  own.label = {{owner.uid, dataset.name, dataset.source,
                std::max(before.status.bytes, kept + grant.bytes), now.count()},
               whole ? wish.version : 0};
  TRY(evict_down_to(minus(capacity, own.label.status.bytes), others));
  TRY_LET(data, open_shelf(own, owner));
  turn.close();
  return std::pair(grant, std::move(data));
}

Result<std::vector<ShelfStatus>> Shelves::survey(const ShelfFilter& filter) const {
  std::vector<ShelfStatus> found;
  if (::access(room_.c_str(), F_OK) != 0) return found;
  TRY_LET(turn, enter(room_));
  TRY_LET(shelves, shelves_in(room_));
  for (const Shelf& shelf : shelves) {
    const ShelfStatus& status = shelf.label.status;
    if (status.uid != filter.uid.value_or(status.uid)) continue;
    if (!filter.evict.empty() && filter.evict != status.name) continue;
    found.emplace_back(status).bytes = bytes_on(shelf.directory);
    if (!filter.evict.empty() && !status.in_use) TRY(remove_all(shelf.directory));
  }
  turn.close();
  return found;
}

}  // namespace cistern
