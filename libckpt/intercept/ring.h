// The process's side of one channel: its memory, and the moving of bytes under a grant.
// common/intercept/channel.h has the protocol.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include "common/intercept/channel.h"

/// All but `locked` belongs to the thread that has set that.
struct Channel {
  _Atomic bool locked;
  /// Null until make_memory().
  struct ChannelMemory* memory;
  int segment;
  /// The minor device number of the one mount whose files it serves.
  uint32_t mount;

  /// What the latest grant is for.
  int fd;
  uint64_t inode;
  bool writes;
  unsigned generation;

  /// The worker's latest reply.
  struct ChannelRequest reply;
  /// Where in the file the last call ended.
  uint64_t end;
};

bool make_memory(struct Channel* channel);

/// Asks for a grant for the channel's `fd`. A reader says what it wants first.
bool begin_grant(struct Channel* channel, uint64_t offset, size_t length);
bool is_revoked(const struct Channel* channel);
/// True if the grant is neither revoked nor expired.
bool has_grant(const struct Channel* channel);
/// True if a read at `offset` follows the last, or starts in the ring.
bool is_next_read(const struct Channel* channel, uint64_t offset);

/// These two add to `*done` what they move. They return false if the grant has ended, and the rest
/// is for the kernel. Otherwise they move all the bytes, or all up to the end of the file.
bool write_ring(struct Channel* channel, uint64_t offset, const unsigned char* bytes, size_t length,
                size_t* done);
bool read_ring(struct Channel* channel, uint64_t offset, unsigned char* bytes, size_t length,
               size_t* done);
