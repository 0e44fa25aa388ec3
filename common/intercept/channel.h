// How the interception library (libckpt/intercept/) and a worker move a file's data without the
// kernel. The library is C and the worker C++, and both include this header.
//
// A *channel* is a System V shared memory segment that a process makes and its worker attaches. It
// has a *ring* of data and a header. A channel serves one open file at a time, for reading or for
// writing, under a *grant* from the worker. The process asks for that with an ioctl on the file's
// own descriptor, so the kernel tells the worker which file it is and how it was opened.
//
// A writer copies its bytes to the ring, adds a record unless they follow the last ones in the
// file, and *commits* both with one compare-and-swap on `state`. The worker *revokes* a grant by
// setting a bit in the same word. So each write is either committed, and then stored whatever
// happens to its process, or else is made again through the kernel. The worker never waits for a
// process, and checks every number that it reads here.
//
// For a reader, the worker fills the ring ahead. Each reply says which bytes are there, and those
// stay until the next request.
#pragma once

#include <linux/ioctl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/shm.h>

// NOLINTBEGIN: the checks for C++ do not suit C.

enum {
  kChannelRingBytes = 8 << 20,
  /// A writer tells the worker each time that it has filled so much of the ring.
  kChannelChunkBytes = 2 << 20,
  kChannelRecords = 4096,
};

/// `state` has the count of bytes written under the grant in its low bits, then the count of
/// records, and at the top the bit that says that the grant is revoked.
enum { kChannelRecordsShift = 40, kChannelRevokedShift = 63 };

static inline uint64_t channel_bytes(uint64_t state) {
  return state % (UINT64_C(1) << kChannelRecordsShift);
}
static inline uint64_t channel_records(uint64_t state) {
  return state % (UINT64_C(1) << kChannelRevokedShift) >> kChannelRecordsShift;
}

/// From the byte numbered `position` until the next record's, the bytes belong at `offset` of the
/// file. A byte's place in the ring, and a record's in the header, is its number modulo their size.
struct ChannelRecord {
  uint64_t position;
  uint64_t offset;
};

struct ChannelMemory {
  unsigned char ring[kChannelRingBytes];
  /// Random. It shows that the segment's id means the same to the worker as to the process.
  uint64_t nonce;
  uint64_t state;
  /// By CLOCK_MONOTONIC. After it, the process must ask before it uses the grant, since the worker
  /// may be dead or its lease over.
  int64_t expires_ns;
  /// The calls made under the grant, and the bytes that they have read, for the job's report.
  uint64_t calls;
  uint64_t bytes_read;
  struct ChannelRecord records[kChannelRecords];
};

enum ChannelOperation {
  /// Replaces the channel's grant with a new one. kChannelBeginReading then also advances.
  kChannelBeginReading,
  kChannelBeginWriting,
  /// For a reader, waits for the bytes at `offset`. For a writer, has the full chunks stored, and
  /// waits until there is room for a byte and a record. ESTALE once the grant is revoked.
  kChannelAdvance,
  /// Says that the kernel is about to use the file's pages. The descriptor gets no more grants.
  kChannelYield,
};

/// The argument of the ioctl.
struct ChannelRequest {
  uint32_t operation;
  int32_t segment;
  uint64_t nonce;
  /// In a request, what a reader wants. In the reply, the bytes of the file that are in the ring.
  uint64_t offset;
  uint64_t length;

  /// For a reader: the file's size, and where in the ring its first byte would be.
  uint64_t size;
  uint64_t origin;
  /// For a writer: how high the counts in `state` may go.
  uint64_t byte_limit;
  uint64_t record_limit;
};

/// Attaches a segment at the start of a huge page, which makes it quicker for a device to use.
/// Returns null if it cannot, or if the segment has another size. shmdt undoes it.
static inline struct ChannelMemory* attach_channel(int segment) {
  const size_t huge_page = 2 << 20;
  const size_t room = sizeof(struct ChannelMemory) + huge_page;
  // The first attachment keeps the id from going to another segment. No segment can shrink.
  void* anywhere = shmat(segment, 0, 0);
  if (anywhere == MAP_FAILED) return 0;
  struct shmid_ds facts;
  void* aligned = MAP_FAILED;
  if (shmctl(segment, IPC_STAT, &facts) == 0 && facts.shm_segsz == sizeof(struct ChannelMemory)) {
    char* area = (char*)mmap(0, room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (area != MAP_FAILED && munmap(area, room) == 0)
      aligned = shmat(segment, area + (-(uintptr_t)area % huge_page), 0);
    if (aligned == MAP_FAILED) return (struct ChannelMemory*)anywhere;
  }
  shmdt(anywhere);
  return aligned == MAP_FAILED ? 0 : (struct ChannelMemory*)aligned;
}

// NOLINTEND

/// Change this number whenever anything above changes. The process then falls back on the kernel.
#define CISTERN_CHANNEL_IOCTL _IOWR(0xCB, 1, struct ChannelRequest)
