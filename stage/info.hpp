// The attributes of a file, directory or link, in the form that every tree reports them.
#pragma once

#include <cstdint>

#include "common/base/units.hpp"
#include "common/system/creation_mode.hpp"

namespace cistern::stage {

enum class Kind : uint8_t { kFile, kDirectory, kSymlink, kOther };

/// Returns the kind of file that a mode from stat(2) describes.
Kind kind_of(uint32_t mode);

/// What stat(2) says of a file, and what only Cistern records. A tree leaves at their defaults the
/// fields that it does not know.
struct Info {
  Kind kind = Kind::kOther;
  uint32_t permissions = 0;
  uint64_t size = 0;
  int64_t mtime_ns = 0;
  /// In the buffer, the fingerprint of the path from which the file was staged in. 0 if the job
  /// made the file or has changed it.
  uint64_t origin = 0;
  /// In the buffer, the drain tag: a number that says to which destination the file has drained
  /// (see drain_tag_for). 0 if it has not drained, or has changed since.
  uint64_t drain_tag = 0;
  /// A number that changes with the contents, even if the size and time stay the same. A mounted
  /// file system reports 0, so that a chmod does not fail a copy that is made at once. See
  /// exact_version.
  uint64_t version = 0;
  /// The number of hard links to the file.
  uint32_t links = 1;
  /// A number that all hard links to one file share, and that no other file in the tree has.
  uint64_t identity = 0;
  /// True if the file has enough holes for a copy to look for them.
  bool sparse = false;
  int64_t ctime_ns = 0;
  /// True if the file is being written, or its writer was killed. Only the buffer knows this. See
  /// metadata::Attributes.
  bool unfinished = false;
  /// On a mounted file system, the inode's number.
  uint64_t inode = 0;
  /// When a job last wrote the file, or 0 if that is unknown. `mtime_ns` cannot tell, since a
  /// program can set it to any time.
  int64_t written_ns = 0;
  /// In the buffer, the mode and umask with which the job created the file.
  CreationMode creation{};

  /// Returns what to keep as `version` for a file that will be read long after it was found. On a
  /// mounted file system that is the ctime: no program can set it, and unlike the device's number,
  /// and on some mounts the inode's, it is the same on every client.
  [[nodiscard]] uint64_t exact_version() const {
    return version != 0 ? version : static_cast<uint64_t>(ctime_ns);
  }
  /// True if the attributes show no change to the file's contents since `earlier` was read.
  [[nodiscard]] bool has_contents_of(const Info& earlier) const {
    // The ctime also moves when another name of the same file comes or goes.
    const bool relinked = inode != 0 && inode == earlier.inode && links != earlier.links;
    return size == earlier.size && mtime_ns == earlier.mtime_ns &&
           (version == earlier.version || exact_version() == earlier.version || relinked);
  }
};

/// True if a file that takes `stored_bytes` of storage has at least 64 KiB of holes.
constexpr bool is_sparse(uint64_t size, uint64_t stored_bytes) {
  return size >= stored_bytes + (64 * kKiB);
}

/// Returns the attributes that a program under `umask` gets from a plain open(2) or mkdir(2).
Info made_under(uint32_t umask, Kind kind, int64_t now_ns = 0);

}  // namespace cistern::stage
