#include "bbd/worker/fabric/cipher.hpp"

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "common/base/result.hpp"

namespace cistern::fabric {

void apply_cipher(ByteView key, ByteView nonce, ByteView from, ByteSpan to) {
  const auto octets = [](ByteView bytes) {
    return reinterpret_cast<const unsigned char*>(bytes.data());
  };
  std::array<std::byte, 16> counter{};
  copy_bytes(nonce, counter);
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context(EVP_CIPHER_CTX_new(),
                                                                           EVP_CIPHER_CTX_free);
  int length = 0;
  const bool applied = context &&
                       EVP_EncryptInit_ex(context.get(), EVP_aes_256_ctr(), nullptr, octets(key),
                                          octets(counter)) == 1 &&
                       EVP_EncryptUpdate(context.get(), reinterpret_cast<unsigned char*>(to.data()),
                                         &length, octets(from), static_cast<int>(from.size())) == 1;
  invariant(applied, "OpenSSL has AES");
}

}  // namespace cistern::fabric
