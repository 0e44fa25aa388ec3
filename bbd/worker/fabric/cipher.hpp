// Encryption for the contents of registered memory, where the provider lets other users of the
// fabric read that memory. It does not protect integrity: a frame has a MAC for that, and a bulk
// transfer has a checksum that travels in a frame. See messenger.hpp.
#pragma once

#include "common/base/bytes.hpp"

namespace cistern::fabric {

inline constexpr size_t kCipherKeyBytes = 32;

/// Encrypts or decrypts `from` into `to`, which may be the same memory. The cipher is AES-256 in
/// counter mode, which is its own inverse. `nonce` has 16 bytes, or is empty if the key is used
/// only once.
void apply_cipher(ByteView key, ByteView nonce, ByteView from, ByteSpan to);

}  // namespace cistern::fabric
