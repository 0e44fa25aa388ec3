// Checksums, by ISA-L's vector code.
#pragma once

#include <cstdint>
#include <string_view>

#include "common/base/bytes.hpp"

namespace cistern {

/// CRC32C of `bytes`. Pass the checksum of the bytes before them to extend it.
uint32_t crc32c(ByteView bytes, uint32_t before = 0);

/// A 64-bit digest of a name, the same in every release.
uint64_t fingerprint(std::string_view text);

}  // namespace cistern
