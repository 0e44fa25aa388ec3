#include "bbd/worker/fuse/direct_reads.hpp"

namespace cistern::fuse {

Task<bool> DirectReads::serve(InodeId inode, uint64_t handle, Range wanted, const Reply& reply) {
  Stream& stream = streams_.try_emplace(handle, Stream{Semaphore(clock_, 1)}).first->second;
  const bool follows = std::exchange(stream.next, wanted.end) == wanted.begin && wanted.begin > 0;
  if (!follows || (!stream.ring && rings_ == max_streams_)) co_return false;
  if (!stream.ring) {
    stream.ring = std::make_unique<decltype(stream.ring)::element_type>();
    ++rings_;
  }
  const Semaphore::Permit lock = co_await stream.lock.acquire();
  const auto file = co_await names_.get_attributes(inode);
  if (!file || wanted.begin >= file->size) co_return false;
  const ByteSpan ring = stream.ring->bytes;
  if (std::exchange(stream.contents_ns, file->contents_ns) != file->contents_ns) {
    co_await stop(stream);  // Reading ahead is wasted on a file that keeps changing.
    co_return false;
  }
  if (!stream.ahead) {
    stream.ahead.emplace(clock_, ring, Range{0, file->size},
                         std::bind_front(&client::Contents::read_all, &contents_, inode));
  }
  auto source = report::Source::kLocal;
  const auto ready = co_await stream.ahead->advance(wanted, &source);
  if (!ready) {
    co_await stop(stream);
    co_return false;
  }
  const uint64_t length = std::min(wanted.end, ready->end) - wanted.begin;
  const ByteView rest = ring.subspan(wanted.begin % ring.size());
  const ByteView first = rest.first(std::min(length, rest.size()));
  const std::array<ByteView, 2> parts{first, ring.first(length - first.size())};
  co_await reply(parts, source);
  co_return true;
}

Task<> DirectReads::close(uint64_t handle) {
  const auto found = streams_.find(handle);
  if (found == streams_.end()) co_return;
  {
    // A read that has been answered may have yet to end.
    const Semaphore::Permit lock = co_await found->second.lock.acquire();
    co_await stop(found->second);
  }
  if (found->second.ring) --rings_;
  streams_.erase(found);
}

Task<> DirectReads::stop(Stream& stream) {
  if (stream.ahead) co_await stream.ahead->finish();
  stream.ahead.reset();
}

}  // namespace cistern::fuse
