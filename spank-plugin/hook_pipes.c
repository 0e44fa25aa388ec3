// hook_pipes.so: the one thing that the burst buffer hooks cannot do in Lua.
//
// slurmscriptd forks each hook from a thread of its own, and knows that it has ended when its pipe
// does. A hook that is forked just as another's pipe is made inherits that. The other's job then
// waits for as long as this hook does, which is days if a drain has failed.
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/// Returns the pipe's inode if `fd` is that end of a pipe (O_RDONLY or O_WRONLY), and otherwise 0.
static ino_t pipe_at(int fd, int end) {
  struct stat found;
  if (fstat(fd, &found) != 0 || !S_ISFIFO(found.st_mode)) return 0;
  return (fcntl(fd, F_GETFL) & O_ACCMODE) == end ? found.st_ino : 0;
}

static int highest_descriptor(void) {
  int highest = 0;
  DIR* listing = opendir("/proc/self/fd");
  if (listing == NULL) return highest;
  for (const struct dirent* entry = readdir(listing); entry != NULL; entry = readdir(listing)) {
    const int fd = (int)strtol(entry->d_name, NULL, 10);
    if (fd > highest) highest = fd;
  }
  closedir(listing);
  return highest;
}

/// Returns 0 if it cannot tell. /proc/self/task has two links of its own, and one for each thread.
static nlink_t count_threads(void) {
  struct stat tasks;
  return stat("/proc/self/task", &tasks) == 0 ? tasks.st_nlink - 2 : 0;
}

/// A lua_CFunction. A hook has only the writing end of its own pipe, but both ends of another's.
// NOLINTNEXTLINE(misc-use-internal-linkage): Lua looks for it.
__attribute__((visibility("default"))) int close_pipes_of_other_hooks(void* lua) {
  (void)lua;
  if (count_threads() != 1) return 0;  // This is a daemon itself, and its pipes are its own.
  const int highest = highest_descriptor();
  for (int writer = STDERR_FILENO + 1; writer <= highest; ++writer) {
    const ino_t pipe = pipe_at(writer, O_WRONLY);
    for (int reader = 0; pipe != 0 && reader <= highest; ++reader) {
      if (pipe_at(reader, O_RDONLY) != pipe) continue;
      close(writer);
      break;
    }
  }
  return 0;
}
