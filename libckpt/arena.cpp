#include "libckpt/arena.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "libckpt/hdf5_files.hpp"

namespace cistern::ckpt {

Arena::~Arena() {
  if (!mapping_.empty()) ::munmap(mapping_.data(), mapping_.size());
}

Status Arena::prepare(std::span<const Region> regions) {
  if (std::ranges::equal(regions, layouts_, {}, &Region::layout)) return kDone;
  layouts_.clear();
  std::vector<Layout> layouts;
  for (const Region& region : regions) layouts.push_back(region.layout);
  TRY_LET(skeleton, make_skeleton(layouts));
  TRY(grow(skeleton.size));

  // HDF5's own bytes are whatever lies between the regions.
  std::map<uint64_t, uint64_t> holes{{skeleton.size, 0}};
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (layouts[i].bytes() != 0) holes[skeleton.offsets[i]] = layouts[i].bytes();
  }
  uint64_t at = 0;
  for (const auto& [offset, length] : holes) {
    invariant(at <= offset && offset + length <= skeleton.size,
              "datasets lie apart, in their file");
    TRY(read_at(skeleton.file.get(), at, mapping_.subspan(at, offset - at)));
    at = offset + length;
  }
  part_bytes_ = skeleton.size;
  offsets_ = std::move(skeleton.offsets);
  layouts_ = std::move(layouts);
  return kDone;
}

void Arena::capture(std::span<const Region> regions) {
  for (size_t i = 0; i < regions.size(); ++i) {
    const uint64_t bytes = regions[i].layout.bytes();
    if (bytes != 0) std::memcpy(&mapping_[offsets_[i]], regions[i].data, bytes);
  }
}

Status Arena::grow(uint64_t bytes) {
  if (bytes <= mapping_.size()) return kDone;
  if (!memory_) {
    TRY_LET(memory, open_memory("cistern-arena"));
    memory_ = std::move(memory);
  }
  // Allocated now, so that a lack of memory is an error here and not a SIGBUS in the copy.
  int error = EINTR;
  while (error == EINTR) error = ::posix_fallocate(fd(), 0, static_cast<off_t>(bytes));
  void* address = error != 0 ? MAP_FAILED
                             : ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                      MAP_SHARED | MAP_POPULATE, fd(), 0);
  if (address == MAP_FAILED) {
    return fail(ENOMEM, "no memory for a copy of the registered regions, {}", format_size(bytes));
  }
  if (!mapping_.empty()) ::munmap(mapping_.data(), mapping_.size());
  mapping_ = {static_cast<std::byte*>(address), bytes};
  return kDone;
}

}  // namespace cistern::ckpt
