// Checksums of data and hashes of names, computed with ISA-L's vector code.
#pragma once

#include <cstdint>
#include <string_view>

#include "common/base/bytes.hpp"

namespace cistern {

/// Returns the CRC32C of `bytes`. To extend a checksum, pass that of the preceding bytes as
/// `before`.
uint32_t crc32c(ByteView bytes, uint32_t before = 0);

/// Returns a 64-bit hash of `text`. It is stored, so it is the same in every release.
uint64_t fingerprint(std::string_view text);

}  // namespace cistern
