// One HTTP connection, made with libcurl. Bodies are streamed in steps, so they can have any size.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "common/async/clock.hpp"
#include "common/base/bytes.hpp"
#include "common/base/result.hpp"

namespace cistern::stage::s3 {

/// Headers, by their names in lower case, or the parameters of a query.
using Fields = std::map<std::string, std::string>;

/// Returns the value of a field, or an empty string if there is none.
std::string value_of(const Fields& fields, const std::string& name);

/// An HTTP request, without its body.
struct Message {
  std::string method;
  std::string url;
  Fields headers{};
  uint64_t body_bytes = 0;
  /// The request fails if no bytes move for this long, or if one call takes sixty times as long.
  Duration timeout = 30s;
  /// The file of certificate authorities to trust. Empty for the system's.
  std::string ca_bundle{};
  /// If true, the environment may name a proxy.
  bool uses_proxy = false;
};

struct Response {
  int status = 0;
  Fields headers{};
  std::string body{};

  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
};

/// Carries one request at a time. Its calls block, and may come from any one thread at a time. No
/// error names the server. ECOMM and ETIMEDOUT are the transient failures, which are worth a retry.
class Connection {
 public:
  static std::unique_ptr<Connection> create();
  virtual ~Connection() = default;

  /// Starts a request, and abandons any earlier one.
  virtual Status begin(const Message& message) = 0;
  /// Sends the next bytes of the request's body. Returns false if the server has already answered,
  /// and wants no more.
  virtual Result<bool> send(ByteView bytes) = 0;
  /// Waits for the response's status and headers, and returns it without its body.
  virtual Result<Response> await_head() = 0;
  /// Receives the next bytes of the response's body. The count is short only at its end.
  virtual Result<size_t> receive(ByteSpan into) = 0;
  /// Waits for the end of the response, and returns it with the rest of its body.
  virtual Result<Response> finish() = 0;
  /// Abandons the request that is under way. This call does not block.
  virtual void drop() = 0;

  /// Sends a whole request, and returns the whole response.
  Result<Response> exchange(const Message& message, ByteView body = {});
};

}  // namespace cistern::stage::s3
