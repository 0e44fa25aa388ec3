// The functions of libc that the interception library replaces. Each passes its call on unless
// transfer.h takes it.
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "libckpt/intercept/next.h"
#include "libckpt/intercept/streams.h"
#include "libckpt/intercept/transfer.h"

#define EXPORT __attribute__((visibility("default")))
/// Defines the name that programs get with _FILE_OFFSET_BITS=64, which is the same function here.
#define ALSO_AS(other, name) EXPORT __typeof__(name)(other) __attribute__((alias(#name)));

_Static_assert(sizeof(long) == sizeof(off64_t), "the library is for 64-bit systems");

/// A program for SCR has a copy of this library in libscr, and may have another preloaded. Only the
/// first copy acts, and the second passes every call on. A copy that comes by dlopen does not act
/// either, since it would not see the program's mmap.
EXPORT const char cistern_intercept = 0;
extern const char this_copy __attribute__((alias("cistern_intercept"), visibility("hidden")));

__attribute__((constructor)) static void start(void) {
  next();
  if (dlsym(dlopen(NULL, RTLD_LAZY), "cistern_intercept") != &this_copy) return;
  start_transfers();
  intercept_streams();
}

/// pread and its like refuse the offset that stands for the descriptor's own.
static off_t given(off_t offset) { return offset == kOwnOffset ? kOwnOffset - 1 : offset; }

static bool try_parts(int fd, bool writes, const struct iovec* parts, int count, off_t offset,
                      ssize_t* result) {
  return parts != NULL &&
         try_transfer(&(struct Transfer){fd, writes, parts, count, offset}, result);
}

static bool try_bytes(int fd, bool writes, const void* bytes, size_t length, off_t offset,
                      ssize_t* result) {
  return try_parts(fd, writes, &(struct iovec){(void*)bytes, length}, 1, offset, result);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.

EXPORT ssize_t read(int fd, void* bytes, size_t length) {
  ssize_t result = 0;
  return try_bytes(fd, false, bytes, length, kOwnOffset, &result) ? result
                                                                  : next()->read(fd, bytes, length);
}

EXPORT ssize_t pread(int fd, void* bytes, size_t length, off_t offset) {
  ssize_t result = 0;
  return try_bytes(fd, false, bytes, length, given(offset), &result)
             ? result
             : next()->pread(fd, bytes, length, offset);
}

EXPORT ssize_t readv(int fd, const struct iovec* parts, int count) {
  ssize_t result = 0;
  return try_parts(fd, false, parts, count, kOwnOffset, &result) ? result
                                                                 : next()->readv(fd, parts, count);
}

EXPORT ssize_t preadv(int fd, const struct iovec* parts, int count, off_t offset) {
  ssize_t result = 0;
  return try_parts(fd, false, parts, count, given(offset), &result)
             ? result
             : next()->preadv(fd, parts, count, offset);
}

EXPORT ssize_t preadv2(int fd, const struct iovec* parts, int count, off_t offset, int flags) {
  ssize_t result = 0;
  return flags == 0 && try_parts(fd, false, parts, count, offset, &result)
             ? result
             : next()->preadv2(fd, parts, count, offset, flags);
}

EXPORT ssize_t write(int fd, const void* bytes, size_t length) {
  ssize_t result = 0;
  return try_bytes(fd, true, bytes, length, kOwnOffset, &result) ? result
                                                                 : next()->write(fd, bytes, length);
}

EXPORT ssize_t pwrite(int fd, const void* bytes, size_t length, off_t offset) {
  ssize_t result = 0;
  return try_bytes(fd, true, bytes, length, given(offset), &result)
             ? result
             : next()->pwrite(fd, bytes, length, offset);
}

EXPORT ssize_t writev(int fd, const struct iovec* parts, int count) {
  ssize_t result = 0;
  return try_parts(fd, true, parts, count, kOwnOffset, &result) ? result
                                                                : next()->writev(fd, parts, count);
}

EXPORT ssize_t pwritev(int fd, const struct iovec* parts, int count, off_t offset) {
  ssize_t result = 0;
  return try_parts(fd, true, parts, count, given(offset), &result)
             ? result
             : next()->pwritev(fd, parts, count, offset);
}

EXPORT ssize_t pwritev2(int fd, const struct iovec* parts, int count, off_t offset, int flags) {
  ssize_t result = 0;
  return flags == 0 && try_parts(fd, true, parts, count, offset, &result)
             ? result
             : next()->pwritev2(fd, parts, count, offset, flags);
}

// What _FORTIFY_SOURCE makes of read and pread.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)

_Noreturn void __chk_fail(void);

EXPORT ssize_t __read_chk(int fd, void* bytes, size_t length, size_t room) {
  if (length > room) __chk_fail();
  return read(fd, bytes, length);
}

EXPORT ssize_t __pread_chk(int fd, void* bytes, size_t length, off_t offset, size_t room) {
  if (length > room) __chk_fail();
  return pread(fd, bytes, length, offset);
}
ALSO_AS(__pread64_chk, __pread_chk)

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

/// An allocator maps memory before the hidden functions can be looked up, since that allocates.
EXPORT void* mmap(void* address, size_t length, int protection, int flags, int fd, off_t offset) {
  if ((flags & MAP_ANONYMOUS) == 0) {
    yield_to_kernel(fd);
  } else if (!has_next()) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (void*)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
  }
  return next()->mmap(address, length, protection, flags, fd, offset);
}

EXPORT ssize_t sendfile(int to, int from, off_t* offset, size_t length) {
  yield_to_kernel(from);
  return next()->sendfile(to, from, offset, length);
}

EXPORT ssize_t splice(int from, off_t* from_offset, int to, off_t* to_offset, size_t length,
                      unsigned flags) {
  yield_to_kernel(from);
  return next()->splice(from, from_offset, to, to_offset, length, flags);
}

EXPORT ssize_t copy_file_range(int from, off_t* from_offset, int to, off_t* to_offset,
                               size_t length, unsigned flags) {
  yield_to_kernel(from);
  return next()->copy_file_range(from, from_offset, to, to_offset, length, flags);
}

EXPORT int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const int result = next()->fcntl(fd, command, argument);
  if (command == F_SETFL && ((uintptr_t)argument & O_APPEND) != 0) forget_grants();
  return result;
}

ALSO_AS(pread64, pread)
ALSO_AS(preadv64, preadv)
ALSO_AS(preadv64v2, preadv2)
ALSO_AS(pwrite64, pwrite)
ALSO_AS(pwritev64, pwritev)
ALSO_AS(pwritev64v2, pwritev2)
ALSO_AS(mmap64, mmap)
ALSO_AS(sendfile64, sendfile)
ALSO_AS(fcntl64, fcntl)

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
