#include "common/control/socket.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "common/base/text.hpp"
#include "common/base/units.hpp"

namespace cistern {
namespace {

constexpr uint16_t kMagic = 0xC157;
constexpr size_t kMaxFrameBytes = 2 * kMiB;

struct FrameHeader {
  uint16_t magic = kMagic;
  uint16_t version = kProtocolVersion;
  uint32_t length = 0;
};

struct SocketAddress {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  /// Keeps a Unix socket's directory reachable by a short path.
  Fd directory{};

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

/// A Unix address holds 107 bytes, so the directory is named by a descriptor.
Result<SocketAddress> resolve_local(const std::string& path) {
  TRY_LET(directory, open_file(parent_of(path), O_PATH | O_DIRECTORY));
  sockaddr_un local{.sun_family = AF_UNIX, .sun_path = {}};
  fmt::format_to_n(&local.sun_path[0], sizeof local.sun_path - 1, "/proc/self/fd/{}/{}",
                   directory.get(), name_of(path));
  SocketAddress resolved{.length = sizeof local, .directory = std::move(directory)};
  std::memcpy(&resolved.storage, &local, sizeof local);
  return resolved;
}

Result<SocketAddress> resolve(const std::string& address, bool listening) {
  if (is_local_address(address)) return resolve_local(address);
  const size_t colon = address.rfind(':');
  const std::string host = address.substr(0, colon);
  const std::string port = address.substr(colon + 1);
  in_addr numeric{};
  const bool everywhere = listening && ::inet_pton(AF_INET, host.c_str(), &numeric) != 1;

  addrinfo hints{};
  hints.ai_family = AF_INET;
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = listening ? AI_PASSIVE : 0;
  addrinfo* found = nullptr;
  const int error =
      ::getaddrinfo(everywhere ? nullptr : host.c_str(), port.c_str(), &hints, &found);
  if (error != 0) {
    return fail(EHOSTUNREACH, "cannot resolve {}: {}", quote(address), ::gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owned(found, ::freeaddrinfo);
  SocketAddress resolved{.length = found->ai_addrlen};
  std::memcpy(&resolved.storage, found->ai_addr, found->ai_addrlen);
  return resolved;
}

Result<Fd> open_socket(const SocketAddress& address, int type) {
  const int socket = ::socket(address.storage.ss_family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (socket < 0) return fail_errno("cannot make a socket");
  return Fd(socket);
}

/// One buffer and room for one descriptor, as sendmsg and recvmsg want them.
struct Message {
  iovec buffer;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};

  explicit Message(ByteSpan bytes) : buffer{bytes.data(), bytes.size()} {
    header.msg_iov = &buffer;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
};

ssize_t send_some(int socket, ByteSpan bytes, int passed_fd) {
  if (passed_fd < 0) return ::send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  Message message(bytes);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &passed_fd, sizeof passed_fd);
  return ::sendmsg(socket, &message.header, MSG_NOSIGNAL);
}

ssize_t receive_some(int socket, ByteSpan into, Fd& passed_fd) {
  Message message(into);
  const ssize_t count = ::recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC);
  const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr;
  if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    passed_fd = Fd(fd);
  }
  return count;
}

/// Waits until a socket call that failed with `error` can be tried again, or returns that error.
Async<> wait_to_retry(Poller& poller, int socket, int error, Ready what, Instant deadline) {
  if (error != EAGAIN && error != EINTR) co_return fail(error);
  const bool ready = co_await poller.wait(socket, what, deadline);
  if (!ready) co_return fail(ETIMEDOUT);
  co_return kDone;
}

Async<> receive_all(Poller& poller, int socket, ByteSpan into, Fd& passed_fd, Instant deadline) {
  while (!into.empty()) {
    const ssize_t count = receive_some(socket, into, passed_fd);
    if (count == 0) co_return fail(ECONNRESET);
    if (count > 0) {
      into = into.subspan(static_cast<size_t>(count));
    } else {
      CO_TRY(co_await wait_to_retry(poller, socket, errno, Ready::kToRead, deadline));
    }
  }
  co_return kDone;
}

}  // namespace

Result<Fd> listen_on(const std::string& address) {
  TRY_LET(resolved, resolve(address, true));
  TRY_LET(socket, open_socket(resolved, SOCK_STREAM));
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const bool local = is_local_address(address);
  if (local) ::unlink(address.c_str());
  if (::bind(socket.get(), resolved.get(), resolved.length) != 0 ||
      (local && ::chmod(address.c_str(), 0666) != 0) || ::listen(socket.get(), SOMAXCONN) != 0) {
    return fail(errno).within("cannot listen on " + quote(address));
  }
  return std::move(socket);
}

Async<Fd> connect_to(Poller& poller, const std::string& address, Instant deadline) {
  CO_TRY_LET(resolved, resolve(address, false));
  CO_TRY_LET(socket, open_socket(resolved, SOCK_STREAM));
  if (::connect(socket.get(), resolved.get(), resolved.length) == 0) co_return std::move(socket);
  if (errno != EINPROGRESS) co_return fail(errno);
  CO_TRY(co_await wait_to_retry(poller, socket.get(), EAGAIN, Ready::kToWrite, deadline));
  int error = 0;
  socklen_t length = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &length);
  if (error != 0) co_return fail(error);
  co_return std::move(socket);
}

Result<std::string> source_address_towards(const std::string& address) {
  TRY_LET(remote, resolve(address, false));
  TRY_LET(socket, open_socket(remote, SOCK_DGRAM));
  SocketAddress local;
  std::array<char, NI_MAXHOST> host{};
  if (::connect(socket.get(), remote.get(), remote.length) != 0 ||
      ::getsockname(socket.get(), local.get(), &local.length) != 0 ||
      ::getnameinfo(local.get(), local.length, host.data(), host.size(), nullptr, 0,
                    NI_NUMERICHOST) != 0) {
    return fail(errno).within("no route to " + quote(address));
  }
  return std::string(host.data());
}

Result<uint16_t> port_of(int socket) {
  sockaddr_in bound{};
  socklen_t length = sizeof bound;
  if (::getsockname(socket, reinterpret_cast<sockaddr*>(&bound), &length) != 0) return fail(errno);
  return ntohs(bound.sin_port);
}

Result<Caller> peer_of(int socket) {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) != 0) return fail(errno);
  return Caller{.uid = credentials.uid, .pid = credentials.pid};
}

