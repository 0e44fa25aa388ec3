// Reed-Solomon over GF(256) with a Cauchy matrix, by ISA-L's vector code.
#pragma once

#include <cstdint>

#include "common/base/bytes.hpp"

namespace cistern::replication {

/// Works out any one unit of a stripe as a sum over others, which may come in any order. Units are
/// numbered from 0, the data first and then the parity.
class Solver {
 public:
  /// There are as many sources as the stripe has units of data.
  Solver(std::vector<uint32_t> sources, uint32_t wanted);

  /// The sum starts as zeros. A source that is shorter counts as padded with those.
  void add(uint32_t source, ByteView bytes, ByteSpan sum) const;

 private:
  std::vector<uint32_t> sources_;
  std::vector<unsigned char> tables_;
};

}  // namespace cistern::replication
