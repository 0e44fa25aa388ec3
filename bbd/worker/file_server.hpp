// Lets a buffer's owner read its files from another machine, for `bbctl ls` and `bbctl cp`.
#pragma once

#include "bbd/worker/fabric/derived_keys.hpp"
#include "common/runtime/loop.hpp"
#include "common/runtime/server.hpp"
#include "stage/remote/key_authenticator.hpp"
#include "stage/remote/tree_server.hpp"

namespace cistern::worker {

/// Lives as long as its loop runs. The coordinator gives the owner its address and its key.
class FileServer {
 public:
  /// Listens on a free TCP port of `host`, a numeric address.
  static Result<std::unique_ptr<FileServer>> start(Loop& loop, stage::ReadableTree& buffer,
                                                   const std::string& host, ByteView buffer_key) {
    TRY_LET(listener, listen_on(host + ":0"));
    TRY_LET(port, port_of(listener.get()));
    return std::unique_ptr<FileServer>(new FileServer(
        loop, buffer, std::move(listener), fmt::format("{}:{}", host, port), buffer_key));
  }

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
