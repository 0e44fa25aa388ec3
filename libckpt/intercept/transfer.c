#include "libckpt/intercept/transfer.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "libckpt/intercept/mounts.h"
#include "libckpt/intercept/next.h"
#include "libckpt/intercept/ring.h"

// A grant costs a few requests, and a channel a millisecond, so both have to be earned. A call's
// *weight* is about what the kernel would take over it, counted in bytes.
enum {
  kCallWeight = 16 << 10,
  /// A descriptor is looked at each time that its calls have added up to this.
  kProbeWeight = 256 << 10,
  /// And after this much, if it could not get a grant the last time.
  kRetryWeight = 4 << 20,
  /// A process gets a channel for each so much that the kernel has had to move in its place.
  kChannelWeight = 4 << 20,
  /// One call of this size is worth a grant.
  kLargeBytes = 128 << 10,
  /// The kernel may have read this far ahead, so cached pages within it say nothing of the file.
  kReadAheadBytes = 16 << 20,
  /// Linux moves no more in one call.
  kMaxCallBytes = 0x7ffff000,
  /// A process may have a channel for each of its CPUs, within these bounds.
  kMinChannels = 4,
  kChannels = 16,
  kDescriptors = 1024,
};

/// Hints about the descriptors that have one number modulo kDescriptors. Threads may race on them.
struct Descriptor {
  struct Channel* _Atomic channel;
  _Atomic int64_t weight;
  /// The file and the offset at the last probe.
  _Atomic uint64_t inode;
  _Atomic off_t offset;
};

/// A child of fork finds it zeroed, and has none of the channels.
static struct Process {
  struct Descriptor descriptors[kDescriptors];
  struct Channel channels[kChannels];
  _Atomic int64_t weight;
  /// Rises whenever the grants are to be forgotten.
  _Atomic unsigned generation;
}* process;

/// For tests: every call that can have a grant gets one, whatever its weight.
static bool is_eager;

void start_transfers(void) {
  is_eager = getenv("CISTERN_INTERCEPT_EAGER") != NULL;
  void* memory =
      mmap(NULL, sizeof *process, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory != MAP_FAILED && madvise(memory, sizeof *process, MADV_WIPEONFORK) == 0)
    process = memory;
}

void forget_grants(void) {
  if (process != NULL) ++process->generation;
}

/// Describes a descriptor's file from what the kernel has cached. False unless it is Cistern's.
static bool identify(int fd, struct statx* file) {
  const unsigned wanted = STATX_TYPE | STATX_INO | STATX_SIZE;
  return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, file) == 0 &&
         S_ISREG(file->stx_mode) && file->stx_dev_major == 0 && is_cistern(file->stx_dev_minor);
}

void yield_to_kernel(int fd) {
  const int error = errno;
  struct statx file;
  struct ChannelRequest request = {.operation = kChannelYield};
  // Any other descriptor either has no grant to write, or cannot be read.
  if (identify(fd, &file) && (next()->fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDWR)
    ioctl(fd, CISTERN_CHANNEL_IOCTL, &request);
  errno = error;
}

/// Returns how many bytes a call asks for, or 0 if it is one for the kernel to judge.
static size_t length_of(const struct Transfer* transfer) {
  if (transfer->fd < 0 || transfer->offset < kOwnOffset || transfer->part_count > IOV_MAX) return 0;
  size_t length = 0;
  for (int index = 0; index < transfer->part_count; ++index) {
    const struct iovec part = transfer->parts[index];
    if (part.iov_len > kMaxCallBytes - length || (part.iov_base == NULL && part.iov_len > 0))
      return 0;
    length += part.iov_len;
  }
  return length;
}

static bool is_cached(int fd, off_t offset) {
  const long page = sysconf(_SC_PAGESIZE);
  void* view = next()->mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, offset / page * page);
  if (view == MAP_FAILED) return true;
  unsigned char state = 1;
  mincore(view, 1, &state);
  munmap(view, 1);
  return (state & 1U) != 0;
}

