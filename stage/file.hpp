// The handles that a tree gives out: an open file, and a directory that is being listed.
#pragma once

#include <string>
#include <vector>

#include "common/async/task.hpp"
#include "common/base/bytes.hpp"
#include "common/base/range.hpp"
#include "stage/info.hpp"

namespace cistern::stage {

struct Entry {
  std::string name;
  /// Links are not followed.
  Result<Info> info;
};

/// A directory that is read a page at a time, so that its size does not matter.
class Listing {
 public:
  virtual ~Listing() = default;

  /// Empty at the end.
  virtual Async<std::vector<Entry>> next() = 0;
};

/// Its destructor never blocks, and reports nothing. Whoever has written must call close().
class File {
 public:
  virtual ~File() = default;

  /// Short only at the end of the file.
  virtual Async<size_t> read(uint64_t offset, ByteSpan into) = 0;
  virtual Async<> write(uint64_t offset, ByteView bytes) = 0;
  virtual Async<> resize(uint64_t size) = 0;
  virtual Async<> sync() = 0;
  /// The last call. NFS and Lustre may report a failed write only here, even after a good sync.
  virtual Async<> close() { co_return kDone; }

  /// The first stretch of `within` that is no hole. Empty, and at its end, if there is none.
  virtual Async<Range> find_data(Range within) { co_return within; }
};

/// Returns once all that was written to `file` is stored, and closes it.
Async<> sync_and_close(File& file);

}  // namespace cistern::stage
