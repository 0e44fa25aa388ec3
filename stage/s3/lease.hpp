// A lock in S3, which has no locks of its own: a small object that its holder keeps rewriting.
//
// The lock is taken by a conditional write. The object states a TTL, and the lock is free once
// nobody has written the object for that long. No two machines' clocks are compared.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

/// The S3 tree makes one for each lock. It must be owned by a shared_ptr, since its renewals and
/// its File share it.
class Lease : public std::enable_shared_from_this<Lease> {
 public:
  Lease(Client& client, Location path);

  /// Implements Lockable::lock. If the object names another holder, the call watches it: it takes
  /// the lock if the TTL runs out, and gives EAGAIN if the object is renewed.
  Async<std::unique_ptr<File>> take();
  /// Stops the renewals and removes the object, unless it has become somebody else's.
  Async<> release();

 private:
  class Handle;

  /// Returns the present object once it may be overwritten. ENOENT if there is none, and EAGAIN if
  /// it is in use.
  Async<Reply> wait_until_free();
  Async<> write_over(const Result<Reply>& present);
  Async<> renew();
  static Task<> keep_renewing(std::shared_ptr<Lease> lease);
  [[nodiscard]] bool is_ours(const Reply& object) const;

  Client& client_;
  Location path_;
  /// The contents that the holder has written through its File.
  std::string text_;
  bool held_ = false;
  /// Keeps renewals and the release from overlapping.
  Semaphore lock_;
};

}  // namespace cistern::stage::s3
