// The stream sockets that carry control messages. Each message is one *frame*: a header with the
// protocol version and the length, and a payload of at most 2 MiB.
//
// An address is a Unix socket's absolute path, or "host:port".
#pragma once

#include <string>

#include "common/async/poller.hpp"
#include "common/control/service.hpp"
#include "common/system/posix.hpp"

namespace cistern {

/// Raise this when a struct that crosses a socket or the fabric changes, unless it has been raised
/// since the last release, which had 3.
inline constexpr uint16_t kProtocolVersion = 4;

inline bool is_local_address(std::string_view address) { return address.starts_with('/'); }

/// Returns a listening socket. A Unix socket replaces any file at its path, and is open to all who
/// can reach that path. A TCP socket listens on every interface, unless its host is a numeric
/// address.
Result<Fd> listen_on(const std::string& address);
Async<Fd> connect_to(Poller& poller, const std::string& address, Instant deadline);

/// Returns this machine's numeric address on the route to a TCP address. It sends nothing.
Result<std::string> source_address_towards(const std::string& address);

/// Returns the port that a TCP socket is bound to, for one that was told to listen on port 0.
Result<uint16_t> port_of(int socket);

/// Returns the user and the process at the other end of a Unix socket.
Result<Caller> peer_of(int socket);

struct Frame {
  Bytes payload;
  Fd passed_fd;
};

/// Sends one frame. `passed_fd` is a descriptor to pass along over a Unix socket, or -1. EMSGSIZE
/// if the payload is too large.
Async<> send_frame(Poller& poller, int socket, ByteView payload, int passed_fd, Instant deadline);
/// Receives one frame. ECONNRESET if the other end has gone, and EPROTO if it speaks another
/// version of the protocol.
Async<Frame> receive_frame(Poller& poller, int socket, Instant deadline);

}  // namespace cistern
