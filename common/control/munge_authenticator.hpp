// Authenticates messages with munge, which Slurm sites already run.
#pragma once

#include <string>

#include "common/control/authenticator.hpp"

namespace cistern {

/// Wrapping and unwrapping block on the local munged, and fail with EACCES.
class MungeAuthenticator final : public Authenticator {
 public:
  /// An empty `socket` means munge's default.
  MungeAuthenticator(std::string socket, uid_t slurm_user)
      : socket_(std::move(socket)), slurm_user_(slurm_user) {}

  [[nodiscard]] Result<Bytes> wrap(ByteView contents, std::optional<uid_t> reader) const override;
  [[nodiscard]] Result<Unwrapped> unwrap(ByteView wrapped) const override;
  [[nodiscard]] bool is_site(uid_t user) const override { return user == 0 || user == slurm_user_; }

 private:
  std::string socket_;
  uid_t slurm_user_;
};

}  // namespace cistern
