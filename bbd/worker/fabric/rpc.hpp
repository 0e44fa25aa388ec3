// Calls between a buffer's workers.
//
// A handler runs at most once for a call, even if the network repeats it. A call may take as long
// as its handler needs, but a caller that hears nothing asks whether the work goes on, and gives up
// on a peer that does not say so. Only a request that is marked `kRepeatable` is then made again,
// for a while, so that it reaches whoever takes that peer's place. A request that was given up
// never begins after one that was made later, which it might undo.
#pragma once

#include <map>
#include <set>

#include "bbd/worker/fabric/messenger.hpp"
#include "common/async/sync.hpp"
#include "common/control/service.hpp"

namespace cistern::fabric {

/// File data in a reply: a little travels in it, and more is read by RMA.
using BulkData = std::variant<Bytes, BulkHandle>;

/// A reader that has another way waits briefly for a silent peer, and then gets ETIMEDOUT.
enum class Timeout : uint8_t { kShort, kFull };

class Rpc {
 public:
  /// Returns the encoded reply to a request.
  using ExternalHandler = std::function<Task<Bytes>(const ExternalClient&, ByteView)>;

  Rpc(Clock& clock, Transport& transport, NodeId self, uint32_t node_count, Bytes key);

  [[nodiscard]] NodeId self() const { return self_; }
  /// The member that does for this worker what takes a shard or a store: itself, unless it is a
  /// guest.
  [[nodiscard]] NodeId home() const { return NodeId{raw(self_) % node_count_}; }
  [[nodiscard]] uint32_t node_count() const { return node_count_; }
  [[nodiscard]] uint64_t fetched_bytes() const { return messenger_.fetched_bytes(); }
  [[nodiscard]] uint64_t remote_calls() const { return remote_calls_; }
  [[nodiscard]] Epoch epoch() const { return messenger_.membership().epoch; }
  /// From the first join on.
  [[nodiscard]] const MemberInfo& member(NodeId node) const {
    return messenger_.membership().members.at(raw(node));
  }
  [[nodiscard]] bool has_left(NodeId node) const {
    return is_external(node) && !incarnation_of(node);
  }
  /// EIO if `node` may have lost what it was given in `epoch` or later, and had not synced.
  [[nodiscard]] Status check_intact(NodeId node, Epoch epoch) const;
  Service& service() { return service_; }
  [[nodiscard]] const Service& service() const { return service_; }

  /// Calls to a peer whose process was replaced fail at once.
  Status join(const Membership& membership);
  /// Calls to a guest that has left do too. Returns those.
  std::vector<ExternalClient> admit(const ExternalClientList& list);
  /// Has `handler` answer all that guests ask. Without one, they are refused.
  void set_external_handler(ExternalHandler handler) { external_handler_ = std::move(handler); }
  /// When a call last failed or was given up for want of its peer, by Clock::wall_ns.
  [[nodiscard]] int64_t last_outage_ns() const { return last_outage_ns_; }
  /// For file data and large messages. Small requests and replies never wait.
  void limit_rate(uint64_t bytes_per_second) { messenger_.limit_rate(bytes_per_second); }
  /// `observer` runs after each call that this worker has served or made.
  void on_call(std::function<void()> observer) { observer_ = std::move(observer); }

  /// And this one after each that was given up, and again if it is answered after all.
  void on_silence(std::function<void(NodeId)> observer) { silence_observer_ = std::move(observer); }

  /// A call to this worker itself stays off the fabric. EIO if the peer is silent.
  template <class Request>
  auto call(NodeId node, const Request& request) {
    constexpr bool kRepeatable = requires { Request::kRepeatable; };
    return decode_reply<Request>(exchange(node, encode_request(request), kRepeatable));
  }
  /// Name the request first: see common/async/task.hpp.
  template <class Request>
  void call(NodeId node, const Request&& request) = delete;

  /// A call with brief patience.
  template <class Request>
  Async<BulkData> try_call(NodeId peer, const Request& request) {
    static_assert(std::is_same_v<typename Request::Reply, BulkData>);
    return await_bulk_data(peer, encode_request(request));
  }

