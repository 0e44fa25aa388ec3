// The directory in which one save's files gather, until they are sealed as a version.
//
// It is in the buffer, or on backing storage for a program that has none.
#pragma once

#include <functional>

#include "common/async/pool.hpp"
#include "common/async/sync.hpp"
#include "common/checkpoint/manifest.hpp"
#include "common/control/checkpoint_protocol.hpp"
#include "stage/file_system.hpp"

namespace cistern::stage {

/// The origin (see Info) that a version's files have from their checksums until they are changed.
inline constexpr uint64_t kChecksummed = 1;

/// Asks for the checksum of each chunk of a range.
struct Digest {
  static constexpr std::string_view kName = "stage.digest";
  static constexpr bool kRepeatable = true;
  using Reply = std::vector<uint32_t>;
  Location path;
  uint64_t offset = 0;
  uint64_t length = 0;
};

Async<std::vector<uint32_t>> digest(Pool& pool, ReadableTree& tree, const Digest& range);
/// Has that done wherever it is cheapest.
using Digester = std::function<Async<std::vector<uint32_t>>(const Digest&)>;

/// One part's view of it.
class PendingVersion {
 public:
  /// `umask` is the application's.
  PendingVersion(Clock& clock, Pool& pool, FileSystem& tree, Location directory, uint32_t umask)
      : clock_(clock), pool_(pool), tree_(tree), directory_(std::move(directory)), umask_(umask) {}

  /// Checksums and stores ranges of an arena. After a failure it may be called again.
  Async<> store(std::span<const ArenaRange> ranges, int arena);
  /// Takes in the files that the application wrote there. It comes before store().
  Async<> adopt_files(const Digester& digester, size_t concurrency);
  /// Makes the part's files last, and returns them.
  Async<std::vector<ManifestFile>> finish();

 private:
  Async<> store_range(const ArenaRange& range, int arena);
  Async<> find_files(const std::string& prefix);
  Task<> digest_range(const Digester& digester, ManifestFile& file, uint64_t offset,
                      Semaphore::Permit permit);
  Async<> make_last(const Location& path);

  Clock& clock_;
  Pool& pool_;
  FileSystem& tree_;
  Location directory_;
  uint32_t umask_;
  std::vector<ManifestFile> stored_;
  std::vector<ManifestFile> adopted_;
  Status digested_ = kDone;
};

/// EIO unless each of `files` is in `directory`. The directory may have been cleared away after an
/// early part was written, and made anew by a late one.
Async<> check_presence(ReadableTree& tree, const Location& directory,
                       std::span<const ManifestFile> files);

/// Turns the draft in `directory` into the manifest of `files`, which are those of all parts.
Async<Manifest> write_manifest(Clock& clock, FileSystem& tree, const Location& directory,
                               const PartId& save, std::vector<ManifestFile> files);

}  // namespace cistern::stage
