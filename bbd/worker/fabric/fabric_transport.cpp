#include "bbd/worker/fabric/fabric_transport.hpp"

#include <poll.h>
#include <rdma/fi_rma.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "bbd/worker/fabric/outbox.hpp"
#include "bbd/worker/fabric/routes.hpp"
#include "common/runtime/log.hpp"
#include "common/system/huge_memory.hpp"
#include "common/system/posix.hpp"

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
  /// The bytes that a completed receive or fetch has put in `memory`.
  ByteView arrived{};
};

/// A provider such as tcp copies the bytes of an RMA read while it is polled, so the polling has a
/// thread of its own. That thread takes the event loop's place for the callbacks.
class FabricTransport final : public Transport {
 public:
  explicit FabricTransport(Loop& loop)
      : loop_(loop), outbox_(loop, std::bind_front(&FabricTransport::post, this)) {}
  FabricTransport(const FabricTransport&) = delete;
  FabricTransport& operator=(const FabricTransport&) = delete;
  ~FabricTransport() override {
    stopping_ = true;
    wake();
    if (thread_.joinable()) thread_.join();
  }

  Status open(const FabricConfig& config, const std::string& source, FabricUse* used) {
    TRY_LET(rails, open_rails(config, source, memory_->bytes));
    rails_ = std::move(rails);
    has_guessable_key_ = !std::ranges::all_of(rails_, &Endpoint::has_secret_key, &Rail::endpoint);
    ByteSpan rest = memory_->bytes;
    for (const PoolShape& pool : kPools) {
      for (size_t i = 0; i < pool.slots; ++i, rest = rest.subspan(pool.slot_bytes)) {
        slots_.push_back({{}, pool.use, rest.first(pool.slot_bytes)});
        idle(pool.use).push_back(&slots_.back());
      }
    }
    const FabricUse use = use_of(rails_, config, source);
    log::info("fabric: {}", use.rails);
    if (!use.unused_rdma.empty()) log::warn("fabric: {}", use.unused_rdma);
    if (used != nullptr) *used = use;
    if (!wakeup_) return fail_errno("cannot make an eventfd");
    receives_.resize(rails_.size());
    thread_ = std::thread(&FabricTransport::drive, this);
    return kDone;
  }

  [[nodiscard]] Bytes address() const override { return address_of(rails_); }
  void set_receiver(Receiver receiver) override { receiver_ = std::move(receiver); }
  [[nodiscard]] bool has_guessable_key() const override { return has_guessable_key_; }

  Status set_peer(NodeId peer, ByteView address) override {
    const std::scoped_lock lock(mutex_);
    if (run_deferred()) wake();
    outbox_.forget(peer);
    auto routes = Routes::make(rails_, address);
    if (!routes) return routes.error().within(fmt::format("worker {}", raw(peer)));
    has_guessable_key_ = has_guessable_key_ || routes->has_guessable_key();
    peers_[peer] = std::move(*routes);
    return kDone;
  }

  void drop_peer(NodeId peer) override {
    const std::scoped_lock lock(mutex_);
    if (run_deferred()) wake();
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
    if (idle(Use::kBulk).empty()) return {};
    Slot* slot = idle(Use::kBulk).back();
    idle(Use::kBulk).pop_back();
    const auto offset = static_cast<uint64_t>(slot->memory.data() - memory_->bytes.data());
    in_use_[offset] = slot;
    return BulkBuffer{slot->memory.first(length), {offset, rails_.front().endpoint.key(), length}};
  }

  void free_bulk(const Region& region) override {
    idle(Use::kBulk).push_back(in_use_.extract(region.address).mapped());
  }

 private:
  std::vector<Slot*>& idle(Use use) { return idle_.at(raw(use)); }

  void enqueue(NodeId peer, Outbox::Operation operation) {
    defer([this, peer, operation = std::move(operation)]() mutable {
      if (peers_.contains(peer)) outbox_.add(peer, std::move(operation));
      return true;
    });
  }

  /// Runs `action` under the mutex: after this turn of the event loop if the mutex is free then,
  /// and otherwise on the transport's thread. So the event loop never waits while the provider
  /// copies. `action` returns whether it has given the provider something to do.
  void defer(std::function<bool()> action) {
    {
      const std::scoped_lock lock(deferring_);
      deferred_.push_back(std::move(action));
    }
    loop_.after_turn([this] {
      if (const std::unique_lock lock(mutex_, std::try_to_lock); lock && !run_deferred()) return;
      if (std::this_thread::get_id() != thread_.get_id()) wake();
    });
  }

  bool run_deferred() {
    std::vector<std::function<bool()>> actions;
    {
      const std::scoped_lock lock(deferring_);
      actions.swap(deferred_);
    }
    bool has_work = false;
    for (const auto& action : actions) has_work = action() || has_work;
    outbox_.post_waiting();
    return has_work;
  }

  void wake() const { ::eventfd_write(wakeup_.get(), 1); }

