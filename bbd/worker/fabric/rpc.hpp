// Remote procedure calls between a buffer's workers. common/control/service.hpp says what a request
// is.
//
// A handler runs at most once for a call, even if the network duplicates the request. A call may
// take as long as its handler needs. Every 2 s the caller sends a probe, which the peer answers
// while the handler runs, and after 30 s without an answer the caller gives up.
//
// Only a request that declares `kRepeatable` is then sent again, for up to 60 s in all, so that it
// reaches the process that replaces the peer. A request that was given up never starts after one
// that was sent later, which it might undo.
#pragma once

#include <map>
#include <set>

#include "bbd/worker/fabric/messenger.hpp"
#include "common/async/sync.hpp"
#include "common/control/service.hpp"

namespace cistern::fabric {

/// File data in a request or a reply. Up to 8 KiB travels inline. For more, the message has a
/// handle, and the receiver reads the bytes by RMA. See Rpc::pack and Rpc::unpack.
using BulkData = std::variant<Bytes, BulkHandle>;

inline size_t length_of(const BulkData& bulk_data) {
  const auto* bytes = std::get_if<Bytes>(&bulk_data);
  return bytes != nullptr ? bytes->size() : std::get<BulkHandle>(bulk_data).region.length;
}

/// How long to wait for a silent peer. kShort fails with ETIMEDOUT after about 3 s, and is for a
/// reader that can get the bytes elsewhere. kFull fails with EIO after 30 s.
enum class Timeout : uint8_t { kShort, kFull };

/// Each member's worker::Engine owns one, and so does each external client of a persistent buffer.
class Rpc {
 public:
  /// Serves an external client's encoded request, and returns the encoded reply.
  using ExternalHandler = std::function<Task<Bytes>(const ExternalClient&, ByteView)>;

  /// `lanes` copy and checksum the bulk data.
  Rpc(Clock& clock, ThreadPool& lanes, Transport& transport, NodeId self, uint32_t node_count,
      Bytes key);

  [[nodiscard]] NodeId self() const { return self_; }
  [[nodiscard]] ThreadPool& lanes() const { return lanes_; }
  /// The member that this worker uses when it needs a shard or a store of its own. For a member
  /// that is itself. External clients have neither, and are spread over the members.
  [[nodiscard]] NodeId home() const { return NodeId{raw(self_) % node_count_}; }
  /// The number of members. External clients are not counted.
  [[nodiscard]] uint32_t node_count() const { return node_count_; }
  [[nodiscard]] uint64_t fetched_bytes() const { return messenger_.fetched_bytes(); }
  [[nodiscard]] uint64_t remote_calls() const { return remote_calls_; }
  /// The current epoch, or Epoch{} before the first join().
  [[nodiscard]] Epoch epoch() const { return messenger_.membership().epoch; }
  /// What the current membership says of a member. Call it only after the first join().
  [[nodiscard]] const MemberInfo& member(NodeId node) const {
    return messenger_.membership().members.at(raw(node));
  }
  /// True if `node` is an external client that is no longer admitted.
  [[nodiscard]] bool has_left(NodeId node) const {
    return is_external(node) && !incarnation_of(node);
  }
  /// EIO if `node` has rebooted or failed over after `epoch`, and so may have lost what it had been
  /// given and had not synced.
  [[nodiscard]] Status check_intact(NodeId node, Epoch epoch) const;
  /// The handlers of the requests that this worker serves. Each layer adds its own.
  Service& service() { return service_; }
  [[nodiscard]] const Service& service() const { return service_; }

  /// Enters a new epoch. Calls in flight to a peer whose process has been replaced fail at once
  /// with EIO, or are sent again if they are repeatable.
  Status join(const Membership& membership);
  /// Sets the external clients of a persistent buffer, and returns those that have left. Calls in
  /// flight to those fail at once with EIO.
  std::vector<ExternalClient> admit(const ExternalClientList& list);
  /// Has `handler` serve all requests from external clients. Without one, those fail with EPERM.
  void set_external_handler(ExternalHandler handler) { external_handler_ = std::move(handler); }
  /// When a call or a fetch last failed because its peer was silent, replaced or gone, by
  /// Clock::wall_ns. 0 if that has never happened.
  [[nodiscard]] int64_t last_outage_ns() const { return last_outage_ns_; }
  /// Limits the rate at which file data and large messages are sent. Small requests and replies
  /// never wait.
  void limit_rate(uint64_t bytes_per_second) { messenger_.limit_rate(bytes_per_second); }
  /// `observer` runs after each call that this worker has served or made.
  void on_call(std::function<void()> observer) { observer_ = std::move(observer); }

  /// `observer` runs with the peer's id each time a call is given up, and again if that call's
  /// reply arrives after all.
  void on_silence(std::function<void(NodeId)> observer) { silence_observer_ = std::move(observer); }

  /// Sends a request to `node`, and returns its reply as an Async<Request::Reply>. A call to this
  /// worker itself is neither encoded nor sent. EIO if the peer is silent.
  template <class Request>
  auto call(NodeId node, const Request& request) {
    if (node == self_) return call_self(request);
    constexpr bool kRepeatable = requires { Request::kRepeatable; };
    return decode_reply<Request>(exchange(node, encode_request(request), kRepeatable));
  }
  /// Forbids a temporary as the request. Put it in a named variable: common/async/task.hpp says
  /// why.
  template <class Request>
  void call(NodeId node, const Request&& request) = delete;

