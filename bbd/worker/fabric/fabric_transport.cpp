#include "bbd/worker/fabric/fabric_transport.hpp"

#include <rdma/fi_rma.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "bbd/worker/fabric/outbox.hpp"
#include "bbd/worker/fabric/routes.hpp"
#include "common/async/sync.hpp"
#include "common/runtime/huge_memory.hpp"
#include "common/runtime/log.hpp"

namespace cistern::fabric {
namespace {

enum class Use : uint8_t { kReceive, kSend, kBulk, kFetch };

struct PoolShape {
  Use use;
  size_t slots;
  size_t slot_bytes;
};

constexpr size_t kReceivesOfRail = 64;

// Bulk buffers and fetches have separate pools, so two nodes that send bulk data to each other
// cannot deadlock.
constexpr std::array<PoolShape, 4> kPools{
    {{Use::kReceive, kMaxRails* kReceivesOfRail, kMaxFrameBytes},
     {Use::kSend, Outbox::kSendSlots, kMaxFrameBytes},
     {Use::kBulk, 32, kMaxBulkBytes},
     {Use::kFetch, Outbox::kFetchSlots, kMaxBulkBytes}}};

constexpr Duration kShortestPoll = 50us;
constexpr Duration kLongestPoll = 10ms;
/// The longest pause between polls of a provider that has no wait descriptor, such as efa before
/// libfabric 2.5.
constexpr Duration kLongestBlindPoll = 500us;
/// How long a route is avoided after a failure. It is less than an operation may wait in the
/// outbox, in case the other routes never connect.
constexpr Duration kAvoidTime = 10s;

constexpr size_t pool_bytes() {
  size_t total = 0;
  for (const PoolShape& pool : kPools) total += pool.slots * pool.slot_bytes;
  return total;
}

/// Registered memory for one operation. The provider owns it from the post to the completion,
/// however long that takes: operations cannot be cancelled.
struct Slot : fi_context2 {
  Use use;
  ByteSpan memory;
  NodeId peer{};
  Outbox::Operation operation{};
  Outbox::Share share{};
  RouteRef route{};
  /// The bytes that a completed fetch has read into `memory`.
  ByteView fetched{};
};

class FabricTransport final : public Transport {
 public:
  explicit FabricTransport(Loop& loop)
      : loop_(loop),
        poll_now_(loop),
        outbox_(loop, std::bind_front(&FabricTransport::post, this)) {}

  Status open(const FabricConfig& config, const std::string& source, FabricUse* used) {
    TRY_LET(rails, open_rails(config, source, memory_->bytes));
    rails_ = std::move(rails);
    has_guessable_key_ = !std::ranges::all_of(rails_, &Endpoint::has_secret_key, &Rail::endpoint);
    ByteSpan rest = memory_->bytes;
    for (const PoolShape& pool : kPools) {
      for (size_t i = 0; i < pool.slots; ++i, rest = rest.subspan(pool.slot_bytes)) {
        slots_.push_back({{}, pool.use, rest.first(pool.slot_bytes)});
        idle_[pool.use].push_back(&slots_.back());
      }
    }
    const FabricUse use = use_of(rails_, config, source);
    log::info("fabric: {}", use.rails);
    if (!use.unused_rdma.empty()) log::warn("fabric: {}", use.unused_rdma);
    if (used != nullptr) *used = use;
    for (const Rail& rail : rails_) detach(drive(rail.endpoint));
    return kDone;
  }

  [[nodiscard]] Bytes address() const override { return address_of(rails_); }
  void set_receiver(Receiver receiver) override { receiver_ = std::move(receiver); }
  [[nodiscard]] bool has_guessable_key() const override { return has_guessable_key_; }

  Status set_peer(NodeId peer, ByteView address) override {
    outbox_.forget(peer);
    auto routes = Routes::make(rails_, address);
    if (!routes) return routes.error().within(fmt::format("worker {}", raw(peer)));
    has_guessable_key_ = has_guessable_key_ || routes->has_guessable_key();
    peers_[peer] = std::move(*routes);
    return kDone;
  }

  void drop_peer(NodeId peer) override {
    outbox_.forget(peer);
    if (auto known = peers_.extract(peer)) known.mapped().remove_from(rails_);
  }

