// Both sides of staging, the buffer and backing storage, and the choice of a tree for a location.
#pragma once

#include "stage/backing.hpp"
#include "stage/buffer.hpp"

namespace cistern::stage {

/// All the storage that one process can reach. It owns nothing, and is cheap to copy.
class Trees {
 public:
  /// For a worker, which can do everything with its buffer.
  Trees(BufferFileSystem& buffer, Backing backing) : Trees(&buffer, &buffer, backing) {}
  /// For a process that only copies out of a buffer on another machine, as `bbctl cp` does. Its
  /// transfers must not be resumable, since those leave drain tags in the buffer.
  static Trees with_remote_buffer(ReadableTree& buffer, Backing backing) {
    return {nullptr, &buffer, backing};
  }
  /// For a program that has no buffer, and so must name no location in one.
  static Trees without_buffer(Backing backing) { return {nullptr, nullptr, backing}; }

  [[nodiscard]] const Backing& backing() const { return backing_; }
  /// True in a worker.
  [[nodiscard]] bool has_buffer() const { return buffer_ != nullptr; }
  /// Requires has_buffer().
  [[nodiscard]] BufferFileSystem& buffer() const {
    invariant(has_buffer(), "only a worker changes a buffer");
    return *buffer_;
  }

  /// Returns the tree from which a location can be read. Use it for the source of a copy.
  [[nodiscard]] ReadableTree& to_read(const Location& location) const {
    if (!location.in_buffer()) return backing_.of(location);
    invariant(readable_buffer_ != nullptr, "only a process with a buffer reads one");
    return *readable_buffer_;
  }
  /// Returns the tree in which a location can be changed. One in the buffer requires has_buffer().
  [[nodiscard]] Tree& of(const Location& location) const {
    if (location.in_buffer()) return buffer();
    return backing_.of(location);
  }

 private:
  Trees(BufferFileSystem* buffer, ReadableTree* readable_buffer, Backing backing)
      : buffer_(buffer), readable_buffer_(readable_buffer), backing_(backing) {}

  BufferFileSystem* buffer_;
  ReadableTree* readable_buffer_;
  Backing backing_;
};

}  // namespace cistern::stage
