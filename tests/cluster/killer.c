/* Preloaded, it kills its process at the $KILL_AT'th change under a directory named "saved", and
 * makes the file $KILL_NOTE first. A successor waits at its first such change until that file has
 * something in it, and is then spared. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void before_change(const char* path) {
  static atomic_long changes;
  const char* step = getenv("KILL_AT");
  const char* note = getenv("KILL_NOTE");
  if (step == NULL || note == NULL || strstr(path, "/saved/") == NULL) return;
  struct stat found;
  while (stat(note, &found) == 0) {
    if (found.st_size > 0) return;
    usleep(10000);
  }
  if (++changes != strtol(step, NULL, 10)) return;
  close(creat(note, 0666));
  kill(getpid(), SIGKILL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int rename(const char* from, const char* to) {
  before_change(to);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int symlink(const char* target, const char* path) {
  before_change(path);
  return symlinkat(target, AT_FDCWD, path);
}

int remove(const char* path) {
  before_change(path);
  return unlink(path) == 0 ? 0 : rmdir(path);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