  void send(NodeId peer, Bytes frame) override {
    invariant(frame.size() <= kMaxFrameBytes, "a frame fits a slot");
    enqueue(peer, {.frame = std::move(frame)});
  }

  void fetch(NodeId peer, const Region& region, FetchCallback take) override {
    if (region.length > kMaxBulkBytes) return;
    enqueue(peer, {.region = region, .take = std::move(take)});
  }

  std::optional<BulkBuffer> allocate_bulk(size_t length) override {
    invariant(length <= kMaxBulkBytes, "a bulk buffer fits a slot");
    std::vector<Slot*>& idle = idle_[Use::kBulk];
    if (idle.empty()) return {};
    Slot* slot = idle.back();
    idle.pop_back();
    const auto offset = static_cast<uint64_t>(slot->memory.data() - memory_->bytes.data());
    in_use_[offset] = slot;
    return BulkBuffer{slot->memory.first(length), {offset, rails_.front().endpoint.key(), length}};
  }

  void free_bulk(const Region& region) override {
    idle_[Use::kBulk].push_back(in_use_.extract(region.address).mapped());
  }

 private:
  void enqueue(NodeId peer, Outbox::Operation operation) {
    if (!peers_.contains(peer)) return;
    outbox_.add(peer, std::move(operation));
    post_now();
  }

  void post_now() {
    outbox_.post_waiting();
    for (const Rail& rail : rails_) loop_.interrupt(rail.endpoint.wait_fd);
    poll_now_.notify_all();
  }

  /// Makes progress on one rail for ever. The transport's callbacks are called only from here.
  Task<> drive(const Endpoint& rail) {
    size_t receives = 0;
    for (Duration pause = kShortestPoll;;) {
      while (receives < kReceivesOfRail && post_receive(rail)) ++receives;
      outbox_.post_waiting();
      if (reap(rail, receives)) {
        pause = kShortestPoll;
        co_await yield(loop_);
        continue;
      }
      pause = std::min(2 * pause, kLongestPoll);
      co_await wait_for_work(rail, pause, !outbox_.is_empty() || receives < kReceivesOfRail);
    }
  }

  /// Sleeps until the rail may have work. An operation that the provider refused has no completion
  /// to end the sleep, so with `retry` the sleep lasts at most `pause`.
  Task<> wait_for_work(const Endpoint& rail, Duration pause, bool retry) {
    fid* queue = &rail.completions->fid;
    if (rail.wait_fd < 0) {
      co_await poll_now_.wait_until(loop_.now() + std::min(pause, kLongestBlindPoll));
    } else if (fi_trywait(rail.fabric.get(), &queue, 1) != FI_SUCCESS) {
      co_await yield(loop_);
    } else {
      const Instant deadline = retry ? loop_.now() + pause : Instant::max();
      co_await loop_.wait(rail.wait_fd, Ready::kToRead, deadline);
    }
  }

  bool post_receive(const Endpoint& rail) {
    std::vector<Slot*>& idle = idle_[Use::kReceive];
    if (fi_recv(rail.endpoint.get(), idle.back()->memory.data(), kMaxFrameBytes,
                fi_mr_desc(rail.registration.get()), FI_ADDR_UNSPEC, idle.back()) != 0) {
      return false;
    }
    idle.pop_back();
    return true;
  }

  /// Posts an operation on the best route that accepts it. A rail refuses until it has connected to
  /// the peer, so one that can never connect is skipped here.
  bool post(NodeId peer, Outbox::Operation& operation, Outbox::Share share) {
    std::vector<Slot*>& idle = idle_[operation.take ? Use::kFetch : Use::kSend];
    Slot& slot = *idle.back();
    copy_bytes(operation.frame, slot.memory);
    for (const RouteRef& route : peers_.at(peer).by_preference(loop_.now())) {
      if (!post_on(*route, operation, slot)) continue;
      idle.pop_back();
      slot.peer = peer;
      slot.operation = std::move(operation);
      slot.share = std::move(share);
      slot.route = route;
      return true;
    }
    return false;
  }

