// Checksums of data and hashes of names, computed with ISA-L's vector code.
#pragma once

#include <cstdint>
#include <string_view>

#include "common/base/bytes.hpp"

namespace cistern {

/// Returns the CRC32C of `bytes`. To extend a checksum, pass that of the preceding bytes as
/// `before`.
uint32_t crc32c(ByteView bytes, uint32_t before = 0);

/// Returns the CRC32C of some bytes from those of their consecutive blocks, without reading them.
/// There are `length` bytes, and every block but the last has `block_bytes`.
uint32_t combine_crc32c(std::span<const uint32_t> checksums, uint64_t block_bytes, uint64_t length);

/// Returns a 64-bit hash of `text`. It is stored, so it is the same in every release.
uint64_t fingerprint(std::string_view text);

}  // namespace cistern
