// The handles that a tree gives out: an open file, and a directory that is being listed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/async/task.hpp"
#include "common/base/bytes.hpp"
#include "common/base/range.hpp"
#include "stage/info.hpp"

namespace cistern::stage {

/// One name in a directory.
struct Entry {
  std::string name;
  /// The entry's attributes, or why they could not be read. Links are not followed.
  Result<Info> info;
};

/// A directory that is read a page at a time, so that its size does not matter.
class Listing {
 public:
  virtual ~Listing() = default;

  /// Returns the next page of entries. An empty page means that the listing has ended.
  virtual Async<std::vector<Entry>> next() = 0;
};

/// An open file in a tree. Its destructor never blocks and reports no errors, so a caller that has
/// written must call close().
class File {
 public:
  virtual ~File() = default;

  /// Returns the number of bytes read, which is short only at the end of the file.
  virtual Async<size_t> read(uint64_t offset, ByteSpan into) = 0;
  virtual Async<> write(uint64_t offset, ByteView bytes) = 0;
  /// Writes bytes that the file may go on using after the call, in place of a copy.
  virtual Async<> write_shared(uint64_t offset, const SharedBytes& bytes) {
    return write(offset, bytes);
  }
  virtual Async<> resize(uint64_t size) = 0;
  virtual Async<> sync() = 0;
  /// Closes the file, so call it last. NFS and Lustre may report a failed write only here, even
  /// after a good sync.
  virtual Async<> close() { co_return kDone; }

  /// Returns the CRC32C of a range if the storage knows it, so that its bytes need not be read.
  virtual Task<std::optional<uint32_t>> find_checksum(Range /*range*/) { co_return std::nullopt; }

  /// Returns the first range in `within` that holds data and is not a hole. If there is none,
  /// returns an empty range at the end of `within`.
  virtual Async<Range> find_data(Range within) { co_return within; }
};

/// Returns once all that was written to `file` is stored, and closes it.
Async<> sync_and_close(File& file);

}  // namespace cistern::stage