  bool post_on(const Route& route, const Outbox::Operation& operation, Slot& slot) {
    const Endpoint& rail = rails_[route.rail].endpoint;
    void* const descriptor = fi_mr_desc(rail.registration.get());
    const Region& region = operation.region;
    const ssize_t error = operation.take
                              ? fi_read(rail.endpoint.get(), slot.memory.data(), region.length,
                                        descriptor, route.peer, route.base + region.address,
                                        region.key ^ route.key_difference, &slot)
                              : fi_send(rail.endpoint.get(), slot.memory.data(),
                                        operation.frame.size(), descriptor, route.peer, &slot);
    return error == 0;
  }

  /// Handles the rail's completions, and returns true if there were any. `receives` counts the
  /// receives that are still posted.
  bool reap(const Endpoint& rail, size_t& receives) {
    std::array<fi_cq_msg_entry, 16> entries{};
    const ssize_t count = fi_cq_read(rail.completions.get(), entries.data(), entries.size());
    if (count == -FI_EAVAIL) {
      fi_cq_err_entry failure{};
      if (fi_cq_readerr(rail.completions.get(), &failure, 0) <= 0) return false;
      log::warn("fabric: an operation failed on {}: {}", rail.info->domain_attr->name,
                fi_strerror(failure.err));
      if (auto* slot = static_cast<Slot*>(failure.op_context)) {
        if (slot->use == Use::kReceive) --receives;
        reroute(*slot);
      }
      return true;
    }
    if (count <= 0) return false;
    for (const fi_cq_msg_entry& entry : std::span(entries).first(static_cast<size_t>(count))) {
      Slot& slot = *static_cast<Slot*>(entry.op_context);
      if (slot.use == Use::kReceive) --receives;
      if (slot.use == Use::kReceive && receiver_) receiver_(slot.memory.first(entry.len));
      slot.use == Use::kFetch ? deliver_fetched(slot) : recycle(slot);
    }
    return true;
  }

  /// An operation that failed gets another try if the peer has a route that has not failed lately.
  void reroute(Slot& slot) {
    const Instant now = loop_.now();
    if (slot.route) slot.route->avoided_until = now + kAvoidTime;
    const auto peer = slot.route ? peers_.find(slot.peer) : peers_.end();
    if (peer != peers_.end() && peer->second.can_reroute(slot.route, now) &&
        ++slot.operation.failures < kMaxRails) {
      outbox_.add(slot.peer, std::move(slot.operation));
    }
    recycle(slot);
  }

  void deliver_fetched(Slot& slot) {
    const auto free_slot = [this, &slot](const ByteView* /*bytes*/) {
      recycle(slot);
      if (!outbox_.is_empty()) post_now();
    };
    slot.route = nullptr;
    slot.fetched = slot.memory.first(slot.operation.region.length);
    std::exchange(slot.operation.take, nullptr)(Fetched(&slot.fetched, free_slot));
  }

  void recycle(Slot& slot) {
    slot.operation = {};
    slot.share = {};
    slot.route = nullptr;
    idle_[slot.use].push_back(&slot);
  }

  using Memory = HugeMemory<pool_bytes()>;

  Loop& loop_;
  Signal poll_now_;
  Outbox outbox_;
  std::unique_ptr<Memory> memory_ = std::make_unique<Memory>();
  std::deque<Slot> slots_;
  std::vector<Rail> rails_;
  std::map<Use, std::vector<Slot*>> idle_;
  std::map<uint64_t, Slot*> in_use_;
  std::map<NodeId, Routes> peers_;
  Receiver receiver_;
  bool has_guessable_key_ = false;
};

}  // namespace

Result<std::unique_ptr<Transport>> open_transport(Loop& loop, const FabricConfig& config,
                                                  const std::string& source_address,
                                                  FabricUse* used) {
  auto transport = std::make_unique<FabricTransport>(loop);
  TRY(transport->open(config, source_address, used));
  return std::unique_ptr<Transport>(std::move(transport));
}

Result<FabricUse> try_fabric(const FabricConfig& config, const std::string& source_address) {
  const auto memory = std::make_unique<HugeMemory<pool_bytes()>>();
  TRY_LET(rails, open_rails(config, source_address, memory->bytes));
  return use_of(rails, config, source_address);
}

}  // namespace cistern::fabric
