// Encryption for what lies in registered memory that strangers can read. It adds no integrity:
// frames have a MAC, and loans a checksum that comes in a frame.
#pragma once

#include "common/base/bytes.hpp"

namespace cistern::fabric {

inline constexpr size_t kCipherKeyBytes = 32;

/// AES-256 in counter mode, which is its own inverse. `to` may be `from`. The nonce has 16 bytes,
/// or none for a key that serves only once.
void apply_cipher(ByteView key, ByteView nonce, ByteView from, ByteSpan to);

}  // namespace cistern::fabric
