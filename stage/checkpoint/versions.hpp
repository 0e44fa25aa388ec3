// Finds the versions of a checkpoint in a directory, in the buffer or on backing storage.
#pragma once

#include "common/checkpoint/manifest.hpp"
#include "stage/file_system.hpp"

namespace cistern::stage {

/// The name of the link, or in S3 the small object, that points to a checkpoint's newest version.
inline constexpr std::string_view kLatestName = "latest";

/// One version of a checkpoint, as it was found on storage.
struct Version {
  Location directory;
  /// The manifest, or why it could not be read.
  Result<Manifest> manifest;
  /// True if a restore has found it damaged. It does not count towards the versions that are kept.
  bool damaged = false;
  /// True if too many runs have crashed on the version. It is not restored, counted or retired.
  bool rejected = false;

  /// True if the version's directory has neither the "damaged" nor the "rejected" marker file.
  [[nodiscard]] bool is_unmarked() const { return !damaged && !rejected; }
  /// Returns the version's number from its manifest or, without one, from its directory's name.
  [[nodiscard]] int64_t number() const;
};

/// True if `text` is all digits, as the name of a version's directory is.
bool is_number(std::string_view text);

/// Returns the error, EBUSY, for a save that would not be the newest, because the checkpoint has
/// been opened and saved to elsewhere.
Error overtaken();

/// Of two saves with one version number, the older is *displaced*: it is kept as
/// "VERSION.displaced-N", which is never restored and does not count as a version. Returns the
/// first N that is free for `version_directory`.
Async<uint32_t> first_free_displacement(ReadableTree& tree, const Location& version_directory);
/// Returns the path of a version's `number`th displaced copy.
Location displaced_name(const Location& version_directory, uint32_t number);

/// Repairs a drain that was interrupted after it displaced the latest version, and before the new
/// one took its place, by moving the displaced version back.
Task<> undo_displacement(FileSystem& tree, const Location& directory);

/// Reads a version's manifest and markers. It never fails: an error is in Version::manifest.
Task<Version> read_version(ReadableTree& tree, const Location& directory);

Async<Manifest> read_manifest(ReadableTree& tree, const Location& version_directory);

/// Returns the subdirectories that are named by a number, newest first, and after them any whose
/// manifest cannot be read. A missing directory has none.
Async<std::vector<Version>> list_versions(ReadableTree& tree, const Location& directory);

/// Sorts by the manifests' sequence numbers, and keeps the order of versions that are equally new.
void sort_newest_first(std::vector<Version>& versions);

}  // namespace cistern::stage
