// The interface of a tree that has links, renames and writes in place, as the buffer and a mounted
// file system do and an object store does not. tree.hpp shows how the interfaces fit together.
#pragma once

#include <memory>
#include <string>

#include "stage/tree.hpp"

namespace cistern::stage {

enum class OpenMode : uint8_t {
  kRead,
  kUpdate,  // Writes into a file that exists.
  kCreate,  // Makes a file that must not exist, open to its owner alone.
};

/// Its calls act as the POSIX calls of the same names do. TempFileReceiver can be its receiver.
class FileSystem : public Tree {
 public:
  virtual Async<std::unique_ptr<File>> open(const Location& path, OpenMode access) = 0;
  virtual Async<> make_directory(const Location& path) = 0;
  virtual Async<> make_symlink(const std::string& target, const Location& path) = 0;
  /// Gives a file another name, which must be free. ENOTSUP where there are no hard links.
  virtual Async<> link(const Location& existing, const Location& path) = 0;
  virtual Async<> rename(const Location& from, const Location& to) = 0;
  /// Sets the permissions, time and origin or, if `info` is a link's, the link's own time. It
  /// does not fail because storage refuses to keep such things.
  virtual Async<> set_attributes(const Location& path, const Info& info) = 0;

  /// Creates and opens a new file, which `set_attributes` will later give the attributes of `like`.
  /// Until then, nobody but its owner has more access to it than to `like`.
  virtual Async<std::unique_ptr<File>> create_like(const Location& path, const Info& /*like*/) {
    return open(path, OpenMode::kCreate);
  }
  /// Makes a new directory, with the same limit on access as create_like gives a file.
  virtual Async<> make_directory_like(const Location& path, const Info& /*like*/) {
    return make_directory(path);
  }
  /// Swaps two names atomically. The buffer cannot, and nor can many mounted file systems, so every
  /// caller falls back on renames.
  virtual Async<> exchange(const Location& /*one*/, const Location& /*other*/) {
    co_return fail(ENOTSUP);
  }

  // These calls of a Tree are implemented with those above.
  Async<std::unique_ptr<File>> open_to_read(const Location& path) final {
    return open(path, OpenMode::kRead);
  }
  Async<bool> make_directories(const Location& path, const Info& like) final;
  Async<> set_directory_attributes(const Location& path, const Info& info) final {
    return set_attributes(path, info);
  }
};

/// Makes a new file with these contents, and syncs it.
Async<> write_new(FileSystem& tree, const Location& path, ByteView contents);
/// Makes a new file with these contents, syncs it, and gives it the permissions and time of `like`.
Async<> write_like(FileSystem& tree, const Location& path, ByteView contents, const Info& like);

/// Returns the target by which a symbolic link in `directory` leads to `path`, going by their text.
std::string relative_path(const Location& path, const Location& directory);

}  // namespace cistern::stage
