// Keys that are derived from a buffer's own. None reveals that, or any other.
#pragma once

#include <sodium.h>

#include "common/base/bytes.hpp"
#include "common/base/ids.hpp"

namespace cistern::fabric {

inline Bytes derive_key(ByteView buffer_key, ByteView purpose) {
  Bytes key(crypto_generichash_KEYBYTES);
  crypto_generichash(reinterpret_cast<unsigned char*>(key.data()), key.size(),
                     reinterpret_cast<const unsigned char*>(purpose.data()), purpose.size(),
                     reinterpret_cast<const unsigned char*>(buffer_key.data()), buffer_key.size());
  return key;
}

inline Bytes external_client_key(ByteView buffer_key, NodeId external_client) {
  return derive_key(buffer_key, std::as_bytes(std::span(&external_client, 1)));
}

/// For `bbctl ls` and `bbctl cp`.
inline Bytes reading_key(ByteView buffer_key) {
  return derive_key(buffer_key, bytes_of("cistern: reading files"));
}

}  // namespace cistern::fabric
