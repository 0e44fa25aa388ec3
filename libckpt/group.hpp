// The seam to the processes that checkpoint together. Everything above it is free of MPI.
#pragma once

#include <span>
#include <vector>

#include "common/wire.hpp"

namespace cistern::ckpt {

/// Every call but rank() and size() is collective.
class Group {
 public:
  virtual ~Group() = default;

  [[nodiscard]] virtual uint32_t rank() const = 0;
  [[nodiscard]] virtual uint32_t size() const = 0;
  /// Replaces each value by its largest on any rank.
  virtual void maximize(std::span<int64_t> values) = 0;
  virtual void broadcast(Bytes& bytes, uint32_t from) = 0;
  /// Every rank's bytes on rank 0, and nothing on the others.
  virtual std::vector<Bytes> gather(ByteView bytes) = 0;

  /// The error of the lowest rank that has one, on all ranks. `values` are maximized on the way.
  Status agree(const Status& mine, std::span<int64_t> values = {});

  /// Runs `make` on rank 0, and gives its Result to all.
  template <class Make>
  std::invoke_result_t<Make> from_first(Make make) {
    Bytes bytes = rank() == 0 ? wire::encode(make()) : Bytes();
    broadcast(bytes, 0);
    return wire::Reader(bytes).next<std::invoke_result_t<Make>>();
  }
};

}  // namespace cistern::ckpt
