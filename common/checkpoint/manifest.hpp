// manifest.json: what a checkpoint version holds. docs/checkpoint-format.md gives the format.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"
#include "common/base/units.hpp"

namespace cistern {

inline constexpr const char* kManifestName = "manifest.json";
/// Until a save is sealed: its Manifest without version, sequence and files, in the wire encoding.
inline constexpr const char* kPendingManifestName = "cistern.draft";
/// Notes that a restore leaves in a version on backing storage.
inline constexpr const char* kDamagedName = "cistern.damaged";
inline constexpr const char* kRejectedName = "cistern.rejected";

inline constexpr const char* kArraysKind = "arrays";
inline constexpr const char* kFilesKind = "files";
inline constexpr const char* kTensorsKind = "torch-dcp";

inline constexpr uint32_t kManifestFormat = 1;
/// Each run of this many bytes in a file has its own checksum, so a part can be read in part.
inline constexpr uint64_t kChunkBytes = kMiB;

struct ManifestFile {
  std::string name;
  uint64_t size = 0;
  std::vector<uint32_t> checksums;
};

/// The elements of a region that one rank saved, row-major, in one run of its part.
struct SavedBlock {
  uint32_t rank = 0;
  uint64_t file_offset = 0;
  std::vector<int64_t> offset;
  std::vector<int64_t> count;
};

struct SavedRegion {
  std::string name;
  /// An element type such as "float64", or "bytes" for each rank's own bytes.
  std::string type;
  /// The global shape. Empty for "bytes", whose blocks have one dimension and offset 0.
  std::vector<int64_t> shape;
  /// One for each rank, in order.
  std::vector<SavedBlock> blocks;
};

/// Another name that a file or directory of the version gets on backing storage.
struct ManifestLink {
  std::string name;
  /// Relative to the directory that holds the versions.
  std::string path;
};

struct Manifest {
  std::string kind = kArraysKind;
  std::string name;
  int64_t version = 0;
  /// The version with the highest sequence is the newest.
  uint64_t sequence = 0;
  uint32_t ranks = 0;
  /// These two are in order of name.
  std::vector<SavedRegion> regions;
  std::vector<ManifestFile> files;
  /// What a program that uses SCR's or VELOC's API calls it.
  std::string label{};
  std::vector<ManifestLink> links{};
};

/// Names must be valid UTF-8.
std::string format_manifest(const Manifest& manifest);
/// ENOTSUP if a later release wrote it, and EIO if it is damaged or not ours.
Result<Manifest> parse_manifest(std::string_view text);

bool is_utf8(std::string_view text);
/// Whether text can name a checkpoint or a region: one path component, in UTF-8.
Status check_name(std::string_view name);
/// Whether an application's file can have this path in a version.
Status check_file_name(std::string_view path);

}  // namespace cistern
