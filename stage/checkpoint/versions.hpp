// Finds the versions of a checkpoint in a directory, in the buffer or on backing storage.
#pragma once

#include "common/checkpoint/manifest.hpp"
#include "stage/file_system.hpp"

namespace cistern::stage {

/// What names the newest version in a checkpoint's directory.
inline constexpr std::string_view kLatestName = "latest";

struct Version {
  Location directory;
  Result<Manifest> manifest;
  /// A restore has found it damaged. It does not count towards those that are kept.
  bool damaged = false;
  /// Too many runs have crashed on it. It is neither offered, counted nor retired.
  bool rejected = false;

  [[nodiscard]] bool is_unmarked() const { return !damaged && !rejected; }
  /// Without a manifest, it goes by the directory's name.
  [[nodiscard]] int64_t number() const;
};

/// Whether it is all digits, as the name of a version is.
bool is_number(std::string_view text);

/// For a save that would not be the newest.
Error overtaken();

/// Of two saves with one version number, the older is kept under a name that is never restored or
/// retired. This is the first such name for `version_directory` that is free, and its number.
Async<uint32_t> first_free_displacement(ReadableTree& tree, const Location& version_directory);
Location displaced_name(const Location& version_directory, uint32_t number);

/// If a version was moved aside and its successor never took its place, moves it back.
Task<> undo_displacement(FileSystem& tree, const Location& directory);

/// Its error is the manifest's.
Task<Version> read_version(ReadableTree& tree, const Location& directory);

Async<Manifest> read_manifest(ReadableTree& tree, const Location& version_directory);

/// The subdirectories that are named by a number, newest first, and after them any whose manifest
/// cannot be read. A missing directory has none.
Async<std::vector<Version>> list_versions(ReadableTree& tree, const Location& directory);

/// Keeps the order of versions that are equally new.
void sort_newest_first(std::vector<Version>& versions);

}  // namespace cistern::stage
