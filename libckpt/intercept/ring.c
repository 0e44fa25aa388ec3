#include "libckpt/intercept/ring.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <time.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

enum { kHugePageBytes = 2 << 20, kCopyBytes = 256 << 10 };

static const uint64_t kRevoked = UINT64_C(1) << kChannelRevokedShift;
/// A grant is given up before a count in its state could overflow, or an offset.
static const uint64_t kMaxBytes = UINT64_C(1) << (kChannelRecordsShift - 1);
static const uint64_t kMaxRecords = UINT64_C(1)
                                    << (kChannelRevokedShift - kChannelRecordsShift - 1);
static const uint64_t kMaxOffset = UINT64_C(1) << 62U;

static uint64_t smaller(uint64_t one, uint64_t other) { return one < other ? one : other; }

/// From the size of a core's cache on, glibc copies in a way that can take four times as long.
static void copy(unsigned char* to, const unsigned char* from, size_t length) {
  for (size_t at = 0; at < length; at += kCopyBytes)
    memcpy(to + at, from + at, smaller(length - at, kCopyBytes));
}

static uint64_t state_of(const struct Channel* channel) {
  return __atomic_load_n(&channel->memory->state, __ATOMIC_ACQUIRE);
}

bool make_memory(struct Channel* channel) {
  channel->segment = shmget(IPC_PRIVATE, sizeof(struct ChannelMemory), 0600);
  if (channel->segment < 0) return false;
  struct ChannelMemory* memory = attach_channel(channel->segment);
  // Linux lets the worker attach it all the same, and frees it once nobody has it.
  shmctl(channel->segment, IPC_RMID, NULL);
  if (memory == NULL) return false;
  madvise(memory, sizeof *memory, MADV_DONTFORK);
  // Huge pages, where the kernel gives them, halve the cost of a device's transfer. The process
  // touches every page first, so that the memory is charged to it and not to the worker.
  for (size_t at = 0; at < kChannelRingBytes; at += kHugePageBytes) memory->ring[at] = 1;
  madvise(memory->ring, kChannelRingBytes, MADV_COLLAPSE);
  for (size_t at = 0; at < sizeof *memory; at += 4096) ((volatile unsigned char*)memory)[at] = 0;
  if (getrandom(&memory->nonce, sizeof memory->nonce, GRND_NONBLOCK) < 0)
    memory->nonce = (uintptr_t)memory;
  memory->state = kRevoked;
  channel->memory = memory;
  return true;
}

bool is_revoked(const struct Channel* channel) { return (state_of(channel) & kRevoked) != 0; }

bool has_grant(const struct Channel* channel) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return (now.tv_sec * 1000000000) + now.tv_nsec <
             __atomic_load_n(&channel->memory->expires_ns, __ATOMIC_RELAXED) &&
         !is_revoked(channel);
}

static bool ask(struct Channel* channel, enum ChannelOperation operation, uint64_t offset,
                size_t length) {
  channel->reply =
      (struct ChannelRequest){operation, channel->segment, channel->memory->nonce, offset, length};
  if (ioctl(channel->fd, CISTERN_CHANNEL_IOCTL, &channel->reply) == 0) return true;
  channel->fd = -1;
  return false;
}

bool begin_grant(struct Channel* channel, uint64_t offset, size_t length) {
  channel->end = channel->writes ? UINT64_MAX : offset;
  return ask(channel, channel->writes ? kChannelBeginWriting : kChannelBeginReading, offset,
             length);
}

static void count(uint64_t* counter, uint64_t more) {  // NOLINT(readability-non-const-parameter)
  __atomic_store_n(counter, __atomic_load_n(counter, __ATOMIC_RELAXED) + more, __ATOMIC_RELAXED);
}

bool write_ring(struct Channel* channel, uint64_t offset, const unsigned char* bytes, size_t length,
                size_t* done) {
  struct ChannelMemory* memory = channel->memory;
  while (*done < length) {
    uint64_t state = state_of(channel);
    const uint64_t position = channel_bytes(state);
    uint64_t records = channel_records(state);
    if (position >= kMaxBytes || records >= kMaxRecords || offset >= kMaxOffset) {
      channel->fd = -1;
      return false;
    }
    const bool has_room =
        position < channel->reply.byte_limit && records < channel->reply.record_limit;
    if (!(has_room && has_grant(channel)) && !ask(channel, kChannelAdvance, 0, 0)) return false;

    const uint64_t to_chunk_end = kChannelChunkBytes - (position % kChannelChunkBytes);
    const size_t step =
        smaller(length - *done, smaller(to_chunk_end, channel->reply.byte_limit - position));
    copy(&memory->ring[position % kChannelRingBytes], bytes + *done, step);
    if (offset + *done != channel->end)
      memory->records[records++ % kChannelRecords] =
          (struct ChannelRecord){position, offset + *done};
    const uint64_t committed = (records << kChannelRecordsShift) | (position + step);
    if ((state & kRevoked) != 0 ||
        !__atomic_compare_exchange_n(&memory->state, &state, committed, false, __ATOMIC_RELEASE,
                                     __ATOMIC_RELAXED))
      return false;
    *done += step;
    channel->end = offset + *done;
    if (*done == length) count(&memory->calls, 1);
    if (step == to_chunk_end && !ask(channel, kChannelAdvance, 0, 0)) return false;
  }
  return true;
}

static bool is_in_ring(const struct Channel* channel, uint64_t offset) {
  return offset >= channel->reply.offset && offset - channel->reply.offset < channel->reply.length;
}

bool is_next_read(const struct Channel* channel, uint64_t offset) {
  return offset == channel->end || is_in_ring(channel, offset);
}

bool read_ring(struct Channel* channel, uint64_t offset, unsigned char* bytes, size_t length,
               size_t* done) {
  const struct ChannelRequest* reply = &channel->reply;
  while (*done < length) {
    const uint64_t at = offset + *done;
    const bool is_known = is_in_ring(channel, at) || at >= reply->size;
    if (!(is_known && has_grant(channel)) && !ask(channel, kChannelAdvance, at, length - *done))
      return false;
    if (at >= reply->size) break;
    const uint64_t place = (reply->origin + at) % kChannelRingBytes;
    const size_t step = smaller(
        length - *done, smaller(reply->offset + reply->length - at, kChannelRingBytes - place));
    copy(bytes + *done, &channel->memory->ring[place], step);
    *done += step;
    count(&channel->memory->bytes_read, step);
  }
  channel->end = offset + *done;
  count(&channel->memory->calls, 1);
  return true;
}
