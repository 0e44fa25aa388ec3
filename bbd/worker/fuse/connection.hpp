// Makes a libfuse session for a mount that exists already. bbd, which is root, does the mounting,
// and passes the worker the open /dev/fuse.
#pragma once

#include <fuse_lowlevel.h>

#include <array>
#include <memory>

#include "common/system/posix.hpp"

namespace cistern::fuse {

struct EndSession {
  void operator()(fuse_session* session) const { fuse_session_destroy(session); }
};
using Connection = std::unique_ptr<fuse_session, EndSession>;

/// Returns a session that owns `device`, the mount's /dev/fuse. The handlers in `table` get
/// `context` from fuse_req_userdata().
inline Result<Connection> take_over(Fd device, const fuse_lowlevel_ops& table, void* context) {
  std::string program = "bb-worker";
  std::array<char*, 2> words{program.data(), nullptr};
  fuse_args arguments = FUSE_ARGS_INIT(1, words.data());
  Connection session(fuse_session_new(&arguments, &table, sizeof table, context));
  fuse_opt_free_args(&arguments);
  const std::string path = fmt::format("/dev/fd/{}", device.get());
  if (!session || fuse_session_mount(session.get(), path.c_str()) != 0)
    return fail(EIO, "libfuse cannot take over the mount");
  device.release();  // The session closes it.
  return session;
}

}  // namespace cistern::fuse
