// The interfaces of backing storage, which is a mounted file system or an object store, and the
// choice between the two. Other jobs share it, so unlike the buffer it has locks.
#pragma once

#include <memory>

#include "stage/file_system.hpp"

namespace cistern::stage {

/// Storage on which one process can keep out all others, on any node.
class Lockable {
 public:
  virtual ~Lockable() = default;

  /// Opens a file to write, making it if need be, and locks it until it is closed. EAGAIN if
  /// somebody else has the lock. The holder may remove the file. The file's sync fails once the
  /// lock has been lost.
  virtual Async<std::unique_ptr<File>> lock(const Location& path) = 0;
};

/// A mounted file system. See stage/posix/.
class BackingFileSystem : public FileSystem, public Lockable {};

/// Storage with no links, no renames and no writes in place. See stage/s3/.
class ObjectStore : public Tree, public Lockable {};

/// The backing storage that one process can reach. It owns nothing, and is cheap to copy.
struct Backing {
  BackingFileSystem& files;
  /// Null outside a worker, since only workers talk to an object store.
  ObjectStore* objects = nullptr;

  /// Returns the tree that serves a location on backing storage.
  [[nodiscard]] Tree& of(const Location& location) const {
    if (objects != nullptr && location.in_object_store()) return *objects;
    return files;
  }
  /// Calls Lockable::lock on the storage that serves `path`.
  Async<std::unique_ptr<File>> lock(const Location& path) const {
    if (objects != nullptr && path.in_object_store()) return objects->lock(path);
    return files.lock(path);
  }
};

}  // namespace cistern::stage
