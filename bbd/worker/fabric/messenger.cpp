#include "bbd/worker/fabric/messenger.hpp"

#include <sodium.h>

#include <array>

#include "bbd/worker/fabric/cipher.hpp"
#include "bbd/worker/fabric/derived_keys.hpp"
#include "common/base/checksum.hpp"
#include "common/control/socket.hpp"
#include "common/encoding/wire.hpp"
#include "common/runtime/log.hpp"
#include "common/system/io_buffer.hpp"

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
struct FrameHeader {
  uint16_t version = kProtocolVersion;
  bool is_encrypted = false;
  NodeId sender{};
};

/// Encrypts or decrypts, in place, the part of a frame between its header and its MAC.
void apply_frame_cipher(ByteView key, const FrameHeader& header, ByteSpan wrapped) {
  const ByteSpan text =
      wrapped.first(wrapped.size() - sizeof(Mac)).subspan(wire::encode(header).size());
  apply_cipher(derive_key(key, bytes_of("cistern: frames")), wrapped.last(sizeof(Mac)), text, text);
}

/// Returns a decrypted copy. The copy keeps the fetch slot in which the bytes arrived, so that the
/// number of slots also bounds the number of copies.
Fetched decrypted(ByteView key, Fetched arrived) {
  struct Plain {
    Fetched arrived;
    std::shared_ptr<IoBuffer> buffer = take_io_buffer();
    ByteView view{};
  };
  const auto plain = std::make_shared<Plain>(Plain{std::move(arrived)});
  const ByteSpan bytes = ByteSpan(plain->buffer->bytes).first(plain->arrived->size());
  apply_cipher(key, {}, *plain->arrived, bytes);
  plain->view = bytes;
  return {plain, &plain->view};
}

}  // namespace

struct Messenger::Frame {
  enum class Kind : uint8_t { kMessage, kBulkHandle, kFetched };

  FrameHeader header{};
  Kind kind = Kind::kMessage;
  Epoch epoch{};
  BulkHandle handle{};
  ByteView message{};
};

Messenger::Messenger(Clock& clock, ThreadPool& lanes, Transport& transport, NodeId self, Bytes key,
                     Receiver receiver)
    : clock_(clock),
      lanes_(lanes),
      transport_(transport),
      self_(self),
      key_(std::move(key)),
      receiver_(std::move(receiver)),
      bulk_freed_(clock),
      // Ids start above any that an earlier process of this member can have used.
      last_bulk_id_(static_cast<uint64_t>(clock.wall_ns())) {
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
  retry_early_frames();
  return replaced;
}

std::vector<ExternalClient> Messenger::admit(const ExternalClientList& list) {
  std::map<NodeId, ExternalClient> left = std::exchange(external_clients_, {});
  for (const ExternalClient& client : list.external_clients) {
    const Status reachable =
        left.erase(client.node) > 0 ? kDone : transport_.set_peer(client.node, client.address);
    if (reachable) external_clients_[client.node] = client;
    if (!reachable) log::warn("job {}: {}", client.job.job, reachable.error().message);
  }
  if (std::exchange(newest_external_client_, list.newest) != list.newest) retry_early_frames();
  std::vector<ExternalClient> gone;
  for (auto& [node, client] : left) {
    transport_.drop_peer(node);
    gone.push_back(std::move(client));
  }
  return gone;
}

