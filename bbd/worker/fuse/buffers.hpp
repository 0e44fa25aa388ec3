// A pool of memory buffers, each for one FUSE request or reply. They are reused, since fresh pages
// are slow.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "bbd/worker/fabric/transport.hpp"
#include "common/runtime/huge_memory.hpp"

namespace cistern::fuse {

/// A read or write of at least this size is large. Its bytes are copied to or from the kernel while
/// other threads serve other requests.
inline constexpr size_t kLargeBytes = 32 * kKiB;

inline constexpr size_t kPageBytes = 4 * kKiB;

/// Has a page for a request's headers, then room for 1 MiB of data, and a page more.
using Buffer = HugeMemory<kPageBytes + fabric::kMaxDataBytes + kPageBytes>;

/// Each mount has one. It is not thread-safe, so use it only on the event loop.
class Buffers {
 public:
  /// Returns an idle buffer, or a new one. The buffer is idle again once the caller's last copy of
  /// the pointer is gone.
  std::shared_ptr<Buffer> take() {
    const auto idle = std::ranges::find(kept_, 1, &std::shared_ptr<Buffer>::use_count);
    if (idle != kept_.end()) return *idle;
    std::shared_ptr<Buffer> fresh = std::make_unique<Buffer>();
    if (kept_.size() < kMaxKept) kept_.push_back(fresh);
    return fresh;
  }

 private:
  static constexpr size_t kMaxKept = 24;

  std::vector<std::shared_ptr<Buffer>> kept_;
};

}  // namespace cistern::fuse
