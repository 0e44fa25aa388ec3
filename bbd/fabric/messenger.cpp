#include "bbd/fabric/messenger.hpp"

#include <sodium.h>

#include <array>

#include "bbd/fabric/cipher.hpp"
#include "bbd/fabric/guest_key.hpp"
#include "bbd/runtime/log.hpp"
#include "common/checksum.hpp"
#include "common/control/socket.hpp"
#include "common/wire.hpp"

namespace cistern::fabric {
namespace {

constexpr size_t kMaxInlineBytes = kMaxFrameBytes - 256;
constexpr size_t kMaxEarlyFrames = 1024;
constexpr Duration kLoanPatience = 30s;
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
  enum class Kind : uint8_t { kMessage, kOffer, kFetched };

  Heading heading{};
  Kind kind = Kind::kMessage;
  Epoch epoch{};
  Offer offer{};
  ByteView message{};
};

Messenger::Messenger(Clock& clock, Transport& transport, NodeId self, Bytes key, Receiver receiver)
    : clock_(clock),
      transport_(transport),
      self_(self),
      key_(std::move(key)),
      receiver_(std::move(receiver)),
      reclaimed_(clock),
      // Past any number that an earlier process in this place can have used.
      loans_made_(static_cast<uint64_t>(clock.wall_ns())) {
  transport_.set_receiver([this](ByteView frame) { receive(frame); });
}

Result<std::vector<NodeId>> Messenger::join(const Membership& membership) {
  std::vector<NodeId> replaced;
  if (membership.epoch <= membership_.epoch) return replaced;
  for (uint32_t index = 0; index < membership.members.size(); ++index) {
    const Member& member = membership.members[index];
    if (member.since <= membership_.epoch || NodeId{index} == self_) continue;
    TRY(transport_.set_peer(NodeId{index}, member.address));
    if (membership_.epoch != Epoch{}) replaced.push_back(NodeId{index});
  }
  membership_ = membership;
  take_up_early_frames();
  return replaced;
}

std::vector<GuestEntry> Messenger::admit(const GuestList& list) {
  std::map<NodeId, GuestEntry> left = std::exchange(guests_, {});
  for (const GuestEntry& guest : list.guests) {
    const Status reachable =
        left.erase(guest.node) > 0 ? kDone : transport_.set_peer(guest.node, guest.address);
    if (reachable) guests_[guest.node] = guest;
    if (!reachable) log::warn("job {}: {}", guest.job.job, reachable.error().message);
  }
  if (std::exchange(newest_guest_, list.newest) != list.newest) take_up_early_frames();
  std::vector<GuestEntry> gone;
  for (auto& [node, guest] : left) {
    transport_.drop_peer(node);
    gone.push_back(std::move(guest));
  }
  return gone;
}

void Messenger::take_up_early_frames() {
  clock_.post([this] {
    for (const Bytes& frame : std::exchange(early_, {})) receive(frame);
  });
}

Bytes Messenger::key_for(NodeId peer) const {
  return is_guest(peer) && !is_guest(self_) ? guest_key(key_, peer) : key_;
}

void Messenger::send(NodeId peer, Bytes message) {
  if (message.size() <= kMaxInlineBytes) {
    transmit(peer, {.message = message});
    return;
  }
  detach(send_on_loan(peer, std::move(message)));
}

Duration Messenger::pace(size_t bytes) {
  if (!bytes_per_second_) return 0s;
  const Instant now = clock_.now();
  paid_until_ = std::max(paid_until_, now) + Duration(bytes * 1'000'000'000 / *bytes_per_second_);
  return std::max<Duration>(paid_until_ - now - kBurst, 0s);
}

Async<Offer> Messenger::lend(size_t length, const Filler& fill) {
  const Lendable lendable = co_await await_memory(length);
  Bytes apart(transport_.is_exposed() ? length : 0);
  const ByteSpan bytes = apart.empty() ? lendable.memory : ByteSpan(apart);
  const auto checksum = co_await fill(bytes);
  if (checksum) co_return start_loan(lendable, bytes, *checksum);
  reclaim(lendable.region);
  co_return checksum.error();
}

void Messenger::transmit(NodeId peer, Frame frame) {
  frame.heading = {kProtocolVersion, transport_.is_exposed(), self_};
  frame.epoch = membership_.epoch;
  Bytes sealed = wire::encode(frame);
  const Bytes key = key_for(peer);
  for (const unsigned char byte : mac_of(sealed, key)) sealed.push_back(std::byte{byte});
  if (frame.heading.is_encrypted) apply_frame_cipher(key, frame.heading, sealed);
  transport_.send(peer, std::move(sealed));
}

Task<> Messenger::send_on_loan(NodeId peer, Bytes message) {
  const Lendable lendable = co_await await_memory(message.size());
  transmit(peer,
           {.kind = Frame::Kind::kOffer, .offer = start_loan(lendable, message, crc32c(message))});
}

Task<Lendable> Messenger::await_memory(size_t length) {
  for (;;) {
    if (const auto lendable = transport_.lend(length)) {
      // Only now, so that a small frame is never behind more than the loans that there are.
      if (const Duration delay = pace(length); delay > 0s) co_await sleep_for(clock_, delay);
      co_return *lendable;
    }
    co_await reclaimed_.wait();
  }
}

Offer Messenger::start_loan(const Lendable& lendable, ByteView bytes, uint32_t checksum) {
  Bytes key(transport_.is_exposed() ? kCipherKeyBytes : 0);
  if (!key.empty()) {
    randombytes_buf(key.data(), key.size());
    apply_cipher(key, {}, bytes, lendable.memory);
  } else if (bytes.data() != lendable.memory.data()) {
    copy_bytes(bytes, lendable.memory);
  }
  const uint64_t loan = ++loans_made_;
  loans_[loan] = {lendable.region, clock_.after(kLoanPatience, [this, loan] { end_loan(loan); })};
  return {loan, lendable.region, checksum, std::move(key)};
}

void Messenger::end_loan(uint64_t loan) {
  const auto ended = loans_.extract(loan);
  if (ended.empty()) return;
  clock_.cancel(ended.mapped().expiry);
  reclaim(ended.mapped().region);
}

void Messenger::reclaim(const Region& region) {
  transport_.reclaim(region);
  reclaimed_.notify_one();
}

void Messenger::receive(ByteView arrived) {
  static const size_t least_bytes = wire::encode(Heading{}).size() + sizeof(Mac);
  if (arrived.size() < least_bytes) return;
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
  if (frame->epoch > membership_.epoch || sender > newest_guest_) {
    if (early_.size() < kMaxEarlyFrames) early_.push_back(copy_of(arrived));
    return;
  }
  const bool is_member = raw(sender) < membership_.members.size() &&
                         frame->epoch >= membership_.members[raw(sender)].since;
  if (!is_member && !guests_.contains(sender)) return;
  if (frame->kind == Frame::Kind::kMessage) receiver_(sender, frame->message);
  if (frame->kind == Frame::Kind::kOffer) {
    fetch(sender, frame->offer,
          [this, from = heading.sender](const Fetched& message) { receiver_(from, *message); });
  }
  if (frame->kind == Frame::Kind::kFetched) end_loan(frame->offer.loan);
}

void Messenger::decline(NodeId lender, const Offer& offer) {
  transmit(lender, {.kind = Frame::Kind::kFetched, .offer = {offer.loan}});
}

void Messenger::fetch(NodeId lender, const Offer& offer, Transport::Taker take) {
  auto check = [this, lender, offer, take = std::move(take)](Fetched bytes) {
    transmit(lender, {.kind = Frame::Kind::kFetched, .offer = {offer.loan}});
    if (offer.key.size() == kCipherKeyBytes) bytes = decrypted(offer.key, std::move(bytes));
    if (crc32c(*bytes) != offer.checksum) {  // Damaged, or read after the loan expired.
      log::warn("a message from worker {} failed its checksum", raw(lender));
      return;
    }
    fetched_bytes_ += bytes->size();
    take(std::move(bytes));
  };
  transport_.fetch(lender, offer.region, std::move(check));
}

}  // namespace cistern::fabric
