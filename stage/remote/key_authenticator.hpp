// Seals messages with a secret that both ends have, and encrypts them with it.
#pragma once

#include "common/control/authenticator.hpp"

namespace cistern {

/// Whoever has the key counts as the site. It does not notice a message that is sent again, so it
/// suits only requests that change nothing.
class KeyAuthenticator final : public Authenticator {
 public:
  explicit KeyAuthenticator(Bytes key);

  [[nodiscard]] Result<Bytes> wrap(ByteView contents, std::optional<uid_t> reader) const override;
  [[nodiscard]] Result<Opened> open(ByteView wrapped) const override;
  [[nodiscard]] bool is_site(uid_t /*user*/) const override { return true; }

 private:
  Bytes key_;
};

}  // namespace cistern