/// True if a channel would do what the kernel does for this descriptor, and do it faster.
static bool suits_a_channel(const struct Transfer* transfer, const struct statx* file,
                            off_t offset) {
  const int flags = next()->fcntl(transfer->fd, F_GETFL);
  if (flags < 0 || (flags & O_PATH) != 0) return false;
  if ((flags & O_ACCMODE) == (transfer->writes ? O_RDONLY : O_WRONLY)) return false;
  if (transfer->writes) {
    struct rlimit limit;
    return (flags & (O_APPEND | O_DSYNC)) == 0 && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
           limit.rlim_cur == RLIM_INFINITY;
  }
  if ((flags & O_DIRECT) != 0 || is_eager) return true;
  const off_t last = (off_t)file->stx_size - 1;
  return !is_cached(transfer->fd,
                    last - offset < kReadAheadBytes ? last : offset + kReadAheadBytes);
}

static bool try_lock(struct Channel* channel) { return !atomic_exchange(&channel->locked, true); }
static void unlock(struct Channel* channel) {
  atomic_store_explicit(&channel->locked, false, memory_order_release);
}

static bool may_make(const struct Channel* channel) {
  const ptrdiff_t made = channel - process->channels;
  cpu_set_t cpus;
  return made < kMinChannels ||
         (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && made < CPU_COUNT(&cpus));
}

/// The library does not see a close, so a file that has been read to its end counts as closed.
static bool is_idle(const struct Channel* channel) {
  return !has_grant(channel) || (!channel->writes && channel->end >= channel->reply.size);
}

/// Locks a channel for a descriptor: one that it has had, an idle one, or a new one.
static struct Channel* take_channel(int fd, uint32_t mount, int64_t weight) {
  for (struct Channel* channel = process->channels; channel < &process->channels[kChannels];
       ++channel) {
    if (!try_lock(channel)) continue;
    if (channel->memory != NULL) {
      if (channel->mount == mount && (channel->fd == fd || is_idle(channel))) return channel;
      unlock(channel);
      continue;
    }
    process->weight += weight;
    if (process->weight >= kChannelWeight && may_make(channel)) {
      process->weight = 0;
      channel->mount = mount;
      if (make_memory(channel)) return channel;
    }
    unlock(channel);
    break;
  }
  return NULL;
}

/// Returns a locked channel with a new grant, if the call and those before it are worth one.
static struct Channel* get_grant(const struct Transfer* transfer, size_t length,
                                 const struct statx* file, struct Descriptor* descriptor) {
  const off_t offset =
      transfer->offset == kOwnOffset ? lseek(transfer->fd, 0, SEEK_CUR) : transfer->offset;
  const int64_t weight = atomic_exchange(&descriptor->weight, 0);
  const bool is_same_file = atomic_exchange(&descriptor->inode, file->stx_ino) == file->stx_ino;
  const off_t advance = offset - atomic_exchange(&descriptor->offset, offset);
  // Small reads at random are left to the kernel, whose cache serves them when they come again.
  const bool is_stream = is_same_file && (transfer->writes || (advance > 0 && advance <= weight));
  if (offset < 0 || (length < kLargeBytes && !is_stream && !is_eager)) return NULL;
  if (!transfer->writes && (uint64_t)offset >= file->stx_size) return NULL;
  if (suits_a_channel(transfer, file, offset)) {
    struct Channel* channel = take_channel(transfer->fd, file->stx_dev_minor,
                                           weight > (int64_t)length ? weight : (int64_t)length);
    if (channel == NULL) return NULL;
    channel->fd = transfer->fd;
    channel->inode = file->stx_ino;
    channel->writes = transfer->writes;
    channel->generation = process->generation;
    if (begin_grant(channel, (uint64_t)offset, length)) return channel;
    unlock(channel);
  }
  descriptor->weight = -kRetryWeight;
  return NULL;
}

static bool serves(const struct Channel* channel, const struct Transfer* transfer,
                   const struct statx* file) {
  return channel->fd == transfer->fd && channel->inode == file->stx_ino &&
         channel->mount == file->stx_dev_minor && channel->writes == transfer->writes &&
         channel->generation == process->generation && !is_revoked(channel);
}

