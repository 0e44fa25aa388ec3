#include "common/base/checksum.hpp"

#include <isa-l/crc.h>
#include <isa-l/crc64.h>

#include <algorithm>

#include "common/base/units.hpp"

namespace cistern {
namespace {

/// A CRC is a polynomial over GF(2), whose highest bit stands for 1 and whose lowest for x^31.
constexpr uint32_t kOne = uint32_t{1} << 31U;
constexpr uint32_t kCastagnoli = 0x82F63B78;

uint32_t multiply(uint32_t left, uint32_t right) {
  uint32_t product = 0;
  for (; left != 0; left <<= 1U) {
    product ^= right * (left >> 31U);
    right = (right >> 1U) ^ (kCastagnoli * (right & 1U));
  }
  return product;
}

/// Returns x^(8 * count), by which a CRC is multiplied when `count` more bytes follow.
uint32_t shift_for(uint64_t count) {
  uint32_t shift = kOne;
  for (uint32_t square = kOne >> 8U; count != 0; count >>= 1U, square = multiply(square, square)) {
    if ((count & 1U) != 0) shift = multiply(shift, square);
  }
  return shift;
}

}  // namespace

uint32_t crc32c(ByteView bytes, uint32_t before) {
  uint32_t state = ~before;
  while (!bytes.empty()) {
    const size_t length = std::min<size_t>(bytes.size(), kGiB);  // ISA-L takes an int.
    auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
    state = crc32_iscsi(data, static_cast<int>(length), state);
    bytes = bytes.subspan(length);
  }
  return ~state;
}

uint32_t combine_crc32c(std::span<const uint32_t> checksums, uint64_t block_bytes,
                        uint64_t length) {
  const uint32_t block_shift = shift_for(block_bytes);
  uint32_t whole = 0;
  for (const uint32_t checksum : checksums) {
    whole = multiply(whole, length < block_bytes ? shift_for(length) : block_shift) ^ checksum;
    length -= std::min(length, block_bytes);
  }
  return whole;
}

uint64_t fingerprint(std::string_view text) {
  return crc64_ecma_refl(0, reinterpret_cast<const unsigned char*>(text.data()), text.size());
}

}  // namespace cistern
