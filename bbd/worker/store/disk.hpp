// The interface to a worker's directories on the node's devices. The stores and the journals do all
// their I/O through it, so tests can replace it with a fake that loses unsynced data.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"
#include "common/base/units.hpp"
#include "common/system/posix.hpp"

namespace cistern::store {

/// A shorter read or write goes through the page cache.
inline constexpr uint64_t kMinDirectBytes = 128 * kKiB;

/// An open file. Calls block, and may be made from several threads at once.
class DiskFile {
 public:
  virtual ~DiskFile() = default;

  /// Returns the number of bytes read, which is less than asked for only at the end of the file.
  virtual Result<size_t> read(uint64_t offset, ByteSpan into) = 0;
  /// Reads past the page cache, and returns the number of bytes read. That is short if the range
  /// is small or cached, or if the read fails. The caller then calls read(), which reports errors.
  virtual size_t read_direct(uint64_t /*offset*/, ByteSpan /*into*/) { return 0; }
  /// Tries read_direct(), and then read().
  Result<size_t> read_either_way(uint64_t offset, ByteSpan into) {
    return read_direct(offset, into) == into.size() ? into.size() : read(offset, into);
  }
  virtual Status write(uint64_t offset, ByteView bytes) = 0;
  /// Starts a write, and may return before the device has it. It acts as write() does even so:
  /// later calls see the bytes, and they survive the death of this process. The file may be
  /// extended to `expected_end`, up to which the caller expects to go on writing.
  virtual Status start_write(uint64_t offset, const SharedBytes& bytes, uint64_t /*expected_end*/) {
    return write(offset, bytes);
  }
  /// Waits until other processes can read what start_write() was given. It makes nothing durable.
  virtual Status finish_writes() { return kDone; }
  /// Punches a hole, which gives the range's space back to the device.
  virtual Status punch(uint64_t offset, uint64_t length) = 0;
  virtual Status truncate(uint64_t length) = 0;
  /// Starts to write the file's dirty pages to the device. It does not wait, and makes nothing
  /// durable.
  virtual void write_behind() = 0;
  /// Makes the file's bytes durable.
  virtual Status sync() = 0;
};

enum class IfAbsent : uint8_t { kFail, kCreate };

/// One flat directory. Calls block, and may be made from several threads at once. A crash may lose
/// whatever was not synced: a file's bytes, or the directory's names.
class Disk {
 public:
  virtual ~Disk() = default;

  virtual Result<std::unique_ptr<DiskFile>> open(const std::string& name, IfAbsent absent) = 0;
  /// Opens a file read-only, and returns a descriptor that can be passed to another process.
  virtual Result<Fd> open_descriptor(const std::string& name) = 0;
  virtual Result<std::vector<std::string>> list() = 0;
  virtual Status rename(const std::string& from, const std::string& to) = 0;
  virtual Status remove(const std::string& name) = 0;
  /// Makes the creations, renames and removals so far durable. It does not sync the files' bytes.
  virtual Status sync() = 0;
  virtual Result<uint64_t> free_bytes() = 0;
};

/// Combines the directories on several devices into one Disk. Each file is wholly on one device.
/// New files go to the devices round robin, skipping those with less than 512 MiB free. NAME.SUFFIX
/// is created on the same device as NAME, so that it can be renamed over NAME.
Result<std::unique_ptr<Disk>> join_disks(std::vector<std::unique_ptr<Disk>> disks);

/// The start of a recycled file's name. See recycled_files.hpp.
inline constexpr std::string_view kRecycledPrefix = "spare-";

/// Returns a view of the files in `whole` that are the replica of `primary`. In `whole` their names
/// start with "copy-<primary>-", and in the view they have the names that they have on the primary.
/// rename() adds no prefix to a name that starts with kRecycledPrefix, so a file can move to and
/// from the recycled files of `whole`.
///
/// A member keeps its parity units in the view for its own id.
std::unique_ptr<Disk> replica_disk(Disk& whole, NodeId primary);

/// Returns the real Disk for a directory. It takes a descriptor and not a path, since the worker's
/// user may not search the parent directory. At most `depth` writes are in flight. The Disk must
/// outlive its files.
std::unique_ptr<Disk> make_posix_disk(Fd directory, size_t depth = 8);

}  // namespace cistern::store