Async<> send_frame(Poller& poller, int socket, ByteView payload, int passed_fd, Instant deadline) {
  if (payload.size() > kMaxFrameBytes) co_return fail(EMSGSIZE);
  Bytes frame = wire::encode(FrameHeader{.length = static_cast<uint32_t>(payload.size())});
  frame.insert(frame.end(), payload.begin(), payload.end());
  for (ByteSpan rest = frame; !rest.empty();) {
    const ssize_t count = send_some(socket, rest, passed_fd);
    if (count >= 0) {
      rest = rest.subspan(static_cast<size_t>(count));
      passed_fd = -1;
    } else {
      CO_TRY(co_await wait_to_retry(poller, socket, errno, Ready::kToWrite, deadline));
    }
  }
  co_return kDone;
}

Async<Frame> receive_frame(Poller& poller, int socket, Instant deadline) {
  Frame frame;
  std::array<std::byte, sizeof(FrameHeader)> start{};
  CO_TRY(co_await receive_all(poller, socket, start, frame.passed_fd, deadline));
  CO_TRY_LET(header, wire::decode<FrameHeader>(start));
  if (header.magic != kMagic || header.length > kMaxFrameBytes) co_return fail(EBADMSG);
  if (header.version != kProtocolVersion) {
    co_return fail(EPROTO,
                   "the other side speaks protocol {} and this one {}; use one release of "
                   "Cistern throughout",
                   header.version, kProtocolVersion);
  }
  // The payload grows as bytes arrive, so that a false length in the header cannot waste memory.
  for (size_t have = 0; have < header.length; have = frame.payload.size()) {
    frame.payload.resize(std::min<size_t>(header.length, std::max(2 * have, 4 * kKiB)));
    const ByteSpan rest = ByteSpan(frame.payload).subspan(have);
    CO_TRY(co_await receive_all(poller, socket, rest, frame.passed_fd, deadline));
  }
  co_return frame;
}

}  // namespace cistern
