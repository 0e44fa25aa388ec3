#include "bbd/node/pool_space.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <set>

#include "common/base/text.hpp"

namespace cistern::node {
namespace {

/// The share of a device that may be reserved, unless the site sets a capacity. The rest is for
/// dead bytes, journals and the file system's own needs.
constexpr uint64_t kUsablePercent = 90;

uint64_t saturating_sub(uint64_t amount, uint64_t taken) {
  return amount - std::min(amount, taken);
}

/// Others may use the devices too, so what is free counts as well as what is reserved.
uint64_t free_space_in(PoolSpace space, std::span<const Occupant> occupants, bool after_leaving) {
  uint64_t reserved = 0;
  uint64_t unwritten = 0;
  for (const Occupant& occupant : occupants) {
    if (after_leaving && occupant.leaving) {
      space.available_bytes += occupant.used_bytes;
    } else {
      reserved += occupant.reserved_bytes;
      unwritten += saturating_sub(occupant.reserved_bytes, occupant.used_bytes);
    }
  }
  return std::min(saturating_sub(space.capacity_bytes, reserved),
                  saturating_sub(space.available_bytes, unwritten));
}

}  // namespace

/// Directories that share a file system count once.
Result<PoolSpace> measure(const PoolConfig& pool) {
  if (pool.devices.empty()) return fail(ENODEV, "its bbd.toml names no device for the pool");
  PoolSpace total;
  std::set<dev_t> counted;
  for (const std::string& device : pool.devices) {
    struct stat info{};
    struct statvfs stats{};
    const bool found = ::stat(device.c_str(), &info) == 0 && ::statvfs(device.c_str(), &stats) == 0;
    if (!found || (stats.f_flag & ST_RDONLY) != 0) {
      return fail(found ? EROFS : errno)
          .within(fmt::format("its device {} cannot be used", quote(device)));
    }
    if (!counted.insert(info.st_dev).second) continue;
    total.capacity_bytes += stats.f_blocks * stats.f_frsize / 100 * kUsablePercent;
    total.available_bytes += stats.f_bavail * stats.f_frsize;
  }
  total.capacity_bytes = pool.capacity_bytes.value_or(total.capacity_bytes);
  return total;
}

Status check_space(uint64_t bytes, PoolSpace space, std::span<const Occupant> occupants) {
  if (bytes <= free_space_in(space, occupants, false)) return kDone;
  if (const uint64_t free_bytes = free_space_in(space, occupants, true); bytes > free_bytes) {
    return fail(ENOSPC,
                "the buffer needs {} here, and {} is free; lower capacity=, or use more nodes",
                format_size(bytes), format_size(free_bytes));
  }
  const auto weight = [](const Occupant& occupant) {
    return occupant.leaving ? std::max(occupant.reserved_bytes, occupant.used_bytes) : 0;
  };
  return fail(EAGAIN, "the undrained data of job {} takes the room",
              std::ranges::max(occupants, {}, weight).job);
}

}  // namespace cistern::node
