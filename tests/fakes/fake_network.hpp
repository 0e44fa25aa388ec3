// A fabric within one process. It delays and reorders frames, and loses those that a test chooses.
//
// Each FakeTransport has the real fabric::Outbox, over a fake provider that never reports a dead
// peer. If the dead peer's address is even, the provider answers EAGAIN for ever. If it is odd, the
// provider accepts operations and never completes them.
#pragma once

#include <map>
#include <random>
#include <set>

#include "bbd/worker/fabric/outbox.hpp"
#include "common/async/clock.hpp"
#include "common/encoding/wire.hpp"

namespace cistern::fakes {

class FakeTransport;

/// What one transport has carried so far.
struct Traffic {
  /// How many frames it has sent and received.
  uint64_t messages = 0;
  /// How many bytes its peers have read from its bulk buffers.
  uint64_t bytes_served = 0;
  /// The peers to which it has sent frames.
  std::set<NodeId> peers{};
};

/// Connects FakeTransports, and must outlive them. To inject faults, replace its functions.
///
/// An *address* is a number that each new transport gets, counting from 1. It is not a NodeId, and
/// a restarted worker has a new one.
struct FakeNetwork {
  explicit FakeNetwork(Clock& its_clock) : clock(its_clock) {}
  FakeNetwork(const FakeNetwork&) = delete;
  FakeNetwork& operator=(const FakeNetwork&) = delete;

  Clock& clock;
  std::mt19937 random{1};
  /// Called with every frame that is sent. If it returns true, the frame is lost.
  std::function<bool(NodeId to, ByteView frame)> loses = [](NodeId, ByteView) { return false; };
  /// While this returns true for an address, that provider answers EAGAIN to all sends and fetches.
  std::function<bool(uint32_t from)> refuses = [](uint32_t) { return false; };
  /// The transports that are open, by address.
  std::map<uint32_t, FakeTransport*> endpoints{};
  uint32_t addresses_issued = 0;
  /// If true, the transports report a guessable memory key, so workers encrypt their bulk data.
  bool has_guessable_key = false;

  /// Returns how long a frame or a fetch takes between two addresses, by default under 100 µs. No
  /// delay means that it is lost. Several mean that a frame is delivered once after each.
  std::function<std::vector<Duration>(uint32_t from, uint32_t to)> delays =
      [this](uint32_t, uint32_t) { return std::vector<Duration>{1us * (random() % 100)}; };
};

/// One member's or external client's endpoint on a FakeNetwork.
class FakeTransport final : public fabric::Transport {
 public:
  explicit FakeTransport(FakeNetwork& network)
      : network_(network),
        address_(++network.addresses_issued),
        outbox_(network.clock, std::bind_front(&FakeTransport::post, this)) {
    network_.endpoints[address_] = this;
  }
  FakeTransport(const FakeTransport&) = delete;
  FakeTransport& operator=(const FakeTransport&) = delete;
  ~FakeTransport() override { close(); }

  /// Stops all sending and receiving, as if the process had died.
  void close() {
    network_.endpoints.erase(address_);
    network_.clock.cancel(retry_);
  }

  [[nodiscard]] Bytes address() const override { return wire::encode(address_); }
  void set_receiver(Receiver receiver) override { receiver_ = std::move(receiver); }
  [[nodiscard]] bool has_guessable_key() const override { return network_.has_guessable_key; }

  Status set_peer(NodeId peer, ByteView address) override {
    outbox_.forget(peer);
    peers_[peer] = wire::Reader(address).next<uint32_t>();
    return kDone;
  }

  void send(NodeId peer, Bytes frame) override {
    invariant(frame.size() <= fabric::kMaxFrameBytes, "a frame fits a slot");
    ++traffic.messages;
    traffic.peers.insert(peer);
    if (!network_.loses(peer, frame)) enqueue(peer, {.frame = std::move(frame)});
  }

  void fetch(NodeId peer, const fabric::Region& region, FetchCallback take) override {
    enqueue(peer, {.region = region, .take = std::move(take)});
  }

  std::optional<fabric::BulkBuffer> allocate_bulk(size_t length) override {
    if (open_bulks_.size() == kBulkBuffers) return {};
    Bytes& memory = open_bulks_[++bulks_made_] = Bytes(length);
    return fabric::BulkBuffer{memory, {bulks_made_, 0, length}};
  }

  void free_bulk(const fabric::Region& region) override { open_bulks_.erase(region.address); }

  /// Returns the transport's address on the FakeNetwork.
  [[nodiscard]] uint32_t number() const { return address_; }
  /// Returns how many bulk buffers are allocated.
  [[nodiscard]] size_t open_bulks() const { return open_bulks_.size(); }
  /// Returns the allocated bulk buffers, which is all that a peer could read by RMA.
  [[nodiscard]] const std::map<uint64_t, Bytes>& bulk_memory() const { return open_bulks_; }

  Traffic traffic;

 private:
  /// How many bulk buffers can be allocated at once. They are few, so that tests run out of them.
  static constexpr size_t kBulkBuffers = 2;

  /// The result of a fetch. It occupies its slot in the outbox until it is destroyed.
  struct Arrived {
    Bytes bytes;
    ByteView view;
    fabric::Outbox::Share share;
  };

  void enqueue(NodeId peer, fabric::Outbox::Operation operation) {
    if (!network_.endpoints.contains(address_)) return;
    outbox_.add(peer, std::move(operation));
    post_waiting();
  }

  void post_waiting() {
    outbox_.post_waiting();
    if (outbox_.is_empty() || retry_ != TimerId{}) return;
    retry_ = network_.clock.after(200ms, [this] {
      retry_ = {};
      post_waiting();
    });
  }

  /// The fake provider. Starts an operation, or returns false for EAGAIN.
  bool post(NodeId peer, fabric::Outbox::Operation& operation, fabric::Outbox::Share share) {
    const uint32_t to = peers_[peer];
    const bool dead = !network_.endpoints.contains(to);
    if (network_.refuses(address_) || (dead && to % 2 == 0)) return false;
    if (dead) {
      never_completed_.push_back(std::move(share));
      return true;
    }
    for (const Duration delay : network_.delays(address_, to)) {
      network_.clock.after(delay, [&endpoints = network_.endpoints, self = address_, to, operation,
                                   share = operation.take ? share : fabric::Outbox::Share{}] {
        if (!endpoints.contains(to)) return;
        Traffic& there = endpoints[to]->traffic;
        there.messages += operation.take ? 0U : 1U;
        there.bytes_served += operation.region.length;
        if (!operation.take) endpoints[to]->receiver_(operation.frame);
        if (operation.take && endpoints.contains(self))
          operation.take(endpoints[to]->read(operation.region, share));
      });
      if (operation.take) break;
    }
    return true;
  }

  [[nodiscard]] fabric::Fetched read(const fabric::Region& region,
                                     const fabric::Outbox::Share& share) const {
    const auto bulk = open_bulks_.find(region.address);
    const auto arrived = std::make_shared<Arrived>(
        Arrived{bulk == open_bulks_.end() ? Bytes(region.length) : bulk->second, {}, share});
    arrived->view = arrived->bytes;
    return {arrived, &arrived->view};
  }

  FakeNetwork& network_;
  uint32_t address_;
  fabric::Outbox outbox_;
  TimerId retry_{};
  std::vector<fabric::Outbox::Share> never_completed_;
  Receiver receiver_;
  std::map<NodeId, uint32_t> peers_;
  std::map<uint64_t, Bytes> open_bulks_;
  uint64_t bulks_made_ = 0;
};

}  // namespace cistern::fakes
