#include "common/system/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cistern {
namespace {

uint64_t page_bytes() { return static_cast<uint64_t>(::sysconf(_SC_PAGESIZE)); }

void fault_in(ByteSpan pages) {
#ifdef MADV_POPULATE_WRITE
  if (::madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE) == 0) return;
#endif
  for (size_t at = 0; at < pages.size(); at += page_bytes()) {  // Before Linux 5.14.
    volatile std::byte& first = pages[at];
    first = std::byte{first};
  }
}

}  // namespace

Result<Fd> open_shared_memory(const char* label) {
  Fd fd(::memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd || ::fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return fail_errno("cannot make shared memory");
  }
  return fd;
}

MemoryMap::~MemoryMap() {
  if (!pages_.empty()) ::munmap(pages_.data(), pages_.size());
}

Result<MemoryMap> MemoryMap::to_read(int memory, uint64_t offset, uint64_t length) {
  struct stat found{};
  const int seals = ::fcntl(memory, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(memory, &found) != 0 ||
      std::cmp_greater(offset, found.st_size) ||
      length > static_cast<uint64_t>(found.st_size) - offset) {
    return fail(EINVAL, "the shared memory is shorter than was said, or could shrink");
  }
  const uint64_t skip = offset % page_bytes();
  void* address = ::mmap(nullptr, skip + length, PROT_READ, MAP_SHARED | MAP_POPULATE, memory,
                         static_cast<off_t>(offset - skip));
  if (address == MAP_FAILED) return fail_errno("cannot map shared memory");
  MemoryMap mapping;
  mapping.pages_ = {static_cast<std::byte*>(address), skip + length};
  mapping.skip_ = skip;
  return mapping;
}

Status MemoryMap::grow(int memory, uint64_t length) {
  const uint64_t old = pages_.size();
  if (length <= old) return kDone;
  int error = EINTR;
  while (error == EINTR) {
    error = ::posix_fallocate(memory, static_cast<off_t>(old), static_cast<off_t>(length - old));
  }
  if (error != 0) return fail(error);
  void* address = old == 0 ? ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0)
                           : ::mremap(pages_.data(), old, length, MREMAP_MAYMOVE);
  if (address == MAP_FAILED) return fail(errno);
  pages_ = {static_cast<std::byte*>(address), length};
  fault_in(pages_.subspan(old - (old % page_bytes())));
  return kDone;
}

}  // namespace cistern
