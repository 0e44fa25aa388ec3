// Keys that are derived from a buffer's key, for parties that must not have the buffer's key
// itself. A derived key reveals neither the buffer's key nor any other derived key.
#pragma once

#include <sodium.h>

#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"

namespace cistern::fabric {

/// Returns the keyed BLAKE2b hash of `purpose`.
inline Bytes derive_key(ByteView buffer_key, ByteView purpose) {
  Bytes key(crypto_generichash_KEYBYTES);
  crypto_generichash(reinterpret_cast<unsigned char*>(key.data()), key.size(),
                     reinterpret_cast<const unsigned char*>(purpose.data()), purpose.size(),
                     reinterpret_cast<const unsigned char*>(buffer_key.data()), buffer_key.size());
  return key;
}

/// The key for the frames between one external client and the members of a persistent buffer.
inline Bytes external_client_key(ByteView buffer_key, NodeId client) {
  return derive_key(buffer_key, std::as_bytes(std::span(&client, 1)));
}

/// The key with which `bbctl ls` and `bbctl cp` read the buffer's files from a worker.
inline Bytes reading_key(ByteView buffer_key) {
  return derive_key(buffer_key, bytes_of("cistern: reading files"));
}

}  // namespace cistern::fabric
