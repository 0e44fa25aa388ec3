// The attributes of a file, directory or link, in the form that every tree reports them.
#pragma once

#include <cstdint>

#include "common/base/units.hpp"
#include "common/system/creation_mode.hpp"

namespace cistern::stage {

enum class Kind : uint8_t { kFile, kDirectory, kSymlink, kOther };

/// Returns the kind of file that a mode from stat(2) describes.
Kind kind_of(uint32_t mode);

struct Info {
  Kind kind = Kind::kOther;
  uint32_t permissions = 0;
  uint64_t size = 0;
  int64_t mtime_ns = 0;
  /// In the buffer, the fingerprint of the path that a file came from, until it is changed.
  uint64_t origin = 0;
  /// In the buffer, what `BufferFileSystem::drain_tag` has left on it.
  uint64_t drain_tag = 0;
  /// Differs after a change that leaves the size and time alone. A file system has none, so a copy
  /// that is made at once does not fail over a chmod. See exact_version.
  uint64_t version = 0;
  /// Its number of names, and what those have in common.
  uint32_t links = 1;
  uint64_t identity = 0;
  /// It has enough holes to be worth a search.
  bool sparse = false;
  int64_t ctime_ns = 0;
  /// Known in the buffer alone. See meta::Attributes.
  bool unfinished = false;
  /// On a file system, the inode's number.
  uint64_t inode = 0;
  /// When a job wrote it, if that is known. A program can set `mtime_ns` to any time.
  int64_t written_ns = 0;
  CreationMode creation{};

  /// What to keep as `version` for a file that will be read long after it was found. A file
  /// system's is the ctime: no program can set it, and unlike the device's number, and on some
  /// mounts the inode's, it is the same on every client.
  [[nodiscard]] uint64_t exact_version() const {
    return version != 0 ? version : static_cast<uint64_t>(ctime_ns);
  }
  [[nodiscard]] bool has_contents_of(const Info& earlier) const {
    // The ctime also moves when another name of the same file comes or goes.
    const bool relinked = inode != 0 && inode == earlier.inode && links != earlier.links;
    return size == earlier.size && mtime_ns == earlier.mtime_ns &&
           (version == earlier.version || exact_version() == earlier.version || relinked);
  }
};

constexpr bool is_sparse(uint64_t size, uint64_t stored_bytes) {
  return size >= stored_bytes + (64 * kKiB);
}

/// Returns the attributes that a program under `umask` gets from a plain open(2) or mkdir(2).
Info made_under(uint32_t umask, Kind kind, int64_t now_ns = 0);

}  // namespace cistern::stage
