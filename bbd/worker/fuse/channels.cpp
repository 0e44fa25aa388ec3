#include "bbd/worker/fuse/channels.hpp"

#include <algorithm>
#include <atomic>

namespace cistern::fuse {
namespace {

constexpr size_t kMaxChannels = 1024;
constexpr Duration kTendInterval = 200ms;
/// A process learns within this time that its worker has died. With kTendInterval, that keeps the
/// writes that it can lose under a second.
constexpr Duration kGrantTtl = 600ms;
constexpr Duration kIdleGrantTime = 1s;
constexpr Duration kIdleChannelTime = 5s;

struct Detach {
  void operator()(ChannelMemory* memory) const { ::shmdt(memory); }
};

void set_expiry(ChannelMemory& memory, Instant expiry) {
  std::atomic_ref(memory.expires_ns) = Duration(expiry.time_since_epoch()).count();
}

/// Returns how far a counter of the process's has risen since `seen`, within reason.
uint64_t rise_of(uint64_t& shared, uint64_t& seen) {
  const uint64_t now = std::atomic_ref(shared);
  return std::min(now - std::exchange(seen, now), 2 * uint64_t{kChannelRingBytes});
}

}  // namespace

struct Channels::Grant {
  OpenFile file;
  bool writes = false;
  /// The channel outlasts all use of this, since clear() comes before its end.
  ChannelMemory& memory;
  bool revoked = false;
  /// One of these is set once the grant is in force.
  std::optional<WriteRing> writer{};
  std::optional<ReadAhead> reader{};
  /// The writer's sink. It is emptied when the grant ends, which frees what it holds.
  WriteRing::Sink sink{};
  ChannelFiles::Readable readable{};
  report::Source source = report::Source::kLocal;
  /// What the meter has been told of.
  uint64_t calls_counted = 0;
  uint64_t bytes_counted = 0;
};

struct Channels::Channel {
  std::unique_ptr<ChannelMemory, Detach> memory;
  uint64_t nonce = 0;
  GrantPtr grant{};
  /// A request for the channel is being served.
  bool busy = false;
  bool is_tended = false;
  Instant last_used{};
};

Task<> Channels::serve(fuse_req_t ioctl, OpenFile file, unsigned command, Bytes argument) {
  ChannelRequest request{};
  Status served = fail(ENOTTY);
  if (command == CISTERN_CHANNEL_IOCTL && argument.size() == sizeof request) {
    std::memcpy(&request, argument.data(), sizeof request);
    served = co_await serve(file, request);
  }
  loop_.after_turn([ioctl, request, error = served.code()] {
    error == 0 ? fuse_reply_ioctl(ioctl, 0, &request, sizeof request)
               : fuse_reply_err(ioctl, error == ENOTTY ? ENOTTY : ESTALE);
  });
}

Async<> Channels::serve(OpenFile file, ChannelRequest& request) {
  if (request.operation == kChannelYield) {
    co_await files_.yield(file);
    co_return kDone;
  }
  CO_TRY_LET(channel, attach(request));
  if (request.operation > kChannelAdvance || std::exchange(channel->busy, true))
    co_return fail(EINVAL);
  report::Call call(meter_, report::Cause::kMetadata);
  Status served = kDone;
  if (request.operation != kChannelAdvance)
    served = co_await begin(*channel, file, request.operation == kChannelBeginWriting);
  const GrantPtr grant = channel->grant;
  if (served && (!grant || grant->revoked || grant->file != file)) served = fail(ESTALE);
  if (served) {
    auto advancing =
        grant->writer ? grant->writer->advance(request) : advance_reader(*grant, request);
    served = co_await advancing;
    if (served && grant->writer) set_expiry(grant->memory, loop_.now() + kGrantTtl);
    call.end_channel_wait(grant->writes, grant->source, is_dataset_);
    count(*grant);
  }
  if (!served && grant) co_await end(grant);
  channel->busy = false;
  channel->last_used = loop_.now();
  co_return served;
}

Result<Channels::Channel*> Channels::attach(const ChannelRequest& request) {
  auto found = channels_.find(request.segment);
  if (found == channels_.end()) {
    if (channels_.size() == kMaxChannels) return fail(ENOMEM);
    Channel channel{{attach_channel(request.segment), Detach()}, request.nonce};
    if (!channel.memory || std::atomic_ref(channel.memory->nonce) != request.nonce)
      return fail(EINVAL);
    channel.last_used = loop_.now();
    found = channels_.emplace(request.segment, std::make_shared<Channel>(std::move(channel))).first;
    if (!std::exchange(tending_, true)) detach(tend());
  }
  if (found->second->nonce != request.nonce) return fail(EINVAL);
  return found->second.get();
}

Async<> Channels::begin(Channel& channel, OpenFile file, bool writes) {
  co_await clear(channel);
  while (writes ? has_grant(file.inode) : has_writer(file.inode)) co_await revoke(file.inode);
  if (revoking_all_ > 0) co_return fail(EBUSY);
  const auto grant = std::make_shared<Grant>(Grant{file, writes, *channel.memory});
  channel.grant = grants_.emplace(file.inode, grant)->second;
  Status granted = co_await files_.prepare(file, writes);
  if (granted) granted = co_await activate(*grant);
  co_return granted;
}

Async<> Channels::activate(Grant& grant) {
  ChannelMemory& memory = grant.memory;
  if (grant.writes) {
    if (grant.revoked) co_return fail(ESTALE);
    CO_TRY_LET(sink, files_.allow_writing(grant.file));
    grant.sink = std::move(sink);
    grant.writer.emplace(loop_, std::bind_front(&Loop::dispatch, &loop_), memory,
                         std::ref(grant.sink));
  } else {
    CO_TRY_LET(readable, co_await files_.allow_reading(grant.file.inode));
    if (grant.revoked) co_return fail(ESTALE);
    grant.readable = readable;
    grant.reader.emplace(loop_, std::as_writable_bytes(std::span(memory.ring)), readable.bytes,
                         std::bind_front(&ChannelFiles::read, &files_, grant.file.inode));
    std::atomic_ref(memory.state) = 0;
  }
  std::atomic_ref(memory.calls) = std::atomic_ref(memory.bytes_read) = 0;
  co_return kDone;
}

Async<> Channels::advance_reader(Grant& grant, ChannelRequest& request) {
  const Range file = grant.readable.bytes;
  Range ready{};
  if (request.offset < file.size() && grant.reader) {
    const uint64_t length = std::clamp<uint64_t>(request.length, 1, file.size() - request.offset);
    const Range wanted{file.begin + request.offset, file.begin + request.offset + length};
    grant.source = report::Source::kLocal;
    CO_TRY_LET(arrived, co_await grant.reader->advance(wanted, &grant.source));
    ready = arrived;
  }
  // Checked last, so that the grant is still good when the reply arrives.
  CO_TRY_LET(readable, co_await files_.allow_reading(grant.file.inode));
  if (grant.revoked || readable.version != grant.readable.version) co_return fail(ESTALE);
  set_expiry(grant.memory, std::min(readable.until, loop_.now() + kGrantTtl));
  // A reader that was given the whole ring would not ask again until it had emptied it.
  request.length = std::min<uint64_t>(ready.size(), kChannelChunkBytes);
  request.size = file.size();
  request.origin = file.begin % kChannelRingBytes;
  co_return kDone;
}

Task<> Channels::end(GrantPtr grant) {
  if (!std::exchange(grant->revoked, true) && grant->reader)
    std::atomic_ref(grant->memory.state) = uint64_t{1} << kChannelRevokedShift;
  if (grant->writer) {
    grant->writer->revoke();
    co_await grant->writer->drain();
  }
  const auto [first, last] = grants_.equal_range(grant->file.inode);
  const auto listed =
      std::find_if(first, last, [&](const auto& one) { return one.second == grant; });
  if (listed == last) co_return;
  count(*grant);
  grant->sink = {};
  grants_.erase(listed);
}

Task<> Channels::clear(Channel& channel) {
  const GrantPtr grant = channel.grant;
  if (!grant) co_return;
  co_await end(grant);
  if (grant->writer) co_await grant->writer->finish();
  if (grant->reader) co_await grant->reader->finish();
  channel.grant = nullptr;
}

Task<> Channels::revoke(InodeId inode, std::optional<uint64_t> handle) {
  for (;;) {
    const auto [first, last] = grants_.equal_range(inode);
    const auto found = std::find_if(first, last, [handle](const auto& one) {
      return !handle || one.second->file.handle == handle;
    });
    if (found == last) co_return;
    co_await end(found->second);
  }
}

Task<> Channels::revoke_all() {
  ++revoking_all_;
  while (!grants_.empty()) co_await end(grants_.begin()->second);
  --revoking_all_;
}

Task<> Channels::drain(InodeId inode) {
  if (const GrantPtr grant = writer_of(inode); grant && grant->writer)
    co_await grant->writer->drain();
}

Task<> Channels::drain_all() {
  std::vector<InodeId> written;
  for (const auto& [inode, grant] : grants_) {
    if (grant->writes) written.push_back(inode);
  }
  for (const InodeId inode : written) co_await drain(inode);
}

Channels::GrantPtr Channels::writer_of(InodeId inode) const {
  const auto found = grants_.find(inode);  // A writer's grant is its file's only one.
  return found != grants_.end() && found->second->writes ? found->second : nullptr;
}

Task<> Channels::tend() {
  while (!channels_.empty()) {
    co_await sleep_for(loop_, kTendInterval);
    std::erase_if(channels_, [this](const auto& entry) {
      const Channel& channel = *entry.second;
      return !channel.grant && !channel.busy && !channel.is_tended &&
             loop_.now() - channel.last_used > kIdleChannelTime;
    });
    for (const auto& [segment, channel] : channels_) {
      if (channel->grant && !std::exchange(channel->is_tended, true))
        detach(tend_channel(*channel));
    }
  }
  tending_ = false;
}

Task<> Channels::tend_channel(Channel& channel) {
  const GrantPtr grant = channel.grant;
  if (grant->writer && !grant->revoked) {
    co_await grant->writer->drain();
    co_await files_.flush(grant->file.inode);
    if (!grant->revoked) set_expiry(grant->memory, loop_.now() + kGrantTtl);
  }
  if (!grant->revoked && count(*grant)) channel.last_used = loop_.now();
  if (!channel.busy && loop_.now() - channel.last_used > kIdleGrantTime) {
    channel.busy = true;
    co_await clear(channel);
    channel.busy = false;
  }
  channel.is_tended = false;
}

bool Channels::count(Grant& grant) {
  if (!grant.writer && !grant.reader) return false;
  const uint64_t calls = rise_of(grant.memory.calls, grant.calls_counted);
  uint64_t written = grant.writer ? grant.writer->committed() : 0;
  const uint64_t bytes =
      rise_of(grant.writer ? written : grant.memory.bytes_read, grant.bytes_counted);
  if (calls + bytes == 0) return false;
  if (meter_ != nullptr) meter_->note_intercepted(grant.writes, calls, bytes, grant.source);
  return true;
}

}  // namespace cistern::fuse
