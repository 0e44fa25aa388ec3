#include "bbd/node/room.hpp"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <set>

#include "common/base/text.hpp"

namespace cistern::node {
namespace {

/// Unless the site says otherwise. The rest is for dead bytes, journals and the file system's own
/// needs.
constexpr uint64_t kUsablePercent = 90;

uint64_t less(uint64_t amount, uint64_t taken) { return amount - std::min(amount, taken); }

/// Others may use the devices too, so what is free counts as well as what is reserved.
uint64_t room_in(PoolSpace space, std::span<const Tenant> tenants, bool after_leaving) {
  uint64_t reserved = 0;
  uint64_t unwritten = 0;
  for (const Tenant& tenant : tenants) {
    if (after_leaving && tenant.leaving) {
      space.available_bytes += tenant.used_bytes;
    } else {
      reserved += tenant.reserved_bytes;
      unwritten += less(tenant.reserved_bytes, tenant.used_bytes);
    }
  }
  return std::min(less(space.capacity_bytes, reserved), less(space.available_bytes, unwritten));
}

}  // namespace

/// Directories that share a file system count once.
Result<PoolSpace> measure(const PoolConfig& pool) {
  if (pool.devices.empty()) return fail(ENODEV, "its bbd.toml names no device for the pool");
  PoolSpace total;
  std::set<dev_t> counted;
  for (const std::string& device : pool.devices) {
    struct stat place{};
    struct statvfs figures{};
    const bool found =
        ::stat(device.c_str(), &place) == 0 && ::statvfs(device.c_str(), &figures) == 0;
    if (!found || (figures.f_flag & ST_RDONLY) != 0) {
      return fail(found ? EROFS : errno)
          .within(fmt::format("its device {} cannot be used", quote(device)));
    }
    if (!counted.insert(place.st_dev).second) continue;
    total.capacity_bytes += figures.f_blocks * figures.f_frsize / 100 * kUsablePercent;
    total.available_bytes += figures.f_bavail * figures.f_frsize;
  }
  total.capacity_bytes = pool.capacity_bytes.value_or(total.capacity_bytes);
  return total;
}

Status check_room(uint64_t bytes, PoolSpace space, std::span<const Tenant> tenants) {
  if (bytes <= room_in(space, tenants, false)) return kDone;
  if (const uint64_t room = room_in(space, tenants, true); bytes > room) {
    return fail(ENOSPC,
                "the buffer needs {} here, and {} is free; lower capacity=, or use more nodes",
                format_size(bytes), format_size(room));
  }
  const auto weight = [](const Tenant& tenant) {
    return tenant.leaving ? std::max(tenant.reserved_bytes, tenant.used_bytes) : 0;
  };
  return fail(EAGAIN, "the undrained data of job {} takes the room",
              std::ranges::max(tenants, {}, weight).job);
}

}  // namespace cistern::node
