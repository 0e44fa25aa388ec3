#include "bbd/worker/fabric/rpc.hpp"

#include "common/base/checksum.hpp"

namespace cistern::fabric {
namespace {

constexpr Duration kProbeInterval = 2s;
/// Long enough for one probe to be answered.
constexpr Duration kShortTimeout = 3s;
constexpr Duration kSilenceTimeout = 30s;
constexpr Duration kRepeatTimeout = 2 * kSilenceTimeout;

struct Envelope {
  enum class Kind : uint8_t { kRequest, kReply, kProbe, kWorking };

  Kind kind = Kind::kRequest;
  uint64_t call = 0;
  ByteView body{};
  /// Only in a request: the sender's Peer::given_up.
  uint64_t given_up = 0;
};

constexpr size_t kMaxBodyBytes = kMaxBulkBytes - sizeof(Envelope);
constexpr size_t kMaxInlineDataBytes = kMaxFrameBytes / 2;

Bytes encode_envelope(Envelope::Kind kind, uint64_t call, ByteView body = {},
                      uint64_t given_up = 0) {
  return wire::encode(Envelope{kind, call, body, given_up});
}

Async<std::optional<uint32_t>> fill_with(ThreadPool& lanes, ByteView bytes, ByteSpan into) {
  const uint32_t checksum = co_await lanes.run([&] {
    copy_bytes(bytes, into);
    return crc32c(into);
  });
  co_return std::optional(checksum);
}

}  // namespace

Rpc::Rpc(Clock& clock, ThreadPool& lanes, Transport& transport, NodeId self, uint32_t node_count,
         Bytes key)
    : clock_(clock),
      lanes_(lanes),
      self_(self),
      node_count_(node_count),
      messenger_(clock, lanes, transport, self, std::move(key),
                 [this](NodeId peer, ByteView message) { receive(peer, message); }) {
  // Call numbers start above any that an earlier process of this member can have used.
  for (uint32_t node = 0; node < node_count; ++node)
    peers_[NodeId{node}] = {static_cast<uint64_t>(clock.wall_ns())};
}

Status Rpc::join(const Membership& membership) {
  TRY_LET(replaced, messenger_.join(membership));
  for (const NodeId peer : replaced) {
    peers_[peer].silent_since.reset();
    peers_[peer].given_up_by_peer = 0;  // The new process numbers its calls afresh.
    fail_calls_to(peer, fail(EIO, "worker {} of the buffer was restarted", raw(peer)));
  }
  return kDone;
}

std::vector<ExternalClient> Rpc::admit(const ExternalClientList& list) {
  std::vector<ExternalClient> gone = messenger_.admit(list);
  for (const ExternalClient& client : list.external_clients)
    peers_.try_emplace(client.node, Peer{static_cast<uint64_t>(clock_.wall_ns())});
  for (const ExternalClient& client : gone)
    fail_calls_to(client.node, fail(EIO, "job {} has left the buffer", client.job.job));
  std::erase_if(peers_, [this](const auto& entry) {
    const auto call = calls_.lower_bound({entry.first, 0});
    return has_left(entry.first) && (call == calls_.end() || call->first.first != entry.first);
  });
  return gone;
}

void Rpc::fail_calls_to(NodeId peer, const Error& error) {
  for (const auto& [id, call] : calls_) {
    if (id.first != peer || call->reply) continue;
    call->reply = error;
    last_outage_ns_ = clock_.wall_ns();
    call->answered.notify_all();
  }
}

std::vector<NodeId> Rpc::all_nodes(bool with_external_clients) const {
  std::vector<NodeId> nodes;
  for (const auto& [node, peer] : peers_) {
    if (!is_external(node) || (with_external_clients && incarnation_of(node)))
      nodes.push_back(node);
  }
  return nodes;
}

std::optional<Epoch> Rpc::incarnation_of(NodeId peer) const {
  if (!is_external(peer)) return member(peer).since;
  return messenger_.external_clients().contains(peer) ? std::optional(Epoch{}) : std::nullopt;
}

Status Rpc::check_intact(NodeId node, Epoch epoch) const {
  if (member(node).intact_since <= epoch) return kDone;
  return fail(EIO, "worker {} of the buffer lost what had not been synced", raw(node));
}

Async<BulkData> Rpc::pack(size_t length, const Messenger::Filler& fill) {
  if (length > kMaxDataBytes) co_return fail(EMSGSIZE);
  if (length > kMaxInlineDataBytes) {
    CO_TRY_LET(handle, co_await messenger_.allocate_bulk(length, fill));
    co_return BulkData(handle);
  }
  if (const Duration delay = messenger_.pace(length); delay > 0s) co_await sleep_for(clock_, delay);
  Bytes bytes(length);
  CO_TRY(co_await fill(bytes));
  co_return BulkData(std::move(bytes));
}

Async<BulkData> Rpc::pack(ByteView bytes) {
  const Messenger::Filler fill = std::bind_front(fill_with, std::ref(lanes_), bytes);
  co_return co_await pack(bytes.size(), fill);
}

Async<Fetched> Rpc::unpack(NodeId sender, const BulkData& bulk_data, Timeout timeout) {
  if (const auto* bytes = std::get_if<Bytes>(&bulk_data))
    co_return std::make_shared<const ByteView>(*bytes);
  struct PendingFetch {
    Signal signal;
    Fetched bytes{};
  };
  // A read cannot be cancelled, so it may complete when nobody waits for it any more.
  const auto pending = std::make_shared<PendingFetch>(PendingFetch{Signal(clock_)});
  messenger_.fetch(sender, std::get<BulkHandle>(bulk_data),
                   [awaited = std::weak_ptr(pending)](Fetched bytes) {
                     if (const auto waiting = awaited.lock()) {
                       waiting->bytes = std::move(bytes);
                       waiting->signal.notify_all();
                     }
                   });
  const bool is_short = timeout == Timeout::kShort;
  co_await pending->signal.wait_until(clock_.now() + (is_short ? kShortTimeout : kSilenceTimeout));
  if (pending->bytes) co_return std::move(pending->bytes);
  last_outage_ns_ = clock_.wall_ns();
  co_return fail(is_short ? ETIMEDOUT : EIO, "data from worker {} of the buffer did not arrive",
                 raw(sender));
}

Async<> Rpc::unpack_into(NodeId sender, const BulkData& bulk_data, std::span<const ByteSpan> into,
                         Timeout timeout) {
  CO_TRY_LET(bytes, co_await unpack(sender, bulk_data, timeout));
  const auto scatter = [&]() -> Status {
    ByteView rest = *bytes;
    for (const ByteSpan part : into) {
      if (rest.size() < part.size()) return fail(EBADMSG);
      copy_bytes(rest.first(part.size()), part);
      rest = rest.subspan(part.size());
    }
    return rest.empty() ? Status(kDone) : fail(EBADMSG);
  };
  if (std::holds_alternative<Bytes>(bulk_data)) co_return scatter();
  co_return co_await lanes_.run(scatter);
}

Async<Bytes> Rpc::exchange(NodeId node, Bytes request, bool repeatable) {
  if (request.size() > kMaxBodyBytes) co_return fail(EMSGSIZE);
  if (!incarnation_of(node)) co_return fail(EIO, "a job has left the buffer");
  // The timeout runs from when the peer fell silent, so that each new call does not wait for all of
  // it again.
  const Instant start = peers_.at(node).silent_since.value_or(clock_.now());
  const Instant deadline = start + (repeatable ? kRepeatTimeout : kSilenceTimeout);
  for (;;) {
    const std::optional<Epoch> incarnation = incarnation_of(node);
    auto reply = co_await attempt(
        node, request, std::clamp(deadline - clock_.now(), 2 * kProbeInterval, kSilenceTimeout));
    if (reply || !repeatable || !incarnation_of(node) ||
        (clock_.now() >= deadline && incarnation_of(node) == incarnation)) {
      co_return std::move(reply);
    }
  }
}

Async<BulkData> Rpc::await_bulk_data(NodeId peer, Bytes request) {
  if (request.size() > kMaxBodyBytes) co_return fail(EMSGSIZE);
  // Fail at once only if another call is probing the silent peer. Otherwise the peer may have come
  // back unnoticed.
  const auto other = calls_.lower_bound({peer, 0});
  if (is_suspect(peer) && other != calls_.end() && other->first.first == peer)
    co_return fail(ETIMEDOUT);
  const auto pending = std::make_shared<PendingReply>(PendingReply{Signal(clock_)});
  detach(request_bulk_data(peer, std::move(request), pending));
  for (bool first = true; !pending->bulk_data && (first || !is_suspect(peer)); first = false)
    co_await pending->arrived.wait_until(clock_.now() + 1s);
  co_return std::move(pending->bulk_data).value_or(fail(ETIMEDOUT));
}

/// This task outlives a caller that gives up, so that it can decline a late reply. The peer has few
/// bulk buffers, and would otherwise keep this one for 30 s.
Task<> Rpc::request_bulk_data(NodeId peer, Bytes request, std::weak_ptr<PendingReply> awaited) {
  const Result<Bytes> reply = co_await attempt(peer, request, kSilenceTimeout);
  Result<BulkData> bulk_data = fail(ETIMEDOUT);
  if (reply) {
    auto decoded = wire::decode<Result<BulkData>>(*reply);
    bulk_data = decoded ? std::move(*decoded) : decoded.error();
  }
  if (const auto pending = awaited.lock()) {
    pending->bulk_data = std::move(bulk_data);
    pending->arrived.notify_all();
  } else if (bulk_data && std::holds_alternative<BulkHandle>(*bulk_data)) {
    messenger_.release_remote(peer, std::get<BulkHandle>(*bulk_data));
  }
}

bool Rpc::is_suspect(NodeId peer) const {
  const std::optional<Instant> since = peers_.at(peer).silent_since;
  return since && clock_.now() - *since > kShortTimeout;
}

Async<Bytes> Rpc::attempt(NodeId node, ByteView request, Duration timeout) {
  ++remote_calls_;
  Peer& peer = peers_.at(node);
  const uint64_t id = ++peer.last_call;
  Call call{Signal(clock_), clock_.now()};
  calls_[{node, id}] = &call;
  if (!peer.silent_since) peer.silent_since = clock_.now();
  messenger_.send(node, encode_envelope(Envelope::Kind::kRequest, id, request, peer.given_up));
  while (!call.reply && clock_.now() - call.last_heard <= timeout) {
    co_await call.answered.wait_until(clock_.now() + kProbeInterval);
    if (call.reply) break;
    if (!peer.silent_since) peer.silent_since = clock_.now();
    messenger_.send(node, encode_envelope(Envelope::Kind::kProbe, id));
  }
  calls_.erase({node, id});
  if (observer_) observer_();
  if (call.reply) co_return std::move(*call.reply);
  peer.given_up = std::max(peer.given_up, id);
  last_outage_ns_ = clock_.wall_ns();
  if (silence_observer_) silence_observer_(node);
  co_return fail(EIO, "worker {} of the buffer does not answer", raw(node));
}

void Rpc::receive(NodeId peer, ByteView message) {
  const auto envelope = wire::decode<Envelope>(message);
  if (!envelope || !incarnation_of(peer)) return;  // It may have left during a bulk transfer.
  Peer& sender = peers_.at(peer);
  sender.silent_since.reset();
  if (envelope->kind == Envelope::Kind::kRequest) {
    sender.given_up_by_peer = std::max(sender.given_up_by_peer, envelope->given_up);
    if (!sender.accept(envelope->call)) return;
    detach(serve(peer, envelope->call, copy_of(envelope->body)));
  } else if (envelope->kind == Envelope::Kind::kProbe) {
    if (!serving_.contains({peer, envelope->call})) return;
    messenger_.send(peer, encode_envelope(Envelope::Kind::kWorking, envelope->call));
  } else if (const auto found = calls_.find({peer, envelope->call}); found != calls_.end()) {
    Call& call = *found->second;
    call.last_heard = clock_.now();
    if (envelope->kind != Envelope::Kind::kReply) return;
    call.reply = copy_of(envelope->body);
    call.answered.notify_all();
  } else if (envelope->kind == Envelope::Kind::kReply && silence_observer_) {
    silence_observer_(peer);
  }
}

bool Rpc::Peer::accept(uint64_t call) {
  if (call <= given_up_by_peer) return false;
  const auto after = received.upper_bound(call);
  auto run = after == received.begin() ? received.end() : std::prev(after);
  if (run != received.end() && call < run->second) return false;
  if (run == received.end() || run->second != call) run = received.emplace(call, call).first;
  run->second = call + 1;
  if (after != received.end() && after->first == run->second)
    run->second = received.extract(after).mapped();
  return true;
}

Task<> Rpc::serve(NodeId peer, uint64_t call, Bytes request) {
  serving_.emplace(peer, call);
  Bytes reply = co_await handle(peer, request);
  serving_.erase({peer, call});
  if (reply.size() > kMaxBodyBytes) reply = encode_failure(fail(EMSGSIZE));
  messenger_.send(peer, encode_envelope(Envelope::Kind::kReply, call, reply));
}

Task<Bytes> Rpc::handle(NodeId peer, ByteView request) {
  Bytes reply;
  if (!is_external(peer)) {
    Caller anonymous;
    reply = co_await service_.handle(request, anonymous);
  } else if (external_handler_ && incarnation_of(peer)) {
    const ExternalClient client = messenger_.external_clients().at(peer);
    reply = co_await external_handler_(client, request);
  } else {
    reply = encode_failure(fail(EPERM));
  }
  if (observer_) observer_();
  co_return reply;
}

}  // namespace cistern::fabric