/// Returns a locked channel that has a grant for the call, or null.
static struct Channel* find_channel(const struct Transfer* transfer, size_t length,
                                    struct Descriptor* descriptor) {
  struct Channel* channel = descriptor->channel;
  const int64_t weight =
      is_eager ? kChannelWeight : descriptor->weight + (int64_t)length + kCallWeight;
  if (channel == NULL && weight < kProbeWeight) {
    atomic_store_explicit(&descriptor->weight, weight, memory_order_relaxed);
    return NULL;
  }
  struct statx file;
  const bool is_ours = identify(transfer->fd, &file);
  if (is_ours && channel != NULL) {
    if (!try_lock(channel)) return NULL;  // Another thread has it, or the one that was interrupted.
    if (serves(channel, transfer, &file)) return channel;
    unlock(channel);
  }
  descriptor->weight = is_ours ? weight : -kRetryWeight;
  channel =
      is_ours && weight >= kProbeWeight ? get_grant(transfer, length, &file, descriptor) : NULL;
  descriptor->channel = channel;
  return channel;
}

/// Moves all parts at `offset`: through the channel for as long as that works, and the rest through
/// the kernel. Returns how many bytes were moved, or -1 if it failed before any.
static ssize_t move_parts(struct Channel* channel, const struct Transfer* transfer, off_t offset,
                          bool* has_failed) {
  ssize_t done = 0;
  for (int index = 0; index < transfer->part_count; ++index) {
    unsigned char* bytes = transfer->parts[index].iov_base;
    const size_t length = transfer->parts[index].iov_len;
    size_t moved = 0;
    if (!*has_failed) {
      *has_failed = transfer->writes
                        ? !write_ring(channel, (uint64_t)(offset + done), bytes, length, &moved)
                        : !read_ring(channel, (uint64_t)(offset + done), bytes, length, &moved);
    }
    done += (ssize_t)moved;
    if (*has_failed && moved < length) {
      int cancellable = 0;  // A thread that ended here would leave the offset ahead.
      pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellable);
      const ssize_t rest =
          transfer->writes
              ? next()->pwrite(transfer->fd, bytes + moved, length - moved, offset + done)
              : next()->pread(transfer->fd, bytes + moved, length - moved, offset + done);
      pthread_setcancelstate(cancellable, NULL);
      if (rest < 0) return done > 0 ? done : -1;
      done += rest;
      moved += (size_t)rest;
    }
    if (moved < length) break;
  }
  return done;
}

/// Makes the call with a locked channel, and unlocks that.
static bool transfer_through(struct Channel* channel, const struct Transfer* transfer,
                             size_t length, struct Descriptor* descriptor, ssize_t* result) {
  const int fd = transfer->fd;
  // One atomic step takes the call's range from the offset, which other processes may share.
  const off_t offset = transfer->offset != kOwnOffset
                           ? transfer->offset
                           : lseek(fd, (off_t)length, SEEK_CUR) - (off_t)length;
  if (offset < 0) {
    unlock(channel);
    return false;
  }
  bool has_failed =
      !transfer->writes && length < kLargeBytes && !is_next_read(channel, (uint64_t)offset);
  *result = move_parts(channel, transfer, offset, &has_failed);
  const int error = errno;
  if (has_failed) descriptor->channel = NULL;
  unlock(channel);
  const off_t unused = (off_t)length - (*result > 0 ? *result : 0);
  if (transfer->offset == kOwnOffset && unused > 0) lseek(fd, -unused, SEEK_CUR);
  errno = error;
  return true;
}

bool try_transfer(const struct Transfer* transfer, ssize_t* result) {
  const size_t length = length_of(transfer);
  if (process == NULL || length == 0) return false;
  const int error = errno;
  struct Descriptor* descriptor = &process->descriptors[transfer->fd % kDescriptors];
  if (descriptor->channel != NULL) pthread_testcancel();
  struct Channel* channel = find_channel(transfer, length, descriptor);
  const bool taken =
      channel != NULL && transfer_through(channel, transfer, length, descriptor, result);
  if (!taken || *result >= 0) errno = error;
  return taken;
}
