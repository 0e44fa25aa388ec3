// The S3 client. It signs and sends requests, and retries those whose failure is transient, with
// exponential back-off.
#pragma once

#include <random>

#include "common/async/sync.hpp"
#include "stage/s3/profile.hpp"
#include "stage/s3/s3_tree.hpp"
#include "stage/s3/signature.hpp"
#include "stage/s3/xml.hpp"

namespace cistern::stage::s3 {

/// One S3 request, before it is signed.
struct Request {
  std::string method;
  /// Names the action in errors, which start "cannot VERB PATH".
  std::string verb;
  Location path;
  Fields query{};
  Fields headers{};
  /// The root element of the XML document that a success must have. Empty if none is expected. S3
  /// may send the status 200 first, and an error after it.
  std::string result_root{};
  /// If true, the request goes to the path's bucket and not to its key.
  bool on_bucket = false;
  /// If true, the request gets all its attempts even while the server seems to be down.
  bool ignores_outage = false;

  ByteView body{};
  /// If set, the body is `range` of this file and not `body`. It is read once to hash it, and again
  /// to send it.
  File* file = nullptr;
  Range range{};
};

/// The server's reply to a request that has succeeded.
struct Reply {
  int status = 0;
  Fields headers{};
  std::string body{};
  /// The parsed body, if the request has a `result_root`.
  Document document{};
  /// Set only by Client::open: the connection from which the body is still to be received.
  std::unique_ptr<Connection> connection{};
};

/// The S3 tree owns one. Call it on the event loop: it does its blocking work on a pool of its own.
///
/// ENOENT means a missing object or upload, and ESTALE a condition that does not hold. No failure
/// of the server or the network gives ENOENT or EIO, which a restore would take for damage.
class Client {
 public:
  explicit Client(Setup setup);

  /// Makes a request, and returns the reply with its whole body.
  Async<Reply> call(const Request& request) { return call_with_retries(request, false); }
  /// Makes a request, and returns before the body has been received. Read that from the reply's
  /// connection, and then call return_connection.
  Async<Reply> open(const Request& request) { return call_with_retries(request, true); }
  /// Abandons whatever a connection is doing, and keeps it for later requests.
  void return_connection(std::unique_ptr<Connection> connection);

  /// Waits before the next attempt, for up to 20 s. Fails with `error` instead if that is not
  /// transient, or if `failures` has reached the profile's limit.
  Async<> back_off(const Error& error, uint32_t failures);
  /// Runs tasks that make small requests, and waits for them. At most 16 run at once, over all
  /// callers, so the tasks must not call this themselves.
  Task<> run_concurrently(std::vector<Task<>> tasks);

  [[nodiscard]] const Setup& setup() const { return setup_; }
  /// The profile's timeout, as of the last request.
  [[nodiscard]] Duration timeout() const { return profile_.timeout; }
  /// The threads for blocking work. They are started on first use.
  ThreadPool& pool();

 private:
  Async<Reply> call_with_retries(const Request& request, bool streams);
  Async<Reply> attempt(const Request& request, UnsignedRequest& to_sign, bool streams);
  Async<Response> upload(const Request& request, const Message& message, Connection& connection);
  Async<std::string> hash_file(const Request& request);
  Async<> refresh_profile();
  Result<Reply> interpret(const Request& request, const Profile& profile, Response response);

  Setup setup_;
  ThreadPool* pool_ = nullptr;
  std::vector<std::unique_ptr<Connection>> idle_;
  Semaphore small_requests_;
  std::minstd_rand jitter_;

  Semaphore profile_lock_;
  Profile profile_;
  Instant profile_until_{};
  /// The credentials from the metadata service, for a user who has none.
  Credentials instance_;
  Instant instance_until_{};
  /// The regions of the buckets that are not in the profile's region.
  Fields regions_;

  /// Once a request has used all its attempts while no other was answered, the server counts as
  /// down. Otherwise each of a million files would take as long to fail. `answers_` counts the
  /// answered requests, to detect that.
  uint64_t answers_ = 0;
  /// Until then, each request gets only one attempt.
  Instant down_until_{};
  /// Until then, requests fail at once with `outage_`. An outage that is a timeout sets it.
  Instant fail_fast_until_{};
  Error outage_;
};

/// Returns `error` with "cannot VERB PATH" before its message.
Error cannot(const Request& request, const Error& error);

}  // namespace cistern::stage::s3
