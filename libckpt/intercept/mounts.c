#include "libckpt/intercept/mounts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include "libckpt/intercept/next.h"

enum { kRemembered = 32 };

/// Reads lines of proc_pid_mountinfo(5), such as "36 35 0:58 / /mnt rw - fuse.cistern cistern rw",
/// a character at a time. Spaces within a field are escaped there.
struct Scan {
  unsigned field;
  char word[16];
  size_t length;
  bool is_wanted_device;
};

/// Returns true at the type of a Cistern mount that has the device 0:`minor`.
static bool scan(struct Scan* line, char character, uint32_t minor) {
  if (character != ' ' && character != '\n') {
    if (line->length < sizeof line->word - 1) line->word[line->length++] = character;
    return false;
  }
  line->word[line->length] = '\0';
  line->length = 0;
  if (line->field == 2)
    line->is_wanted_device =
        strncmp(line->word, "0:", 2) == 0 && strtoul(&line->word[2], NULL, 10) == minor;
  const bool found =
      line->field > 5 && line->is_wanted_device && strcmp(line->word, "fuse.cistern") == 0;
  line->field = character == '\n' ? 0 : line->field + 1;
  return found;
}

/// It calls the kernel itself, since libc's wrappers would let the thread be cancelled here.
static bool is_listed(uint32_t minor) {
  const long list = syscall(SYS_openat, AT_FDCWD, "/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
  struct Scan line = {0};
  char text[1024];
  bool found = false;
  for (long length = 0; !found && (length = syscall(SYS_read, list, text, sizeof text)) > 0;) {
    for (long at = 0; !found && at < length; ++at) found = scan(&line, text[at], minor);
  }
  if (list >= 0) syscall(SYS_close, list);
  return found;
}

bool is_cistern(uint32_t minor) {
  // Each has a minor number, and the answer in its lowest bit. No mount has the number 0.
  static _Atomic uint32_t answers[kRemembered];
  static _Atomic unsigned count;
  for (unsigned index = 0; index < kRemembered; ++index) {
    const uint32_t answer = answers[index];
    if (answer >> 1U == minor) return (answer & 1U) != 0;
  }
  const bool listed = is_listed(minor);
  answers[count++ % kRemembered] = (minor << 1U) | (listed ? 1U : 0U);
  return listed;
}
