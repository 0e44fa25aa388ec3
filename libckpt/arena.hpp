// The shared memory in which a rank's part is put together for the worker.
//
// It holds an image of the part file. Its pages are faulted in once and then reused, since copying
// into fresh pages is several times slower than the copy itself.
#pragma once

#include <span>

#include "common/posix.hpp"
#include "libckpt/regions.hpp"

namespace cistern::ckpt {

class Arena {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  /// Makes the image fit these regions, unless it does already.
  Status prepare(std::span<const Region> regions);
  /// The regions must be those last prepared.
  void capture(std::span<const Region> regions);

  [[nodiscard]] int fd() const { return memory_.get(); }
  [[nodiscard]] uint64_t part_bytes() const { return part_bytes_; }
  [[nodiscard]] const std::vector<Layout>& layouts() const { return layouts_; }
  /// Of each region in the part.
  [[nodiscard]] const std::vector<uint64_t>& offsets() const { return offsets_; }

 private:
  Status grow(uint64_t bytes);

  Fd memory_;
  ByteSpan mapping_;
  uint64_t part_bytes_ = 0;
  std::vector<Layout> layouts_;
  std::vector<uint64_t> offsets_;
};

}  // namespace cistern::ckpt
