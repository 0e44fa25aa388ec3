#include "stage/remote/key_notary.hpp"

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

KeyNotary::KeyNotary(Bytes key) : key_(std::move(key)) {
  invariant(sodium_init() >= 0 && key_.size() == crypto_secretbox_KEYBYTES, "a key can be used");
}

Result<Bytes> KeyNotary::seal(ByteView contents, std::optional<uid_t> /*reader*/) const {
  Bytes sealed(kOverheadBytes + contents.size());
  unsigned char* nonce = raw_bytes(sealed);
  randombytes_buf(nonce, kNonceBytes);
  crypto_secretbox_easy(nonce + kNonceBytes, raw_bytes(contents), contents.size(), nonce,
                        raw_bytes(key_));
  return sealed;
}

Result<Notary::Opened> KeyNotary::open(ByteView sealed) const {
  Opened opened{.contents = Bytes(sealed.size() - std::min(sealed.size(), kOverheadBytes))};
  if (opened.contents.empty() ||
      crypto_secretbox_open_easy(raw_bytes(opened.contents), raw_bytes(sealed) + kNonceBytes,
                                 sealed.size() - kNonceBytes, raw_bytes(sealed),
                                 raw_bytes(key_)) != 0) {
    return fail(EACCES, "the message was not sealed with this buffer's key");
  }
  return opened;
}

}  // namespace cistern
