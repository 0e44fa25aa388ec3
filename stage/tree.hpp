// The interfaces through which staging and checkpoints see any storage, as a tree of named files.
//
// Each interface adds to the one above it, and a function asks for the narrowest that it needs:
//
//   ReadableTree             can be read. A buffer on another machine is only this.
//     Tree                   can also receive and remove whole files. Every back end is this.
//       ObjectStore          has locks (backing.hpp). S3 is this.
//       FileSystem           has links, renames and writes in place (file_system.hpp).
//         BackingFileSystem  has locks (backing.hpp). A mounted file system is this.
//         BufferFileSystem   has what only the buffer has (buffer.hpp).
//
// Errors carry the errno that POSIX would give, and name the location. A call starts only when it
// is awaited, so its arguments must live until then.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/plan/location.hpp"
#include "stage/file.hpp"
#include "stage/file_copy.hpp"

namespace cistern::stage {

class Receiver;

/// Whether a call follows a symbolic link that is the last name in its path.
enum class Links : uint8_t { kFollow, kKeep };

/// Storage that can be the source of a copy.
///
/// Where each node's client caches names and attributes, ENOENT still comes from the server, and so
/// does all that stat, list, scan and read_symlink say of a path's last name. For a directory above
/// that name which another node may have replaced, call revalidate first.
class ReadableTree {
 public:
  virtual ~ReadableTree() = default;

  virtual Async<Info> stat(const Location& path, Links links) = 0;
  /// Returns all the names in a directory at once.
  virtual Async<std::vector<std::string>> list(const Location& directory) = 0;
  /// Starts to list a directory a page at a time, with the attributes of each entry.
  virtual Async<std::unique_ptr<Listing>> scan(const Location& directory) = 0;
  virtual Async<std::unique_ptr<File>> open_to_read(const Location& path) = 0;

  // The defaults of the rest suit storage that has no links, no cache and no faster way to read.

  /// Opens a copy's source to read one range of it, from start to end.
  virtual Async<std::unique_ptr<File>> open_part(const Copy& copy, Range /*range*/) {
    return open_to_read(copy.source);
  }
  /// Reads the contents of each payload that has not failed, and sets its outcome. That is ESTALE
  /// if the source is no longer as the payload's info says.
  virtual Task<> load(std::span<Payload> payloads);

  /// Returns the target of a symbolic link. EINVAL for anything else.
  virtual Async<std::string> read_symlink(const Location& path);
  /// Returns `path` with its symbolic links resolved, as far as it exists.
  virtual Task<Location> real_path(const Location& path) { co_return path; }

  /// Forgets what this node has cached about each name in `path`.
  virtual Task<> revalidate(const Location& /*path*/) { co_return; }
};

/// Storage that can also be the destination of a copy. Files come only through its receiver.
class Tree : public ReadableTree {
 public:
  /// Returns what makes files appear here whole. It lives as long as the tree.
  virtual Receiver& receiver() = 0;

  /// Makes a directory and its missing parents, durably. Returns true if the directory is new, and
  /// always in an object store, which cannot tell. The directory is made as a copy of `like` if
  /// that is a directory, and all else as by mkdir under the umask of `like`.
  virtual Async<bool> make_directories(const Location& path, const Info& like) = 0;
  /// Gives a directory the permissions and time in `info`, as far as the storage keeps them. A
  /// transfer calls it once the directory has all its files.
  virtual Async<> set_directory_attributes(const Location& path, const Info& info) = 0;
  /// Returns once the names in a directory would survive a crash.
  virtual Async<> sync_directory(const Location& path) = 0;
  /// Removes a file, a link or an empty directory.
  virtual Async<> remove(const Location& path) = 0;
};

/// Returns all of a file. EIO if it is no regular file, or has over 1 GiB.
Async<std::string> read_text(ReadableTree& tree, const Location& path);
/// Fails with ESTALE if a copy's source is no longer as it was found.
Async<> check_unchanged(ReadableTree& tree, const Copy& copy);
/// Fills `into` from a copy's source. ESTALE if that is no longer as it was found.
Async<> read_unchanged(ReadableTree& tree, const Copy& copy, uint64_t offset, ByteSpan into);

/// Calls Tree::make_directories with nothing to copy, so that each gets the default permissions.
Async<bool> make_directories(Tree& tree, const Location& path);
/// Removes `path` and all that is under it, without following links. A missing one is no error.
Async<> remove_all(Tree& tree, const Location& path);

}  // namespace cistern::stage
