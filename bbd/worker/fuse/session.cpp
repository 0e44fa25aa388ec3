#include "bbd/worker/fuse/session.hpp"

#include "bbd/worker/fuse/connection.hpp"
#include "bbd/worker/fuse/request.hpp"
#include "bbd/worker/fuse/request_threads.hpp"

namespace cistern::fuse {
namespace {

constexpr unsigned kWaiters = 4;

void negotiate(void* /*mounted*/, fuse_conn_info* connection) {
  connection->max_write = fabric::kMaxDataBytes;
  connection->max_readahead = UINT32_MAX;  // The mount's own setting decides.
  connection->time_gran = 1;
  // The kernel drops a file's pages when it sees a new mtime, and never holds dirty ones. It also
  // sends O_TRUNC and the clearing of set-id bits as the changes of attributes that they are.
  connection->want |= connection->capable & FUSE_CAP_AUTO_INVAL_DATA;
  connection->want |= connection->capable & FUSE_CAP_DONT_MASK;  // See CreationMode.
  connection->want &= ~static_cast<unsigned>(FUSE_CAP_WRITEBACK_CACHE | FUSE_CAP_ATOMIC_O_TRUNC |
                                             FUSE_CAP_HANDLE_KILLPRIV);
}

class KernelSession final : public Session {
 public:
  KernelSession(Loop& loop, ThreadPool& lanes, client::View& view,
                writeback::ChangeNotifier* change_notifier, report::Meter* meter)
      : mounted_{loop,          lanes,           view.client, view.names,
                 view.contents, change_notifier, meter,       loop.add_stalling_pool(kWaiters)},
        request_threads_(loop, lanes.cores(), std::bind_front(&KernelSession::process, this)) {}

  Status start(Fd connection) {
    fuse_lowlevel_ops table{};
    table.init = negotiate;
    add_name_operations(table);
    add_attribute_operations(table);
    add_file_operations(table);
    add_lock_operations(table);

    TRY_LET(session, take_over(std::move(connection), table, &mounted_));
    session_ = std::move(session);
    mounted_.notifier.start(session_.get());
    mounted_.client.set_mount(&mounted_.timeouts, &mounted_.pages, &mounted_.interception);
    request_threads_.start(fuse_session_fd(session_.get()));
    return kDone;
  }

  Task<std::vector<std::string>> close() override {
    mounted_.closing = true;
    for (client::LockWait* wait : mounted_.lock_waits) wait->interrupt();
    co_await mounted_.requests.join();
    co_await mounted_.channels.revoke_all();
    if (mounted_.change_notifier != nullptr) co_await mounted_.change_notifier->release_closed();
    mounted_.client.set_mount(nullptr, nullptr, nullptr);
    co_return mounted_.mappings.warnings();
  }

 private:
  void process(ByteSpan bytes, std::shared_ptr<IoBuffer> buffer) {
    const fuse_buf request{.size = bytes.size(), .mem = bytes.data()};
    mounted_.current_buffer = std::move(buffer);
    fuse_session_process_buf(session_.get(), &request);
    mounted_.current_buffer.reset();
  }

  Mounted mounted_;
  Connection session_;
  RequestThreads request_threads_;
};

}  // namespace

Result<std::unique_ptr<Session>> serve_mount(Loop& loop, ThreadPool& lanes, Fd connection,
                                             client::View& view,
                                             writeback::ChangeNotifier* change_notifier,
                                             report::Meter* meter) {
  auto session = std::make_unique<KernelSession>(loop, lanes, view, change_notifier, meter);
  TRY(session->start(std::move(connection)));
  return std::unique_ptr<Session>(std::move(session));
}

}  // namespace cistern::fuse
