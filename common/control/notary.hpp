// Proof of who sent a message that crossed the network.
#pragma once

#include <sys/types.h>

#include <optional>

#include "common/bytes.hpp"
#include "common/result.hpp"

namespace cistern {

class Notary {
 public:
  struct Opened {
    uid_t sender = 0;
    Bytes contents;
  };

  virtual ~Notary() = default;

  /// With a `reader`, no other user can open the result.
  [[nodiscard]] virtual Result<Bytes> seal(ByteView contents,
                                           std::optional<uid_t> reader) const = 0;
  /// Refuses what is forged, stale or was opened here before.
  [[nodiscard]] virtual Result<Opened> open(ByteView sealed) const = 0;
  /// Whether a user speaks for the site: root, or Slurm's own account.
  [[nodiscard]] virtual bool is_site(uid_t user) const = 0;
};

}  // namespace cistern
