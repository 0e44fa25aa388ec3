// Proof of who sent a message that crossed the network.
#pragma once

#include <sys/types.h>

#include <optional>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"

namespace cistern {

class Authenticator {
 public:
  struct Opened {
    uid_t sender = 0;
    Bytes contents;
  };

  virtual ~Authenticator() = default;

  /// With a `reader`, no other user can open the result.
  [[nodiscard]] virtual Result<Bytes> wrap(ByteView contents,
                                           std::optional<uid_t> reader) const = 0;
  /// Refuses what is forged, stale or was opened here before.
  [[nodiscard]] virtual Result<Opened> open(ByteView wrapped) const = 0;
  /// Whether a user speaks for the site: root, or Slurm's own account.
  [[nodiscard]] virtual bool is_site(uid_t user) const = 0;
};

}  // namespace cistern