void Messenger::retry_early_frames() {
  clock_.post([this] {
    for (const Bytes& frame : std::exchange(early_frames_, {})) receive(frame);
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
  paced_until_ = std::max(paced_until_, now) + Duration(bytes * 1'000'000'000 / *bytes_per_second_);
  return std::max<Duration>(paced_until_ - now - kBurst, 0s);
}

Async<BulkHandle> Messenger::allocate_bulk(size_t length, const Filler& fill) {
  const BulkBuffer buffer = co_await await_bulk_buffer(length);
  const std::shared_ptr<IoBuffer> plaintext =
      transport_.has_guessable_key() ? take_io_buffer() : nullptr;
  const ByteSpan bytes = plaintext ? ByteSpan(plaintext->bytes).first(length) : buffer.memory;
  const auto checksum = co_await fill(bytes);
  if (checksum) co_return co_await open_bulk(buffer, bytes, *checksum);
  free_bulk(buffer.region);
  co_return checksum.error();
}

void Messenger::transmit(NodeId peer, Frame frame) {
  frame.header = {kProtocolVersion, transport_.has_guessable_key(), self_};
  frame.epoch = membership_.epoch;
  Bytes wrapped = wire::encode(frame);
  const Bytes key = key_for(peer);
  for (const unsigned char byte : mac_of(wrapped, key)) wrapped.push_back(std::byte{byte});
  if (frame.header.is_encrypted) apply_frame_cipher(key, frame.header, wrapped);
  transport_.send(peer, std::move(wrapped));
}

Task<> Messenger::send_as_bulk(NodeId peer, Bytes message) {
  const BulkBuffer buffer = co_await await_bulk_buffer(message.size());
  const BulkHandle handle = co_await open_bulk(buffer, message, std::nullopt);
  transmit(peer, {.kind = Frame::Kind::kBulkHandle, .handle = handle});
}

Task<BulkBuffer> Messenger::await_bulk_buffer(size_t length) {
  for (;;) {
    if (const auto buffer = transport_.allocate_bulk(length)) {
      // Pace only once the buffer is taken, so that a small frame never waits behind more bytes
      // than the bulk buffers hold.
      if (const Duration delay = pace(length); delay > 0s) co_await sleep_for(clock_, delay);
      co_return *buffer;
    }
    co_await bulk_freed_.wait();
  }
}

Task<BulkHandle> Messenger::open_bulk(BulkBuffer buffer, ByteView bytes,
                                      std::optional<uint32_t> checksum) {
  BulkHandle handle{++last_bulk_id_, buffer.region, checksum.value_or(0),
                    Bytes(transport_.has_guessable_key() ? kCipherKeyBytes : 0)};
  if (!handle.key.empty()) randombytes_buf(handle.key.data(), handle.key.size());
  const bool is_in_place = bytes.data() == buffer.memory.data();
  const auto seal = [&] {
    if (!checksum) handle.checksum = crc32c(bytes);
    if (!handle.key.empty()) {
      apply_cipher(handle.key, {}, bytes, buffer.memory);
    } else if (!is_in_place) {
      copy_bytes(bytes, buffer.memory);
    }
    return kDone;
  };
  if (!checksum || !is_in_place || !handle.key.empty()) co_await lanes_.run(seal);
  const uint64_t bulk_id = handle.bulk_id;
  open_bulks_[bulk_id] = {buffer.region,
                          clock_.after(kBulkTimeout, [this, bulk_id] { close_bulk(bulk_id); })};
  co_return handle;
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
  static const size_t min_bytes = wire::encode(FrameHeader{}).size() + sizeof(Mac);
  if (arrived.size() < min_bytes) return;
  const auto header = wire::Reader(arrived).next<FrameHeader>();
  const auto [version, is_encrypted, sender] = header;
  Bytes plain;
  if (is_encrypted) {
    plain = copy_of(arrived);
    apply_frame_cipher(key_for(sender), header, plain);
  }
  const ByteView wrapped = is_encrypted ? plain : arrived;
  const ByteView body = wrapped.first(wrapped.size() - sizeof(Mac));
  if (sodium_memcmp(mac_of(body, key_for(sender)).data(), wrapped.last(sizeof(Mac)).data(),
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
    if (early_frames_.size() < kMaxEarlyFrames) early_frames_.push_back(copy_of(arrived));
    return;
  }
  const bool is_member = raw(sender) < membership_.members.size() &&
                         frame->epoch >= membership_.members[raw(sender)].since;
  if (!is_member && !external_clients_.contains(sender)) return;
  if (frame->kind == Frame::Kind::kMessage) receiver_(sender, frame->message);
  if (frame->kind == Frame::Kind::kBulkHandle) {
    fetch(sender, frame->handle, [this, from = header.sender](const Fetched& message) {
      if (message) receiver_(from, *message);
    });
  }
  if (frame->kind == Frame::Kind::kFetched) close_bulk(frame->handle.bulk_id);
}

void Messenger::release_remote(NodeId sender, const BulkHandle& handle) {
  transmit(sender, {.kind = Frame::Kind::kFetched, .handle = {handle.bulk_id}});
}

void Messenger::fetch(NodeId sender, const BulkHandle& handle, Transport::FetchCallback take) {
  transport_.fetch(sender, handle.region,
                   [this, sender, handle, take = std::move(take)](Fetched bytes) {
                     release_remote(sender, handle);
                     detach(verify(sender, handle, std::move(bytes), take));
                   });
}

Task<> Messenger::verify(NodeId sender, BulkHandle handle, Fetched bytes,
                         Transport::FetchCallback take) {
  const bool intact = co_await lanes_.run([&] {
    if (handle.key.size() == kCipherKeyBytes) bytes = decrypted(handle.key, std::move(bytes));
    return crc32c(*bytes) == handle.checksum;
  });
  if (intact) {
    fetched_bytes_ += bytes->size();
  } else {  // Damaged, or read after its timeout.
    log::warn("a message from worker {} failed its checksum", raw(sender));
    bytes = nullptr;
  }
  take(std::move(bytes));
}

}  // namespace cistern::fabric