  /// Calls another worker for file data with Timeout::kShort. The request is never sent again.
  template <class Request>
  Async<BulkData> try_call(NodeId peer, const Request& request) {
    static_assert(std::is_same_v<typename Request::Reply, BulkData>);
    return await_bulk_data(peer, encode_request(request));
  }

  /// Calls every member at once, including this one. Returns the replies in the members' order, or
  /// the first error.
  template <class Request>
  auto call_all(const Request& request) {
    return call_each(all_nodes(false), request);
  }
  /// Does what call_all does, but for all that may have the buffer mounted: the members and the
  /// external clients.
  template <class Request>
  auto call_members_and_clients(const Request& request) {
    return call_each(all_nodes(true), request);
  }
  /// Does what call_all does, but for the external clients alone.
  template <class Request>
  auto call_external_clients(const Request& request) {
    std::vector<NodeId> external_clients = all_nodes(true);
    std::erase_if(external_clients, std::not_fn(is_external));
    return call_each(std::move(external_clients), request);
  }

  /// Makes a BulkData of `length` bytes, which `fill` writes in place. EMSGSIZE if that is more
  /// than kMaxDataBytes.
  Async<BulkData> pack(size_t length, const Messenger::Filler& fill);
  /// Makes a BulkData from a copy of `bytes`, which must stay valid until the task ends.
  Async<BulkData> pack(ByteView bytes);
  /// Returns the bytes of a BulkData that `sender` packed, and reads them by RMA if they are not
  /// inline. `bulk_data` must outlive the result.
  Async<Fetched> unpack(NodeId sender, const BulkData& bulk_data, Timeout timeout = Timeout::kFull);
  /// Unpacks, and copies the bytes to the parts of `into` in turn. EBADMSG if their lengths differ.
  Async<> unpack_into(NodeId sender, const BulkData& bulk_data, std::span<const ByteSpan> into,
                      Timeout timeout);

 private:
  /// A call that this worker has made, and that waits for its reply.
  struct Call {
    Signal answered;
    Instant last_heard;
    std::optional<Result<Bytes>> reply{};
  };

  /// Where the reply to a try_call is put, if its caller is still waiting.
  struct PendingReply {
    Signal arrived;
    std::optional<Result<BulkData>> bulk_data{};
  };

  struct Peer {
    /// The number of the last call to the peer.
    uint64_t last_call = 0;
    /// The highest number of a call to the peer that this worker has given up. Each request carries
    /// it.
    uint64_t given_up = 0;
    /// The highest number of a call that the peer says it has given up. Requests up to that number
    /// are dropped.
    uint64_t given_up_by_peer = 0;
    /// When the first request or probe was sent after the peer was last heard from. Empty if none
    /// has been.
    std::optional<Instant> silent_since{};
    /// The numbers of the calls received from the peer, as ranges from the first to one past the
    /// last.
    std::map<uint64_t, uint64_t> received{};

    /// Records that a call has arrived. Returns false if it is a duplicate, or has been given up.
    bool accept(uint64_t call);
  };

  template <class Request>
  Async<typename Request::Reply> call_self(Request request) {
    auto reply = co_await service_.call(request);
    if (observer_) observer_();
    co_return std::move(reply);
  }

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

  [[nodiscard]] std::vector<NodeId> all_nodes(bool with_external_clients) const;
  /// Returns a value that differs for each process of a peer, or nothing for an external client
  /// that has left.
  [[nodiscard]] std::optional<Epoch> incarnation_of(NodeId peer) const;
  void fail_calls_to(NodeId peer, const Error& error);
  Async<Bytes> exchange(NodeId node, Bytes request, bool repeatable);
  Async<BulkData> await_bulk_data(NodeId peer, Bytes request);
  Task<> request_bulk_data(NodeId peer, Bytes request, std::weak_ptr<PendingReply> awaited);
  /// True if the peer has been silent for longer than the short timeout.
  [[nodiscard]] bool is_suspect(NodeId peer) const;
  Async<Bytes> attempt(NodeId node, ByteView request, Duration timeout);
  void receive(NodeId peer, ByteView message);
  Task<> serve(NodeId peer, uint64_t call, Bytes request);
  Task<Bytes> handle(NodeId peer, ByteView request);

  Clock& clock_;
  ThreadPool& lanes_;
  NodeId self_;
  uint32_t node_count_;
  Messenger messenger_;
  Service service_;
  ExternalHandler external_handler_;
  int64_t last_outage_ns_ = 0;
  std::function<void()> observer_;
  std::function<void(NodeId)> silence_observer_;
  /// The members and the external clients. A client that has left stays here while a call to it is
  /// in flight.
  std::map<NodeId, Peer> peers_;
  uint64_t remote_calls_ = 0;
  /// This worker's calls in flight, by peer and number.
  std::map<std::pair<NodeId, uint64_t>, Call*> calls_;
  /// The peers' calls whose handlers are running here.
  std::set<std::pair<NodeId, uint64_t>> serving_;
};

}  // namespace cistern::fabric