  /// Calls every member at once, and returns the replies in their order or the first error.
  template <class Request>
  auto call_all(const Request& request) {
    return call_each(everyone(false), request);
  }
  /// The same, and the guests too.
  template <class Request>
  auto call_mounts(const Request& request) {
    return call_each(everyone(true), request);
  }
  template <class Request>
  auto call_external_clients(const Request& request) {
    std::vector<NodeId> external_clients = everyone(true);
    std::erase_if(external_clients, std::not_fn(is_external));
    return call_each(std::move(external_clients), request);
  }

  /// At most kMaxDataBytes.
  Async<BulkData> pack(size_t length, const Messenger::Filler& fill);
  /// The same for bytes that are at hand. They must stay until it returns.
  Async<BulkData> pack(ByteView bytes);
  /// `bulk_data` must outlive the result.
  Async<Fetched> unpack(NodeId sender, const BulkData& bulk_data, Timeout timeout = Timeout::kFull);

 private:
  struct Call {
    Signal answered;
    Instant last_heard;
    std::optional<Result<Bytes>> reply{};
  };

  struct Delivery {
    Signal made;
    std::optional<Result<BulkData>> bulk_data{};
  };

  struct Peer {
    uint64_t calls_made = 0;
    /// The highest number of a call to it that was given up, and the same of its own calls.
    uint64_t given_up = 0;
    uint64_t withdrawn = 0;
    /// Since when it has answered nothing, though asked.
    std::optional<Instant> silent_since{};
    /// The numbers of its calls that have come, as runs from a first to one past the last.
    std::map<uint64_t, uint64_t> taken{};

    /// False for a call that has come before, or too late.
    bool take(uint64_t call);
  };

  template <class T>
  static Task<> assign(T& target, Task<T> task) {
    target = co_await task;
  }

  template <class Request>
  Async<std::vector<typename Request::Reply>> call_each(std::vector<NodeId> nodes,
                                                        const Request& request) {
    std::vector<Result<typename Request::Reply>> results(nodes.size());
    Gate calls(clock_);
    for (size_t index = 0; index < nodes.size(); ++index)
      calls.spawn(assign(results[index], call(nodes[index], request)));
    co_await calls.join();
    std::vector<typename Request::Reply> replies;
    for (auto& result : results) {
      if (!result) co_return result.error();
      replies.push_back(std::move(*result));
    }
    co_return replies;
  }

  [[nodiscard]] std::vector<NodeId> everyone(bool with_external_clients) const;
  /// Differs for each process that a peer has. None if it is no peer.
  [[nodiscard]] std::optional<Epoch> incarnation_of(NodeId peer) const;
  void fail_calls_to(NodeId peer, const Error& error);
  Async<Bytes> exchange(NodeId node, Bytes request, bool repeatable);
  Async<BulkData> await_bulk_data(NodeId peer, Bytes request);
  Task<> ask_for_bulk_data(NodeId peer, Bytes request, std::weak_ptr<Delivery> awaited);
  [[nodiscard]] bool is_suspect(NodeId peer) const;
  Async<Bytes> attempt(NodeId node, ByteView request, Duration timeout);
  void receive(NodeId peer, ByteView message);
  Task<> serve(NodeId peer, uint64_t call, Bytes request);
  Task<Bytes> handle(NodeId peer, ByteView request);

  Clock& clock_;
  NodeId self_;
  uint32_t node_count_;
  Messenger messenger_;
  Service service_;
  ExternalHandler external_handler_;
  int64_t last_outage_ns_ = 0;
  std::function<void()> observer_;
  std::function<void(NodeId)> silence_observer_;
  /// A guest that has left stays here until its last call has ended.
  std::map<NodeId, Peer> peers_;
  uint64_t remote_calls_ = 0;
  std::map<std::pair<NodeId, uint64_t>, Call*> calls_;
  std::set<std::pair<NodeId, uint64_t>> serving_;
};

}  // namespace cistern::fabric
