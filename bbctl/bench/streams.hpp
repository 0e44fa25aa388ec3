// The timed loads of `bbctl bench`, which are the same for a device and for a buffer.
#pragma once

#include "common/posix.hpp"

namespace cistern::bbctl::bench {

/// A whole number of transfers, whose contents follow from the seed. The file is borrowed.
struct Stream {
  int file = -1;
  uint64_t bytes = 0;
  uint64_t seed = 0;
};

// Each returns seconds, and stops with ECANCELED once standard input has ended.

/// The time includes an fsync.
Result<double> time_write(const Stream& stream);
/// An error unless the bytes are those that were written.
Result<double> time_read(const Stream& stream);
/// The median time to read one page at a random place.
Result<double> time_page_reads(const Stream& stream);

/// Has the kernel drop the file's clean pages.
void evict(int file);

}  // namespace cistern::bbctl::bench
