#include "bbd/fuse/session.hpp"

#include <fcntl.h>

#include <array>
#include <cstdlib>

#include "bbd/fuse/request.hpp"

namespace cistern::fuse {
namespace {

void negotiate(void* /*mounted*/, fuse_conn_info* connection) {
  connection->max_write = fabric::kMaxDataBytes;
  connection->time_gran = 1;
  // The kernel drops a file's pages when it sees a new mtime, and never holds dirty ones. It also
  // sends O_TRUNC and the clearing of set-id bits as the changes of attributes that they are.
  connection->want |= connection->capable & FUSE_CAP_AUTO_INVAL_DATA;
  connection->want &= ~static_cast<unsigned>(FUSE_CAP_WRITEBACK_CACHE | FUSE_CAP_ATOMIC_O_TRUNC |
                                             FUSE_CAP_HANDLE_KILLPRIV);
}

class KernelSession final : public Session {
 public:
  KernelSession(Loop& loop, fs::Names& names, fs::Contents& contents, Owner owner)
      : loop_(loop), mounted_{loop, names, contents, owner, Gate(loop)} {}

  Status start(Fd connection) {
    fuse_lowlevel_ops table{};
    table.init = negotiate;
    add_name_operations(table);
    add_file_operations(table);

    std::string program = "bb-worker";
    std::array<char*, 2> words{program.data(), nullptr};
    fuse_args arguments = FUSE_ARGS_INIT(1, words.data());
    session_.reset(fuse_session_new(&arguments, &table, sizeof table, &mounted_));
    fuse_opt_free_args(&arguments);
    if (!session_ || ::fcntl(connection.get(), F_SETFL, O_NONBLOCK) != 0 ||
        fuse_session_mount(session_.get(), fmt::format("/dev/fd/{}", connection.get()).c_str()) !=
            0) {
      return fail(EIO, "libfuse cannot take over the mount");
    }
    connection.release();  // The session closes it.
    mounted_.requests.spawn(receive());
    return kDone;
  }

  Task<> close() override {
    closing_ = true;
    loop_.interrupt(fuse_session_fd(session_.get()));
    co_await mounted_.requests.join();
    session_.reset();
  }

 private:
  /// The kernel bounds the requests in flight: one for each waiting thread, and a few read-aheads.
  Task<> receive() {
    fuse_buf buffer{};
    while (!closing_) {
      const int length = fuse_session_receive_buf(session_.get(), &buffer);
      if (length > 0) {
        fuse_session_process_buf(session_.get(), &buffer);
        co_await yield(loop_);
      } else if (length == -EAGAIN || length == -EINTR) {
        co_await loop_.wait(fuse_session_fd(session_.get()), Ready::kToRead, Instant::max());
      } else {
        break;  // Unmounted.
      }
    }
    std::free(buffer.mem);
  }

  Loop& loop_;
  Mounted mounted_;
  std::unique_ptr<fuse_session, void (*)(fuse_session*)> session_{nullptr, fuse_session_destroy};
  bool closing_ = false;
};

}  // namespace

Result<std::unique_ptr<Session>> serve_mount(Loop& loop, Fd connection, fs::Names& names,
                                             fs::Contents& contents, Owner owner) {
  auto session = std::make_unique<KernelSession>(loop, names, contents, owner);
  TRY(session->start(std::move(connection)));
  return std::unique_ptr<Session>(std::move(session));
}

}  // namespace cistern::fuse
