// Seals messages with a secret that both ends have, and encrypts them with it.
#pragma once

#include "common/control/notary.hpp"

namespace cistern {

/// Whoever has the key counts as the site. It does not notice a message that is sent again, so it
/// suits only requests that change nothing.
class KeyNotary final : public Notary {
 public:
  explicit KeyNotary(Bytes key);

  [[nodiscard]] Result<Bytes> seal(ByteView contents, std::optional<uid_t> reader) const override;
  [[nodiscard]] Result<Opened> open(ByteView sealed) const override;
  [[nodiscard]] bool is_site(uid_t /*user*/) const override { return true; }

 private:
  Bytes key_;
};

}  // namespace cistern
