// A lock in S3, which has none: a small object that its holder keeps writing.
//
// It is taken by a conditional write, and is free once nobody has written it for as long as its
// holder said. No two machines' clocks are compared.
#pragma once

#include "stage/s3/client.hpp"

namespace cistern::stage::s3 {

class Lease : public std::enable_shared_from_this<Lease> {
 public:
  Lease(Client& client, Location path);

  /// See Lockable::lock. Where another holder is named, it waits to see whether that one lives.
  Async<std::unique_ptr<File>> take();
  /// Removes the object, unless it has become somebody else's.
  Async<> release();

 private:
  class Handle;

  /// The present object. ENOENT if there is none, and EAGAIN if it is in use.
  Async<Reply> await_vacancy();
  Async<> write_over(const Result<Reply>& present);
  Async<> renew();
  static Task<> keep(std::shared_ptr<Lease> lease);
  [[nodiscard]] bool is_ours(const Reply& object) const;

  Client& client_;
  Location path_;
  /// What the holder has written.
  std::string text_;
  bool held_ = false;
  Semaphore lock_;
};

}  // namespace cistern::stage::s3
