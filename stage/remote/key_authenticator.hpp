// Encrypts and authenticates messages with a secret key that both ends have. A worker's file server
// and `bbctl ls` and `bbctl cp` use it.
#pragma once

#include "common/control/authenticator.hpp"

namespace cistern {

/// Whoever has the key is trusted as the site is. A replayed message is not detected, so this suits
/// only requests that change nothing.
class KeyAuthenticator final : public Authenticator {
 public:
  /// `key` must have 32 bytes.
  explicit KeyAuthenticator(Bytes key);

  [[nodiscard]] Result<Bytes> wrap(ByteView contents, std::optional<uid_t> reader) const override;
  [[nodiscard]] Result<Unwrapped> unwrap(ByteView wrapped) const override;
  [[nodiscard]] bool is_site(uid_t /*user*/) const override { return true; }

 private:
  Bytes key_;
};

}  // namespace cistern
