// The definitions that this library's own hide: those of libc, or of another preloaded library.
#pragma once

#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#define FOR_EACH_HIDDEN(DO) \
  DO(read)                  \
  DO(pread)                 \
  DO(readv)                 \
  DO(preadv)                \
  DO(preadv2)               \
  DO(write)                 \
  DO(pwrite)                \
  DO(writev)                \
  DO(pwritev)               \
  DO(pwritev2)              \
  DO(mmap)                  \
  DO(sendfile)              \
  DO(splice)                \
  DO(copy_file_range)       \
  DO(fcntl)

struct Next {
#define DECLARE(name) __typeof__(name)* name;  // NOLINT(bugprone-macro-parentheses)
  FOR_EACH_HIDDEN(DECLARE)
#undef DECLARE
};

/// Looks them up if need be, since another library's constructor may run before this one's.
const struct Next* next(void);
/// True once next() has looked them up.
bool has_next(void);
