// A read-only TCP server in each worker of a job's buffer. It lets the buffer's owner read the
// files from another machine, with `bbctl ls` and `bbctl cp`. The coordinator gives the owner its
// address and its key.
#pragma once

#include "bbd/worker/fabric/derived_keys.hpp"
#include "common/runtime/loop.hpp"
#include "common/runtime/server.hpp"
#include "stage/remote/key_authenticator.hpp"
#include "stage/remote/tree_server.hpp"

namespace cistern::worker {

/// The Worker owns one, which must live as long as the loop runs.
class FileServer {
 public:
  /// Serves `buffer` on a free TCP port of `host`, which is a numeric address. Clients must have
  /// the reading key that is derived from `buffer_key`.
  static Result<std::unique_ptr<FileServer>> start(Loop& loop, stage::ReadableTree& buffer,
                                                   const std::string& host, ByteView buffer_key) {
    TRY_LET(listener, listen_on(host + ":0"));
    TRY_LET(port, port_of(listener.get()));
    return std::unique_ptr<FileServer>(new FileServer(
        loop, buffer, std::move(listener), fmt::format("{}:{}", host, port), buffer_key));
  }

  /// Where the server listens, as HOST:PORT.
  [[nodiscard]] const std::string& address() const { return address_; }

 private:
  FileServer(Loop& loop, stage::ReadableTree& buffer, Fd listener, std::string address,
             ByteView buffer_key)
      : address_(std::move(address)),
        authenticator_(fabric::reading_key(buffer_key)),
        tree_(buffer, service_),
        server_(loop, loop, std::move(listener), service_, &authenticator_) {}

  std::string address_;
  KeyAuthenticator authenticator_;
  Service service_;
  stage::remote::TreeServer tree_;
  Server server_;
};

}  // namespace cistern::worker
