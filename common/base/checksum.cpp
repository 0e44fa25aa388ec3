#include "common/base/checksum.hpp"

#include <isa-l/crc.h>
#include <isa-l/crc64.h>

#include <algorithm>

#include "common/base/units.hpp"

namespace cistern {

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

uint64_t fingerprint(std::string_view text) {
  return crc64_ecma_refl(0, reinterpret_cast<const unsigned char*>(text.data()), text.size());
}

}  // namespace cistern
