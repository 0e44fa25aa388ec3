// The timed loads of `bbctl bench`, which are the same for a device and for a buffer.
#pragma once

#include "common/system/posix.hpp"

namespace cistern::bbctl::bench {

/// A whole number of transfers, whose contents follow from the seed. The file is borrowed.
struct TestFile {
  int file = -1;
  uint64_t bytes = 0;
  uint64_t seed = 0;
};

// Each returns seconds, and stops with ECANCELED once standard input has ended.

/// The time includes an fsync.
Result<double> time_write(const TestFile& test_file);
/// An error unless the bytes are those that were written.
Result<double> time_read(const TestFile& test_file);
/// The median time to read one page at a random place.
Result<double> time_page_reads(const TestFile& test_file);

/// Has the kernel drop the file's clean pages.
void evict(int file);

}  // namespace cistern::bbctl::bench
