// Decides whether a read or a write goes through a channel, and makes it if so.
//
// Nothing about a descriptor is taken on trust, so open, close, dup, lseek, fork and exec need no
// interception. The file's offset stays in the kernel, each call checks which file its descriptor
// has, and the worker revokes a grant at any close. All of it may be used from a signal handler.
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

/// The offset of a call that uses the descriptor's own.
enum { kOwnOffset = -1 };

/// One call of the program's.
struct Transfer {
  int fd;
  bool writes;
  const struct iovec* parts;
  int part_count;
  off_t offset;
};

/// Call it once, when the library is loaded. Until then, try_transfer() takes no call.
void start_transfers(void);

/// Returns false if the caller is to pass the call on to the kernel. Otherwise it has been made,
/// and `*result` and `errno` are as the system call would leave them.
bool try_transfer(const struct Transfer* transfer, ssize_t* result);

/// Call it before the kernel maps or splices a file's pages, which it does without asking the
/// worker what has been written.
void yield_to_kernel(int fd);

/// Call it when a descriptor's flags have changed, so that they are checked again.
void forget_grants(void);
