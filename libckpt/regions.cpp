#include "libckpt/regions.hpp"

#include <fmt/format.h>

#include "common/manifest.hpp"
#include "common/text.hpp"

namespace cistern::ckpt {
namespace {

Status check_block(const Layout& layout) {
  const Box& block = layout.block;
  if (!layout.is_array()) {
    return block.count.front() >= 0 ? Status(kDone) : fail(EINVAL, "its size is absurd");
  }
  auto bytes = static_cast<int64_t>(layout.element().bytes);
  for (size_t d = 0; d < layout.shape.size(); ++d) {
    if (block.offset[d] < 0 || block.count[d] < 0 || layout.shape[d] < block.offset[d] ||
        block.count[d] > layout.shape[d] - block.offset[d]) {
      return fail(EINVAL,
                  "in dimension {}, {} elements from offset {} do not lie within the array's {}", d,
                  block.count[d], block.offset[d], layout.shape[d]);
    }
    if (__builtin_mul_overflow(bytes, layout.shape[d], &bytes)) {
      return fail(EINVAL, "the array is larger than 8192 PiB");
    }
  }
  return kDone;
}

}  // namespace

std::string describe(std::string_view type, const Extents& shape) {
  return shape.empty() ? std::string(type) : fmt::format("{}[{}]", type, fmt::join(shape, ", "));
}

Status Regions::protect(Region region) {
  const std::string name = region.layout.name;
  if (const Status sound = check_block(region.layout); !sound) return refuse(name, sound.error());
  if (region.data == nullptr && region.layout.bytes() != 0) {
    return refuse(name, fail(EINVAL, "its address is NULL, but it is not empty"));
  }
  if (const Status named = check_name(name); !named) return refuse(name, named.error());
  regions_[name] = std::move(region);
  return kDone;
}

Error Regions::refuse(const std::string& name, const Error& why) {
  return (regions_[name] = why.within("cannot protect " + quote(name))).error();
}

Status Regions::unprotect(const std::string& name) {
  if (regions_.erase(name) == 0) return fail(ENOENT, "{} is not protected", quote(name));
  return kDone;
}

Result<std::vector<Region>> Regions::all() const {
  std::vector<Region> regions;
  for (const auto& [name, region] : regions_) {
    if (!region) return region.error();
    regions.push_back(*region);
  }
  if (regions.empty()) return fail(EINVAL, "no memory is registered; call ckpt_protect first");
  return regions;
}

}  // namespace cistern::ckpt
