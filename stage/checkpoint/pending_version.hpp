// A pending version: the directory in which the files of one save are collected, until the save is
// committed. It is in the buffer, or on backing storage for a program that has none.
//
// Each part, which is one rank's share of the save, goes in through a PendingVersion. Once all the
// parts are in, one process calls write_manifest.
#pragma once

#include <functional>

#include "common/async/sync.hpp"
#include "common/async/thread_pool.hpp"
#include "common/checkpoint/manifest.hpp"
#include "common/control/checkpoint_protocol.hpp"
#include "stage/file_system.hpp"

namespace cistern::stage {

/// The Info::origin that a version's files get when they are checksummed. A change to a file resets
/// its origin, so a drain can tell that the checksums no longer apply.
inline constexpr uint64_t kChecksummed = 1;

/// Asks for the CRC32C of each 1 MiB chunk in a range of a file. The worker that takes in a part
/// sends it to the worker that holds the bytes.
struct Digest {
  static constexpr std::string_view kName = "stage.digest";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<uint32_t>;
  Location path;
  uint64_t offset = 0;
  uint64_t length = 0;
};

/// Reads the range and returns its checksums, computed on `pool`. EIO if the file is short.
Async<std::vector<uint32_t>> digest(ThreadPool& pool, ReadableTree& tree, const Digest& range);
/// A function that has digest() run wherever that is cheapest.
using Digester = std::function<Async<std::vector<uint32_t>>(const Digest&)>;

/// Adds one part's files to a pending version. A worker's Ingest, or libckpt's direct back end,
/// makes one for each part.
class PendingVersion {
 public:
  /// `umask` is the application's.
  PendingVersion(Clock& clock, ThreadPool& pool, FileSystem& tree, Location directory,
                 uint32_t umask)
      : clock_(clock), pool_(pool), tree_(tree), directory_(std::move(directory)), umask_(umask) {}

  /// Checksums ranges of the shared memory `arena`, and writes them to their files. After a failure
  /// it may be called again.
  Async<> store(std::span<const ArenaRange> ranges, int arena);
  /// Adds the files that the application itself wrote in the directory, and checksums them, at most
  /// `concurrency` ranges at a time. Call it before store().
  Async<> adopt_files(const Digester& digester, size_t concurrency);
  /// Makes the part's files durable, and returns their manifest entries. Call it once, last.
  Async<std::vector<ManifestFile>> finish();

 private:
  Async<> store_range(const ArenaRange& range, int arena);
  Async<> find_files(const std::string& prefix);
  Task<> digest_range(const Digester& digester, ManifestFile& file, uint64_t offset,
                      Semaphore::Permit permit);
  Async<> make_durable(const Location& path);

  Clock& clock_;
  ThreadPool& pool_;
  FileSystem& tree_;
  Location directory_;
  uint32_t umask_;
  std::vector<ManifestFile> stored_;
  std::vector<ManifestFile> adopted_;
  /// The last failure of a digest, if any.
  Status digested_ = kDone;
};

/// Fails with EIO unless each of `files` is in `directory`. The directory may have been deleted
/// after an early part was written, and made again by a late one.
Async<> check_presence(ReadableTree& tree, const Location& directory,
                       std::span<const ManifestFile> files);

/// Replaces the pending manifest in `directory` with the final one, and returns that. `files` are
/// those of all the parts.
Async<Manifest> write_manifest(Clock& clock, FileSystem& tree, const Location& directory,
                               const PartId& save, std::vector<ManifestFile> files);

}  // namespace cistern::stage
