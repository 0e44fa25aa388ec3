// A real file on a device. Large reads and writes are *direct*: they bypass the page cache.
//
// The mount's page cache is about to have the bytes of a large read, and a large write is seldom
// read soon. Caching them here too would cost fresh pages and a copy. Small reads and writes, and
// the partial pages at the ends of a large write, do go through the page cache. No page is written
// both ways at once.
#pragma once

#include "bbd/worker/store/disk.hpp"
#include "bbd/worker/store/write_queue.hpp"

namespace cistern::store {

/// Wraps a descriptor that is open for reading and writing. `queue` must outlive the result. It is
/// null if the device is memory, which has no page cache to bypass.
std::unique_ptr<DiskFile> make_posix_file(Fd file, WriteQueue* queue);

}  // namespace cistern::store
