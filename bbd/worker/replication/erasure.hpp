// The erasure code of stripes: Reed-Solomon over GF(256) with a Cauchy matrix, computed by ISA-L's
// SIMD routines.
#pragma once

#include <cstdint>

#include "common/base/bytes.hpp"

namespace cistern::replication {

/// Computes one unit of a stripe as a weighted sum of other units. That both encodes parity and
/// rebuilds data. Units are numbered from 0, the data units first and then the parity units. The
/// StripeCodec makes one for each range that it computes.
class Solver {
 public:
  /// Prepares to compute the unit `wanted`. `sources` must name as many different units as the
  /// stripe has data units.
  Solver(std::vector<uint32_t> sources, uint32_t wanted);

  /// Adds the bytes of the unit `source` to `sum`. Zero `sum` first, and then add each source once,
  /// in any order. A source that is shorter than `sum` counts as padded with zeros.
  void add(uint32_t source, ByteView bytes, ByteSpan sum) const;

 private:
  std::vector<uint32_t> sources_;
  std::vector<unsigned char> tables_;
};

}  // namespace cistern::replication
