#include "bbd/worker/store/direct_read.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/system/posix.hpp"

namespace cistern::store {
namespace {

bool is_cached(int fd, uint64_t offset) {
  const auto page = static_cast<uint64_t>(::sysconf(_SC_PAGESIZE));
  void* view =
      ::mmap(nullptr, 1, PROT_NONE, MAP_SHARED, fd, static_cast<off_t>(offset / page * page));
  if (view == MAP_FAILED) return false;
  unsigned char state = 0;
  ::mincore(view, 1, &state);
  ::munmap(view, 1);
  return (state & 1U) != 0;
}

}  // namespace

size_t read_direct(int fd, uint64_t offset, ByteSpan into) {
  const auto address = reinterpret_cast<uintptr_t>(into.data());
  const bool aligned = (offset | address | into.size()) % kAlignmentBytes == 0;
  if (into.size() < kMinDirectBytes || !aligned || is_cached(fd, offset)) return 0;
  // O_DIRECT is a flag of the open file, which other threads are using, so the file is opened
  // again. Keeping that second descriptor would double their number, and save little beside a read
  // of this size.
  const auto direct = open_file(fmt::format("/proc/self/fd/{}", fd), O_RDONLY | O_DIRECT);
  if (!direct) return 0;
  const ssize_t length =
      ::pread(direct->get(), into.data(), into.size(), static_cast<off_t>(offset));
  return length < 0 ? 0 : static_cast<size_t>(length);
}

}  // namespace cistern::store
