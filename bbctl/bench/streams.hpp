// The timed loads of `bbctl bench`, which are the same for a device and for a buffer.
#pragma once

#include "common/system/posix.hpp"

namespace cistern::bbctl::bench {

/// An open file to measure. `bytes` is a multiple of kTransferBytes, and the contents follow from
/// `seed`. The caller owns the descriptor.
struct TestFile {
  int file = -1;
  uint64_t bytes = 0;
  uint64_t seed = 0;
};

// Each of these returns seconds, and stops with ECANCELED once standard input has ended.

/// Writes the whole file. The time includes an fsync.
Result<double> time_write(const TestFile& test_file);
/// Reads the whole file. EIO unless the bytes are those that were written.
Result<double> time_read(const TestFile& test_file);
/// Returns the median time to read one page at a random offset.
Result<double> time_page_reads(const TestFile& test_file);

/// Has the kernel drop the file's clean pages.
void evict(int file);

}  // namespace cistern::bbctl::bench
