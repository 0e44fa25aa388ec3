// One HTTP connection, by libcurl. Bodies pass through in steps, so their size does not matter.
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

/// Empty if there is none.
std::string value_of(const Fields& fields, const std::string& name);

struct Message {
  std::string method;
  std::string url;
  Fields headers{};
  uint64_t body_bytes = 0;
  /// It fails if nothing moves for this long, or if a step takes sixty times that.
  Duration timeout = 30s;
  /// Empty for the system's.
  std::string ca_bundle{};
  /// Whether the environment may name a proxy.
  bool uses_proxy = false;
};

struct Response {
  int status = 0;
  Fields headers{};
  std::string body{};

  [[nodiscard]] bool is_success() const { return status / 100 == 2; }
};

/// Every call blocks, and they may come from any one thread at a time. No error names the server.
/// ECOMM and ETIMEDOUT are the failures that may pass.
class Connection {
 public:
  static std::unique_ptr<Connection> create();
  virtual ~Connection() = default;

  virtual Status begin(const Message& message) = 0;
  /// The next bytes of the body. False if the server has answered, and wants no more.
  virtual Result<bool> send(ByteView bytes) = 0;
  /// The response without its body.
  virtual Result<Response> await_head() = 0;
  /// The next bytes of that. Short only at its end.
  virtual Result<size_t> receive(ByteSpan into) = 0;
  /// The response with the rest of its body.
  virtual Result<Response> finish() = 0;
  /// Gives up what is under way. It does not block.
  virtual void drop() = 0;

  Result<Response> exchange(const Message& message, ByteView body = {});
};

}  // namespace cistern::stage::s3