  /// The body of the transport's thread. The callbacks are called only from here.
  void drive() {
    std::vector<Slot*> arrived;
    for (Duration pause = kShortestPoll; !stopping_;) {
      std::unique_lock lock(mutex_);
      run_deferred();
      bool progressed = false;
      for (size_t rail = 0; rail < rails_.size(); ++rail) {
        while (receives_[rail] < kReceivesOfRail && post_receive(rails_[rail].endpoint))
          ++receives_[rail];
        progressed = reap(rails_[rail].endpoint, receives_[rail], arrived) || progressed;
      }
      pause = progressed ? kShortestPoll : std::min(2 * pause, kLongestPoll);
      if (!progressed) wait_for_work(lock, pause);
      if (arrived.empty()) continue;
      lock.unlock();
      loop_.run_inline([&] { deliver(arrived); }, [] { return false; });
      lock.lock();
      for (Slot* slot : arrived) recycle(*slot);
      arrived.clear();
    }
  }

  /// Releases the lock, and sleeps until a rail may have work. An operation that the provider
  /// refused has no completion to end the sleep, which then lasts at most `pause`.
  void wait_for_work(std::unique_lock<std::mutex>& lock, Duration pause) {
    std::vector<pollfd> watched{{wakeup_.get(), POLLIN, 0}};
    bool retry = !outbox_.is_empty() || std::ranges::min(receives_) < kReceivesOfRail;
    for (const Rail& rail : rails_) {
      fid* queue = &rail.endpoint.completions->fid;
      if (rail.endpoint.wait_fd < 0) {
        pause = std::min(pause, kLongestBlindPoll);
        retry = true;
      } else if (fi_trywait(rail.endpoint.fabric.get(), &queue, 1) == FI_SUCCESS) {
        watched.push_back({rail.endpoint.wait_fd, POLLIN, 0});
      } else {
        return;
      }
    }
    lock.unlock();
    const timespec timeout = to_timespec(pause.count());
    ::ppoll(watched.data(), watched.size(), retry ? &timeout : nullptr, nullptr);
    eventfd_t wakeups = 0;
    if (watched.front().revents != 0) ::eventfd_read(wakeup_.get(), &wakeups);
  }

  bool post_receive(const Endpoint& rail) {
    Slot* slot = idle(Use::kReceive).back();
    if (fi_recv(rail.endpoint.get(), slot->memory.data(), kMaxFrameBytes,
                fi_mr_desc(rail.registration.get()), FI_ADDR_UNSPEC, slot) != 0) {
      return false;
    }
    idle(Use::kReceive).pop_back();
    return true;
  }

  /// Posts an operation on the best route that accepts it. A rail refuses until it has connected to
  /// the peer, so one that can never connect is skipped here.
  bool post(NodeId peer, Outbox::Operation& operation, Outbox::Share share) {
    Slot& slot = *idle(operation.take ? Use::kFetch : Use::kSend).back();
    copy_bytes(operation.frame, slot.memory);
    for (const RouteRef& route : peers_.at(peer).by_preference(loop_.now())) {
      if (!post_on(*route, operation, slot)) continue;
      idle(slot.use).pop_back();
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
  /// receives that are still posted. The slots with frames or fetched bytes are added to `arrived`.
  bool reap(const Endpoint& rail, size_t& receives, std::vector<Slot*>& arrived) {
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
      slot.route = nullptr;
      slot.arrived =
          slot.memory.first(slot.use == Use::kReceive ? entry.len : slot.operation.region.length);
      slot.use == Use::kSend ? recycle(slot) : arrived.push_back(&slot);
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

  /// Calls the callbacks. Takes the fetches out of `arrived`, since their slots stay in use.
  void deliver(std::vector<Slot*>& arrived) {
    std::erase_if(arrived, [this](Slot* slot) {
      if (slot->use == Use::kReceive) {
        if (receiver_) receiver_(slot->arrived);
        return false;
      }
      const auto free_slot = [this, slot](const ByteView* /*bytes*/) {
        defer([this, slot] {
          recycle(*slot);
          return !outbox_.is_empty();
        });
      };
      std::exchange(slot->operation.take, nullptr)(Fetched(&slot->arrived, free_slot));
      return true;
    });
  }

  void recycle(Slot& slot) {
    slot.operation = {};
    slot.share = {};
    slot.route = nullptr;
    idle(slot.use).push_back(&slot);
  }

  using Memory = HugeMemory<pool_bytes()>;

  Loop& loop_;
  std::unique_ptr<Memory> memory_ = std::make_unique<Memory>();
  std::deque<Slot> slots_;
  /// These, and the idle bulk buffers, are used only on the event loop.
  std::map<uint64_t, Slot*> in_use_;
  Receiver receiver_;
  bool has_guessable_key_ = false;

  /// Guards the provider, and the members up to the next mutex. Its holder never takes the loop's.
  std::mutex mutex_;
  std::vector<Rail> rails_;
  /// How many receives each rail has posted.
  std::vector<size_t> receives_;
  std::array<std::vector<Slot*>, kPools.size()> idle_;
  std::map<NodeId, Routes> peers_;
  Outbox outbox_;

  std::mutex deferring_;
  std::vector<std::function<bool()>> deferred_;
  Fd wakeup_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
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
