#include "bbd/worker/fabric/messenger.hpp"

#include <sodium.h>

#include <array>

#include "bbd/worker/fabric/cipher.hpp"
#include "bbd/worker/fabric/derived_keys.hpp"
#include "common/base/checksum.hpp"
#include "common/control/socket.hpp"
#include "common/encoding/wire.hpp"
#include "common/runtime/log.hpp"

namespace cistern::fabric {
namespace {

constexpr size_t kMaxInlineBytes = kMaxFrameBytes - 256;
constexpr size_t kMaxEarlyFrames = 1024;
constexpr Duration kBulkTimeout = 30s;
constexpr Duration kBurst = 10ms;

using Mac = std::array<unsigned char, crypto_generichash_BYTES_MIN>;

/// Keyed BLAKE2b.
Mac mac_of(ByteView bytes, ByteView key) {
  Mac mac{};
  crypto_generichash(mac.data(), mac.size(), reinterpret_cast<const unsigned char*>(bytes.data()),
                     bytes.size(), reinterpret_cast<const unsigned char*>(key.data()), key.size());
  return mac;
}

/// A frame's first fields, which are never encrypted.
struct Heading {
  uint16_t version = kProtocolVersion;
  bool is_encrypted = false;
  NodeId sender{};
};

/// Encrypts or decrypts a sealed frame.
void apply_frame_cipher(ByteView key, const Heading& heading, ByteSpan sealed) {
  const ByteSpan text =
      sealed.first(sealed.size() - sizeof(Mac)).subspan(wire::encode(heading).size());
  apply_cipher(derive_key(key, bytes_of("cistern: frames")), sealed.last(sizeof(Mac)), text, text);
}

/// The result keeps the place in which they arrived, so that it is as scarce.
Fetched decrypted(ByteView key, Fetched arrived) {
  struct Plain {
    Fetched arrived;
    Bytes bytes;
    ByteView view;
  };
  const size_t length = arrived->size();
  const auto plain = std::make_shared<Plain>(Plain{std::move(arrived), Bytes(length), {}});
  apply_cipher(key, {}, *plain->arrived, plain->bytes);
  plain->view = plain->bytes;
  return {plain, &plain->view};
}

}  // namespace

struct Messenger::Frame {
  enum class Kind : uint8_t { kMessage, kBulkHandle, kFetched };

