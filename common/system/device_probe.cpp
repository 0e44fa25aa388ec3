#include "common/system/device_probe.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "common/base/units.hpp"
#include "common/system/posix.hpp"

namespace cistern {

Status probe_device(const std::string& directory) {
  TRY_LET(file, open_file(directory, O_TMPFILE | O_RDWR, 0600));
  const Bytes block(64 * kKiB, std::byte{0x5a});
  TRY(write_at(file.get(), 0, block));
  if (::fsync(file.get()) != 0) return fail_errno("it cannot be synced");
  ::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  Bytes read(block.size());
  TRY(read_at(file.get(), 0, read));
  if (read != block) return fail(EIO, "it gives back other bytes than were written");
  if (::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, std::ssize(block)) !=
      0)
    return fail(ENOTSUP, "its file system cannot punch holes; use XFS or ext4");
  return kDone;
}

}  // namespace cistern
