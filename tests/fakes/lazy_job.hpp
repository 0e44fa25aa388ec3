// A fixture for tests of `mode=lazy` and `type=cache`: a FakeBuffer of three nodes, with the calls
// that a FUSE mount would make for the job's programs.
#pragma once

#include <sys/stat.h>

#include "tests/fakes/fake_buffer.hpp"

namespace cistern::fakes {

/// Put the input in `pfs`, and call stage_in(), start() and drain() in the order of a job's phases.
/// Each `path` is relative to $BB_JOB, and `on` is the node that makes the call.
struct LazyJob : FakeBuffer {
  explicit LazyJob(const std::string& directives) : FakeBuffer(3, directives) {}

  /// Runs the stage-in. Returns its failure message, which is empty on success.
  std::string stage_in() { return run(node(0).staging().stage_in()).failure; }
  /// Starts the background work of a running job, such as prefetching and write-back.
  void start() {
    for (uint32_t index = 0; index < 3; ++index) node(index).staging().follow_job();
  }
  /// Quiesces all nodes and drains, to `redirect` if that is given.
  Outcome drain(const std::string& redirect = "") {
    for (uint32_t index = 0; index < 3; ++index) must(run(node(index).quiesce()));
    return run(node(0).drain(Location::parse(redirect)));
  }
  /// Returns how many bytes all nodes together have staged in.
  uint64_t bytes_staged_in() {
    uint64_t bytes = 0;
    for (uint32_t index = 0; index < 3; ++index) bytes += node(index).usage().staged_in.bytes;
    return bytes;
  }

  stage::BufferFileSystem& tree() { return node(0).buffer(); }
  static std::string in_job(const std::string& path) { return "$BB_JOB/" + path; }
  InodeId inode_of(const std::string& path) {
    return InodeId{must(run(tree().stat(Location::parse(in_job(path)), {}))).identity};
  }

  /// Reads up to `length` bytes of a file, which must exist.
  Result<std::string> read(uint32_t on, const std::string& path, uint64_t offset = 0,
                           size_t length = 64 * kMiB) {
    const uint64_t size = must(run(tree().stat(Location::parse(in_job(path)), {}))).size;
    std::string text(std::min(length, size), '\0');
    const ByteSpan into = std::as_writable_bytes(std::span(text));
    TRY_LET(count, run(node(on).contents().read(inode_of(path), offset, into)));
    text.resize(count);
    return text;
  }
  /// Opens a file, creating it if need be, writes `text` in pieces of 1 MiB, and closes it.
  Status write(uint32_t on, const std::string& path, std::string_view text, uint64_t offset = 0) {
    if (!run(tree().stat(Location::parse(in_job(path)), {}))) put(on, in_job(path), "");
    const InodeId inode = inode_of(path);
    TRY(run(node(on).client().files.open(inode)));
    Status written = kDone;
    while (written && !text.empty()) {
      const auto count =
          run(node(on).contents().write(inode, offset, bytes_of(text.substr(0, kMiB))));
      written = status_of(count);
      if (count) text.remove_prefix(*count);
      if (count) offset += *count;
    }
    TRY(run(node(on).client().files.close(inode)));
    return written;
  }
  void truncate(const std::string& path, uint64_t size) {
    must(run(node(1).names().set_attributes({.inode = inode_of(path), .size = size})));
  }
  void rename(const std::string& from, const std::string& to) {
    must(run(tree().rename(Location::parse(in_job(from)), Location::parse(in_job(to)))));
  }
  void remove(const std::string& path) {
    must(run(stage::remove_all(tree(), Location::parse(in_job(path)))));
  }
};

}  // namespace cistern::fakes
