// The seam to a worker's directories on its devices.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/system/posix.hpp"

namespace cistern::store {

/// Calls block, and may be made from several threads at once.
class DiskFile {
 public:
  virtual ~DiskFile() = default;

  /// Short only at the end of the file.
  virtual Result<size_t> read(uint64_t offset, ByteSpan into) = 0;
  /// The same past the page cache, or nothing where that would not pay. See cold_read.hpp.
  virtual size_t read_direct(uint64_t /*offset*/, ByteSpan /*into*/) { return 0; }
  virtual Status write(uint64_t offset, ByteView bytes) = 0;
  /// Gives a range's space back to the device.
  virtual Status punch(uint64_t offset, uint64_t length) = 0;
  virtual Status truncate(uint64_t length) = 0;
  /// Has the device start on what has been written, and promises nothing.
  virtual void write_behind() = 0;
  virtual Status sync() = 0;
};

enum class IfAbsent : uint8_t { kFail, kCreate };

/// One flat directory. Calls block, and may be made from several threads at once. A crash may lose
/// whatever was not synced: a file's bytes, or the directory's names.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual Result<std::unique_ptr<DiskFile>> open(const std::string& name, IfAbsent absent) = 0;
  /// A descriptor through which another process can read the file.
  virtual Result<Fd> open_descriptor(const std::string& name) = 0;
  virtual Result<std::vector<std::string>> list() = 0;
  virtual Status rename(const std::string& from, const std::string& to) = 0;
  virtual Status remove(const std::string& name) = 0;
  virtual Status sync() = 0;
  virtual Result<uint64_t> free_bytes() = 0;
};

/// Several devices as one. A file lies whole on one of them, and new files go to each in turn while
/// it has room. NAME.SUFFIX is made beside NAME, so that it can be renamed over that.
Result<std::unique_ptr<Disk>> join_disks(std::vector<std::unique_ptr<Disk>> disks);

/// See RecycledFiles.
inline constexpr std::string_view kRecycledPrefix = "spare-";

/// The files of `whole` in which it keeps another worker's copies, under their own names. One can
/// be renamed to a spare of `whole`, and back.
std::unique_ptr<Disk> replica_disk(Disk& whole, NodeId primary);

/// The real one. It goes by descriptor, since the worker may not pass through the parent directory.
std::unique_ptr<Disk> make_posix_disk(Fd directory);

}  // namespace cistern::store
