// Makes requests of S3, and makes them again for as long as a failure may pass.
#pragma once

#include <random>

#include "common/async/sync.hpp"
#include "stage/s3/profile.hpp"
#include "stage/s3/s3_tree.hpp"
#include "stage/s3/signature.hpp"
#include "stage/s3/xml.hpp"

namespace cistern::stage::s3 {

struct Request {
  std::string method;
  /// An error starts "cannot VERB PATH".
  std::string verb;
  Location path;
  Fields query{};
  Fields headers{};
  /// The root of the document that a success has. S3 may say 200 first, and fail after.
  std::string answer{};
  /// It goes to the path's bucket.
  bool on_bucket = false;
  /// It is tried in full even when the server seems to be down.
  bool insists = false;

  ByteView body{};
  /// Or else the body is this stretch of a file, which is read once to hash it and again to send
  /// it.
  File* file = nullptr;
  Range range{};
};

struct Reply {
  int status = 0;
  Fields headers{};
  std::string body{};
  Document document{};
  /// From Client::open: where the body is still to be received.
  std::unique_ptr<Connection> connection{};
};

/// ENOENT is a missing object or upload, and ESTALE a condition that does not hold. No failure of
/// the server or the network is ENOENT or EIO, which a restore takes for damage.
class Client {
 public:
  explicit Client(Setup setup);

  Async<Reply> call(const Request& request) { return persist(request, false); }
  /// Returns before the body. The connection should be given back.
  Async<Reply> open(const Request& request) { return persist(request, true); }
  void give_back(std::unique_ptr<Connection> connection);

  /// Waits before the next attempt, or gives the error back if there is to be none.
  Async<> back_off(const Error& error, uint32_t failures);
  /// As many at a time as is good for small requests. They must not call this again.
  Task<> side_by_side(std::vector<Task<>> tasks);

  [[nodiscard]] const Setup& setup() const { return setup_; }
  /// As of the last request.
  [[nodiscard]] Duration timeout() const { return profile_.timeout; }
  Pool& pool();

 private:
  Async<Reply> persist(const Request& request, bool streams);
  Async<Reply> attempt(const Request& request, Unsigned& plain, bool streams);
  Async<Response> upload(const Request& request, const Message& message, Connection& connection);
  Async<std::string> hash_file(const Request& request);
  Async<> refresh_profile();
  Result<Reply> interpret(const Request& request, const Profile& profile, Response response);

  Setup setup_;
  Pool* pool_ = nullptr;
  std::vector<std::unique_ptr<Connection>> idle_;
  Semaphore small_requests_;
  std::minstd_rand jitter_;

  Semaphore profile_lock_;
  Profile profile_;
  Instant profile_until_{};
  Credentials instance_;
  Instant instance_until_{};
  /// Of the buckets that are not in the profile's.
  Fields regions_;

  /// Once a request has used all its attempts while no other was answered, the server counts as
  /// down, or each of a million files would take as long to fail. Requests then get one attempt,
  /// and after one that timed out, none for a while.
  uint64_t answers_ = 0;
  Instant down_until_{};
  Instant silent_until_{};
  Error outage_;
};

Error cannot(const Request& request, const Error& error);

}  // namespace cistern::stage::s3
