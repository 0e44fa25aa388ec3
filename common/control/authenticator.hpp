// The interface that proves who sent a control message over TCP. The sender wraps the message in a
// credential, and the receiver unwraps it. On a Unix socket the kernel names the sender instead.
#pragma once

#include <sys/types.h>

#include <optional>

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"

namespace cistern {

/// MungeAuthenticator implements this for the daemons and bbctl. KeyAuthenticator, in
/// stage/remote/, does so for reading a buffer's files from outside its job.
class Authenticator {
 public:
  /// A message that has been unwrapped, and the user who wrapped it.
  struct Unwrapped {
    uid_t sender = 0;
    Bytes contents;
  };

  virtual ~Authenticator() = default;

  /// Wraps `contents` as a message from this user. If `reader` is given, only that user can unwrap
  /// it.
  [[nodiscard]] virtual Result<Bytes> wrap(ByteView contents,
                                           std::optional<uid_t> reader) const = 0;
  /// Unwraps a message. Fails if it is forged, has expired, or has been unwrapped here before.
  [[nodiscard]] virtual Result<Unwrapped> unwrap(ByteView wrapped) const = 0;
  /// True if `user` is trusted to act for the site: root, or Slurm's own account.
  [[nodiscard]] virtual bool is_site(uid_t user) const = 0;
};

}  // namespace cistern
