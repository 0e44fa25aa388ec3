// Reads and writes manifest.json, which describes one *version* of a checkpoint: the result of one
// save. A version is a directory that has the manifest and the data files. Each rank's file is a
// *part*. docs/checkpoint-format.md gives the format.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace cistern {

inline constexpr const char* kManifestName = "manifest.json";
/// The pending manifest, which a save has until it is committed. It holds the Manifest without
/// `version`, `sequence` and `files`, in the wire encoding. Held buffers have this name in them.
inline constexpr const char* kPendingManifestName = "cistern.draft";
/// Marker files that a restore leaves in a version on backing storage, to say that the version is
/// damaged or has been rejected.
inline constexpr const char* kDamagedName = "cistern.damaged";
inline constexpr const char* kRejectedName = "cistern.rejected";

/// The values of Manifest::kind: regions of the application's memory, files that the application
/// wrote itself, and PyTorch's distributed checkpoint.
inline constexpr const char* kArraysKind = "arrays";
inline constexpr const char* kFilesKind = "files";
inline constexpr const char* kTensorsKind = "torch-dcp";

inline constexpr uint32_t kManifestFormat = 1;
/// Each chunk of this many bytes in a file has its own checksum, so that a range can be verified
/// without reading the whole file.
inline constexpr uint64_t kChunkBytes = kMiB;

/// One data file of a version.
struct ManifestFile {
  std::string name;
  uint64_t size = 0;
  /// The CRC32C of each chunk, in order.
  std::vector<uint32_t> checksums;
};

/// The elements of a region that one rank saved. They are contiguous in its part, in row-major
/// order.
struct SavedBlock {
  uint32_t rank = 0;
  /// Where the elements start in the rank's part, in bytes.
  uint64_t file_offset = 0;
  /// For each dimension, where the block starts in the global array and how many elements it has.
  std::vector<int64_t> offset;
  std::vector<int64_t> count;
};

/// A named array that the application has registered, with each rank's block of it.
struct SavedRegion {
  std::string name;
  /// An element type such as "float64", or "bytes" for each rank's own bytes.
  std::string type;
  /// The global shape. Empty for "bytes", whose blocks have one dimension and offset 0.
  std::vector<int64_t> shape;
  /// One block for each rank, in rank order.
  std::vector<SavedBlock> blocks;
};

/// Another name that a file or directory of the version gets on backing storage.
struct ManifestLink {
  /// The file's or directory's name in the version.
  std::string name;
  /// Its other name, relative to the directory that holds the versions.
  std::string path;
};

struct Manifest {
  std::string kind = kArraysKind;
  /// The checkpoint's name, which all of its versions share.
  std::string name;
  /// The number that the application gave to this save.
  int64_t version = 0;
  /// Orders the saves. The version with the highest sequence is the newest.
  uint64_t sequence = 0;
  uint32_t ranks = 0;
  /// `regions` and `files` are both sorted by name.
  std::vector<SavedRegion> regions;
  std::vector<ManifestFile> files;
  /// The name by which a program that uses SCR's or VELOC's API knows this version.
  std::string label{};
  std::vector<ManifestLink> links{};
};

/// Returns the text of manifest.json. All names in `manifest` must be valid UTF-8.
std::string format_manifest(const Manifest& manifest);
/// Parses the text of manifest.json. ENOTSUP if a later release wrote it, and EIO if it is damaged
/// or is not a Cistern manifest.
Result<Manifest> parse_manifest(std::string_view text);

bool is_utf8(std::string_view text);
/// EINVAL unless `name` can name a checkpoint or a region: one path component in printable UTF-8,
/// with no leading dot.
Status check_name(std::string_view name);
/// Checks the path of an application's file in a version. EINVAL unless it is relative, is UTF-8,
/// has no "..", and does not start with the reserved names "manifest.json" or "cistern.*".
Status check_file_name(std::string_view path);

}  // namespace cistern
