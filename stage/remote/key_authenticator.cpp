#include "stage/remote/key_authenticator.hpp"

#include <sodium.h>

namespace cistern {
namespace {

constexpr size_t kNonceBytes = crypto_secretbox_NONCEBYTES;
constexpr size_t kOverheadBytes = kNonceBytes + crypto_secretbox_MACBYTES;

const unsigned char* raw_bytes(ByteView bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}
unsigned char* raw_bytes(Bytes& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

}  // namespace

KeyAuthenticator::KeyAuthenticator(Bytes key) : key_(std::move(key)) {
  invariant(sodium_init() >= 0 && key_.size() == crypto_secretbox_KEYBYTES, "a key can be used");
}

Result<Bytes> KeyAuthenticator::wrap(ByteView contents, std::optional<uid_t> /*reader*/) const {
  Bytes wrapped(kOverheadBytes + contents.size());
  unsigned char* nonce = raw_bytes(wrapped);
  randombytes_buf(nonce, kNonceBytes);
  crypto_secretbox_easy(nonce + kNonceBytes, raw_bytes(contents), contents.size(), nonce,
                        raw_bytes(key_));
  return wrapped;
}

Result<Authenticator::Unwrapped> KeyAuthenticator::unwrap(ByteView wrapped) const {
  Unwrapped opened{.contents = Bytes(wrapped.size() - std::min(wrapped.size(), kOverheadBytes))};
  if (opened.contents.empty() ||
      crypto_secretbox_open_easy(raw_bytes(opened.contents), raw_bytes(wrapped) + kNonceBytes,
                                 wrapped.size() - kNonceBytes, raw_bytes(wrapped),
                                 raw_bytes(key_)) != 0) {
    return fail(EACCES, "the message was not authenticated with this buffer's key");
  }
  return opened;
}

}  // namespace cistern