  Heading heading{};
  Kind kind = Kind::kMessage;
  Epoch epoch{};
  BulkHandle handle{};
  ByteView message{};
};

Messenger::Messenger(Clock& clock, Transport& transport, NodeId self, Bytes key, Receiver receiver)
    : clock_(clock),
      transport_(transport),
      self_(self),
      key_(std::move(key)),
      receiver_(std::move(receiver)),
      bulk_freed_(clock),
      // Past any number that an earlier process in this place can have used.
      bulks_made_(static_cast<uint64_t>(clock.wall_ns())) {
  transport_.set_receiver([this](ByteView frame) { receive(frame); });
}

Result<std::vector<NodeId>> Messenger::join(const Membership& membership) {
  std::vector<NodeId> replaced;
  if (membership.epoch <= membership_.epoch) return replaced;
  for (uint32_t index = 0; index < membership.members.size(); ++index) {
    const MemberInfo& member = membership.members[index];
    if (member.since <= membership_.epoch || NodeId{index} == self_) continue;
    TRY(transport_.set_peer(NodeId{index}, member.address));
    if (membership_.epoch != Epoch{}) replaced.push_back(NodeId{index});
  }
  membership_ = membership;
  take_up_early_frames();
  return replaced;
}

std::vector<ExternalClient> Messenger::admit(const ExternalClientList& list) {
  std::map<NodeId, ExternalClient> left = std::exchange(external_clients_, {});
  for (const ExternalClient& external_client : list.external_clients) {
    const Status reachable =
        left.erase(external_client.node) > 0
            ? kDone
            : transport_.set_peer(external_client.node, external_client.address);
    if (reachable) external_clients_[external_client.node] = external_client;
    if (!reachable) log::warn("job {}: {}", external_client.job.job, reachable.error().message);
  }
  if (std::exchange(newest_external_client_, list.newest) != list.newest) take_up_early_frames();
  std::vector<ExternalClient> gone;
  for (auto& [node, external_client] : left) {
    transport_.drop_peer(node);
    gone.push_back(std::move(external_client));
  }
  return gone;
}

void Messenger::take_up_early_frames() {
  clock_.post([this] {
    for (const Bytes& frame : std::exchange(early_, {})) receive(frame);
  });
}

Bytes Messenger::key_for(NodeId peer) const {
  return is_external(peer) && !is_external(self_) ? external_client_key(key_, peer) : key_;
}

void Messenger::send(NodeId peer, Bytes message) {
  if (message.size() <= kMaxInlineBytes) {
    transmit(peer, {.message = message});
    return;
  }
  detach(send_as_bulk(peer, std::move(message)));
}

Duration Messenger::pace(size_t bytes) {
  if (!bytes_per_second_) return 0s;
  const Instant now = clock_.now();
  paid_until_ = std::max(paid_until_, now) + Duration(bytes * 1'000'000'000 / *bytes_per_second_);
  return std::max<Duration>(paid_until_ - now - kBurst, 0s);
}

Async<BulkHandle> Messenger::allocate_bulk(size_t length, const Filler& fill) {
  const BulkBuffer buffer = co_await await_memory(length);
  Bytes apart(transport_.has_guessable_key() ? length : 0);
  const ByteSpan bytes = apart.empty() ? buffer.memory : ByteSpan(apart);
  const auto checksum = co_await fill(bytes);
  if (checksum) co_return open_bulk(buffer, bytes, *checksum);
  free_bulk(buffer.region);
  co_return checksum.error();
}

void Messenger::transmit(NodeId peer, Frame frame) {
  frame.heading = {kProtocolVersion, transport_.has_guessable_key(), self_};
  frame.epoch = membership_.epoch;
  Bytes sealed = wire::encode(frame);
  const Bytes key = key_for(peer);
  for (const unsigned char byte : mac_of(sealed, key)) sealed.push_back(std::byte{byte});
  if (frame.heading.is_encrypted) apply_frame_cipher(key, frame.heading, sealed);
  transport_.send(peer, std::move(sealed));
}

Task<> Messenger::send_as_bulk(NodeId peer, Bytes message) {
  const BulkBuffer buffer = co_await await_memory(message.size());
  transmit(peer, {.kind = Frame::Kind::kBulkHandle,
                  .handle = open_bulk(buffer, message, crc32c(message))});
}

Task<BulkBuffer> Messenger::await_memory(size_t length) {
  for (;;) {
    if (const auto buffer = transport_.allocate_bulk(length)) {
      // Only now, so that a small frame is never behind more than the loans that there are.
      if (const Duration delay = pace(length); delay > 0s) co_await sleep_for(clock_, delay);
      co_return *buffer;
    }
    co_await bulk_freed_.wait();
  }
}

BulkHandle Messenger::open_bulk(const BulkBuffer& buffer, ByteView bytes, uint32_t checksum) {
  Bytes key(transport_.has_guessable_key() ? kCipherKeyBytes : 0);
  if (!key.empty()) {
    randombytes_buf(key.data(), key.size());
    apply_cipher(key, {}, bytes, buffer.memory);
  } else if (bytes.data() != buffer.memory.data()) {
    copy_bytes(bytes, buffer.memory);
  }
  const uint64_t bulk_id = ++bulks_made_;
  open_bulks_[bulk_id] = {buffer.region,
                          clock_.after(kBulkTimeout, [this, bulk_id] { close_bulk(bulk_id); })};
  return {bulk_id, buffer.region, checksum, std::move(key)};
}

void Messenger::close_bulk(uint64_t bulk_id) {
  const auto ended = open_bulks_.extract(bulk_id);
  if (ended.empty()) return;
  clock_.cancel(ended.mapped().expiry);
  free_bulk(ended.mapped().region);
}

void Messenger::free_bulk(const Region& region) {
  transport_.free_bulk(region);
  bulk_freed_.notify_one();
}

void Messenger::receive(ByteView arrived) {
  static const size_t min_bytes = wire::encode(Heading{}).size() + sizeof(Mac);
  if (arrived.size() < min_bytes) return;
  const auto heading = wire::Reader(arrived).next<Heading>();
  const auto [version, is_encrypted, sender] = heading;
  Bytes plain;
  if (is_encrypted) {
    plain = copy_of(arrived);
    apply_frame_cipher(key_for(sender), heading, plain);
  }
  const ByteView sealed = is_encrypted ? plain : arrived;
  const ByteView body = sealed.first(sealed.size() - sizeof(Mac));
  if (sodium_memcmp(mac_of(body, key_for(sender)).data(), sealed.last(sizeof(Mac)).data(),
                    sizeof(Mac)) != 0) {
    return;
  }
  if (version != kProtocolVersion) {
    log::warn("a peer speaks protocol {} and this worker {}; use one release throughout", version,
              kProtocolVersion);
    return;
  }
  const auto frame = wire::decode<Frame>(body);
  if (!frame) return;
  if (frame->epoch > membership_.epoch || sender > newest_external_client_) {
    if (early_.size() < kMaxEarlyFrames) early_.push_back(copy_of(arrived));
    return;
  }
  const bool is_member = raw(sender) < membership_.members.size() &&
                         frame->epoch >= membership_.members[raw(sender)].since;
  if (!is_member && !external_clients_.contains(sender)) return;
  if (frame->kind == Frame::Kind::kMessage) receiver_(sender, frame->message);
  if (frame->kind == Frame::Kind::kBulkHandle) {
    fetch(sender, frame->handle,
          [this, from = heading.sender](const Fetched& message) { receiver_(from, *message); });
  }
  if (frame->kind == Frame::Kind::kFetched) close_bulk(frame->handle.bulk_id);
}

void Messenger::decline(NodeId sender, const BulkHandle& handle) {
  transmit(sender, {.kind = Frame::Kind::kFetched, .handle = {handle.bulk_id}});
}

void Messenger::fetch(NodeId sender, const BulkHandle& handle, Transport::FetchCallback take) {
  auto check = [this, sender, handle, take = std::move(take)](Fetched bytes) {
    transmit(sender, {.kind = Frame::Kind::kFetched, .handle = {handle.bulk_id}});
    if (handle.key.size() == kCipherKeyBytes) bytes = decrypted(handle.key, std::move(bytes));
    if (crc32c(*bytes) != handle.checksum) {  // Damaged, or read after the loan expired.
      log::warn("a message from worker {} failed its checksum", raw(sender));
      return;
    }
    fetched_bytes_ += bytes->size();
    take(std::move(bytes));
  };
  transport_.fetch(sender, handle.region, std::move(check));
}

}  // namespace cistern::fabric
