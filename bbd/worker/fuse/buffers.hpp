// Memory for the bytes of one request or reply. It is reused, since fresh pages are slow.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "bbd/worker/fabric/transport.hpp"
#include "common/runtime/huge_memory.hpp"

namespace cistern::fuse {

/// From this size on, bytes are copied without holding other requests up.
inline constexpr size_t kLargeBytes = 32 * kKiB;

inline constexpr size_t kPageBytes = 4 * kKiB;

/// A page for the headers, and then the data.
using Buffer = HugeMemory<kPageBytes + fabric::kMaxDataBytes + kPageBytes>;

class Buffers {
 public:
  /// It is free again when the last copy of the pointer goes.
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
