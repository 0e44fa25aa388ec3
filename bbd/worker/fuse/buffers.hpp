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

/// Holds one request or reply: 1 MiB of data, with a page before and after it for headers and
/// slack.
using RequestBuffer = HugeMemory<kPageBytes + fabric::kMaxDataBytes + kPageBytes>;

/// Each mount has one. It is not thread-safe, so use it only under the event loop's mutex, as all
/// request handlers run.
class RequestBuffers {
 public:
  /// Returns an idle buffer, or a new one. The buffer is idle again once the caller's last copy of
  /// the pointer is gone.
  std::shared_ptr<RequestBuffer> take() {
    const auto idle = std::ranges::find(kept_, 1, &std::shared_ptr<RequestBuffer>::use_count);
    if (idle != kept_.end()) return *idle;
    std::shared_ptr<RequestBuffer> fresh = std::make_unique<RequestBuffer>();
    if (kept_.size() < kMaxKept) kept_.push_back(fresh);
    return fresh;
  }

 private:
  static constexpr size_t kMaxKept = 24;

  std::vector<std::shared_ptr<RequestBuffer>> kept_;
};

}  // namespace cistern::fuse
