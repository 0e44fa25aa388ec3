// Calls on Cistern's daemons as no proper client would.
#include <sodium.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "bbd/worker/fabric/fabric_transport.hpp"
#include "bbd/worker/fabric/rpc.hpp"
#include "bbd/worker/metadata/protocol.hpp"
#include "common/control/client.hpp"
#include "common/control/munge_authenticator.hpp"
#include "common/control/site_protocol.hpp"
#include "common/runtime/server.hpp"
#include "common/site/config.hpp"

namespace cistern {
namespace {

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

/// All that a buffer's second worker knows.
struct Secrets {
  Bytes key;
  std::vector<Bytes> addresses;
};

class Knocker {
 public:
  Knocker(std::string address, uint32_t job) : address_(std::move(address)), job_(job) {}

  /// Prints the errno of each request that only the site or the job's owner may make.
  void ask_too_much() {
    const BufferId id{job_, 0};
    if (is_local_address(address_)) {
      print_errnos(BeginJob{id}, EndJob{id}, ReportWorker{id}, AwaitDesiredState{id},
                   GetTaskSetup{job_});
    } else {
      print_errnos(JoinBuffer{id, "n1"}, ReportNode{id}, AwaitDesiredState{id}, AwaitCommands{},
                   StartBuffer{job_}, AwaitStageOut{job_}, RefreshJob{job_}, FindBuffersOnNodes{},
                   ListBuffers{job_}, AwaitBuffers{job_}, RetryDrain{job_}, DiscardBuffer{job_});
    }
  }

  void replay() {
    const Bytes request = encode_request(GetSummary{});
    const Bytes wrapped = must(authenticator_.wrap(request, std::nullopt));
    for (const Bytes& frame : {request, wrapped, wrapped}) {
      const Fd socket = connect();
      must(run_blocking(send_frame(poller_, socket.get(), frame, -1, deadline_in(10s))));
      const Frame reply =
          must(run_blocking(receive_frame(poller_, socket.get(), deadline_in(10s))));
      fmt::print("{}\n", reply.payload.empty() ? "refused" : "answered");
    }
  }

  /// Garbage, frames that are too long, and then 3,000 connections that stall until it is killed.
  void besiege() {
    for (int count = 0; count < 200; ++count) {
      Bytes noise(randombytes_uniform(3000));
      randombytes_buf(noise.data(), noise.size());
      send(connect(), noise);
      send(connect(), wire::encode(uint16_t{0xC157}, kProtocolVersion, ByteView(noise)));
      send(connect(), wire::encode(uint16_t{0xC157}, kProtocolVersion, UINT32_MAX));
    }
    std::vector<Fd> stalled;
    for (int count = 0; count < 3000; ++count) {
      send(stalled.emplace_back(connect()),
           wire::encode(uint16_t{0xC157}, kProtocolVersion, uint32_t{2 * kMiB}));
    }
    fmt::print("besieging\n");
    std::fflush(stdout);
    ::pause();
  }

  /// As root. That of the job's first run.
  void repeat_epilog() { must(client_.ask_until_true(EndJob{{job_, 0}})); }

  /// As root.
  void print_secrets() {
    Secrets secrets{must(client_.ask(JoinBuffer{{job_, 0}, "n2"})).value_or(Assignment{}).key, {}};
    const std::vector<BufferStatus> buffers = must(client_.ask(ListBuffers{job_}));
    for (const NodeStatus& node : buffers.back().nodes)
      secrets.addresses.push_back(node.report.worker.value_or(WorkerReport{}).address);
    fmt::print("{}", text_of(wire::encode(secrets)));
  }

  /// Asks the first worker to make a file, in the name of the second.
  void impersonate(const std::string& file, bool with_key) {
    const std::string told = must(read_all(STDIN_FILENO, kMiB));
    Secrets secrets = must(wire::decode<Secrets>(bytes_of(told)));
    if (!with_key) randombytes_buf(secrets.key.data(), secrets.key.size());
    const auto loop = Loop::create();
    const auto transport =
        must(fabric::open_transport(*loop, {}, must(source_address_towards(address_))));
    InlinePool lanes;
    fabric::Rpc rpc(*loop, lanes, *transport, NodeId{1},
                    static_cast<uint32_t>(secrets.addresses.size()), secrets.key);
    Membership membership{Epoch{1}, {}};
    for (const Bytes& address : secrets.addresses)
      membership.members.push_back({address, Epoch{1}});
    must(rpc.join(membership));
    loop->post([&] { detach(create(rpc, file)); });
    loop->after(2s, [] { ::_exit(0); });  // Any answer goes to the real second worker.
    loop->run();
  }

 private:
  static Task<> create(fabric::Rpc& rpc, std::string name) {
    const metadata::Create request{metadata::kFilesRoot, std::move(name), S_IFREG | 0644};
    std::ignore = co_await rpc.call(NodeId{0}, request);
  }
  static void send(const Fd& socket, ByteView bytes) {
    ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
  Fd connect() { return must(run_blocking(connect_to(poller_, address_, deadline_in(30s)))); }
  void print_errnos(const auto&... requests) {
    (fmt::print("{}\n", client_.ask(requests).code()), ...);
  }

  std::string address_;
  uint32_t job_;
  BlockingPoller poller_;
  MungeAuthenticator authenticator_{"", 0};
  Client client_{"the daemon", address_, &authenticator_};
};

}  // namespace
}  // namespace cistern

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() != 3 || sodium_init() < 0)
    throw std::runtime_error("usage: knocker WAY ADDRESS JOB");
  cistern::raise_descriptor_limit();
  cistern::Knocker knocker(words[1], static_cast<uint32_t>(std::stoul(words[2])));
  const std::map<std::string, std::function<void()>> ways{
      {"ask", [&] { knocker.ask_too_much(); }},
      {"replay", [&] { knocker.replay(); }},
      {"besiege", [&] { knocker.besiege(); }},
      {"first-epilog", [&] { knocker.repeat_epilog(); }},
      {"secrets", [&] { knocker.print_secrets(); }},
      {"with-key", [&] { knocker.impersonate(words[0], true); }},
      {"without-key", [&] { knocker.impersonate(words[0], false); }}};
  ways.at(words[0])();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "knocker: %s\n", error.what());
  return 1;
}
