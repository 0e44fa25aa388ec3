// bb-caching-fs DIRECTORY SECONDS FAULTS: one sandbox node's client of the backing storage.
//
// It mounts a view of DIRECTORY over that directory, in which the kernel keeps names, missing names
// and attributes for SECONDS, as an NFS client does. Each request is made with its caller's rights.
#include <dirent.h>
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include <array>
#include <cstdio>
#include <utility>
#include <vector>

#include "examples/caching_fs/faults.hpp"
#include "examples/caching_fs/inodes.hpp"

namespace cistern::sandbox {
namespace {

/// Enough for all of a worker's calls to hang, and the job's to go on.
constexpr int kThreads = 32;

struct Mount {
  int root;
  double timeout;
  Faults faults;
  Inodes inodes{};
};

std::string path_of(int fd) { return "/proc/self/fd/" + std::to_string(fd); }
int fd_of(const fuse_file_info* file) { return static_cast<int>(file->fh); }

/// For this thread alone, which the C library's setgroups cannot do.
void take_groups_of(uid_t user) {
  thread_local uid_t current = 0;
  if (std::exchange(current, user) == user) return;
  std::array<gid_t, 64> groups{};
  int count = groups.size();
  std::array<char, 1024> text{};
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(user, &entry, text.data(), text.size(), &found);
  if (found == nullptr || ::getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count) < 0)
    count = 0;
  ::syscall(SYS_setgroups, count, groups.data());
}

/// One request. Each operation replies exactly once.
class Call {
 public:
  explicit Call(fuse_req_t request)
      : request_(request), mount_(*static_cast<Mount*>(fuse_req_userdata(request))) {
    const fuse_ctx& caller = *fuse_req_ctx(request);
    take_groups_of(caller.uid);
    ::setfsgid(caller.gid);
    ::setfsuid(caller.uid);
    ::umask(caller.umask);
  }

  void lookup(fuse_ino_t parent, const char* name) {
    const fuse_entry_param entry = find(parent, name);
    if (entry.ino == 0 && errno != ENOENT) return reply(-1);
    fuse_reply_entry(request_, &entry);  // With no inode, it caches the name as missing.
  }

  void forget(fuse_ino_t inode, uint64_t lookups) {
    mount_.inodes.forget(held(inode), lookups);
    fuse_reply_none(request_);
  }

  void getattr(fuse_ino_t inode, fuse_file_info* /*file*/) {
    struct stat attributes{};
    if (::fstat(held(inode), &attributes) != 0) return reply(-1);
    fuse_reply_attr(request_, &attributes, mount_.timeout);
  }

  void setattr(fuse_ino_t inode, struct stat* wanted, int which, fuse_file_info* file) {
    const auto asks = [which](int bits) { return (which & bits) != 0; };
    const std::string path = path_of(held(inode));
    if (asks(FUSE_SET_ATTR_MODE) && mount_.faults.applies("chmod", path)) return refuse(EPERM);
    if (asks(FUSE_SET_ATTR_MODE) && ::chmod(path.c_str(), wanted->st_mode) != 0) return reply(-1);
    const uid_t user = asks(FUSE_SET_ATTR_UID) ? wanted->st_uid : ~uid_t{};
    const gid_t group = asks(FUSE_SET_ATTR_GID) ? wanted->st_gid : ~gid_t{};
    if (asks(FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID) && ::chown(path.c_str(), user, group) != 0)
      return reply(-1);
    if (asks(FUSE_SET_ATTR_SIZE) && resize(path, file, wanted->st_size) != 0) return reply(-1);
    const auto time = [&](int given, int now, timespec value) {
      if (asks(now)) return timespec{0, UTIME_NOW};
      return asks(given) ? value : timespec{0, UTIME_OMIT};
    };
    const std::array times{time(FUSE_SET_ATTR_ATIME, FUSE_SET_ATTR_ATIME_NOW, wanted->st_atim),
                           time(FUSE_SET_ATTR_MTIME, FUSE_SET_ATTR_MTIME_NOW, wanted->st_mtim)};
    if (::utimensat(AT_FDCWD, path.c_str(), times.data(), 0) != 0) return reply(-1);
    getattr(inode, file);
  }

  void readlink(fuse_ino_t inode) {
    std::array<char, PATH_MAX + 1> target{};
    if (::readlinkat(held(inode), "", target.data(), PATH_MAX) < 0) return reply(-1);
    fuse_reply_readlink(request_, target.data());
  }

  void mknod(fuse_ino_t parent, const char* name, mode_t mode, dev_t device) {
    reply_made(::mknodat(held(parent), name, mode, device), parent, name);
  }
  void mkdir(fuse_ino_t parent, const char* name, mode_t mode) {
    reply_made(::mkdirat(held(parent), name, mode), parent, name);
  }
  void symlink(const char* target, fuse_ino_t parent, const char* name) {
    reply_made(::symlinkat(target, held(parent), name), parent, name);
  }
  void link(fuse_ino_t inode, fuse_ino_t parent, const char* name) {
    const std::string path = path_of(held(inode));
    reply_made(::linkat(AT_FDCWD, path.c_str(), held(parent), name, AT_SYMLINK_FOLLOW), parent,
               name);
  }
  void unlink(fuse_ino_t parent, const char* name) { reply(::unlinkat(held(parent), name, 0)); }
  void rmdir(fuse_ino_t parent, const char* name) {
    reply(::unlinkat(held(parent), name, AT_REMOVEDIR));
  }
  void rename(fuse_ino_t parent, const char* name, fuse_ino_t new_parent, const char* new_name,
              unsigned flags) {
    if (flags != 0) return refuse(EINVAL);  // NFS cannot exchange names either.
    reply(::renameat(held(parent), name, held(new_parent), new_name));
  }

  void open(fuse_ino_t inode, fuse_file_info* file) {
    struct stat attributes{};  // For a removed file, the kernel then looks the name up again.
    if (::fstat(held(inode), &attributes) == 0 && attributes.st_nlink == 0) return refuse(ESTALE);
    const int fd = ::open(path_of(held(inode)).c_str(), file->flags & ~(O_NOFOLLOW | O_DIRECT));
    if (fd < 0) return reply(-1);
    file->fh = static_cast<uint64_t>(fd);
    if (fuse_reply_open(request_, file) != 0) ::close(fd);
  }

  void create(fuse_ino_t parent, const char* name, mode_t mode, fuse_file_info* file) {
    const int fd = ::openat(held(parent), name, file->flags & ~O_DIRECT, mode);
    if (fd < 0) return reply(-1);
    file->fh = static_cast<uint64_t>(fd);
    const fuse_entry_param entry = entry_for(::open(path_of(fd).c_str(), O_PATH));
    if (fuse_reply_create(request_, &entry, file) != 0) ::close(fd);
  }

  void read(fuse_ino_t /*inode*/, size_t size, off_t offset, fuse_file_info* file) {
    std::vector<char> bytes(size);
    reply_bytes(::pread(fd_of(file), bytes.data(), size, offset), bytes);
  }

  void write(fuse_ino_t /*inode*/, const char* bytes, size_t size, off_t offset,
             fuse_file_info* file) {
    const ssize_t written = ::pwrite(fd_of(file), bytes, size, offset);
    if (written < 0) return reply(-1);
    fuse_reply_write(request_, static_cast<size_t>(written));
  }

  void lseek(fuse_ino_t /*inode*/, off_t offset, int whence, fuse_file_info* file) {
    const off_t found = ::lseek(fd_of(file), offset, whence);
    if (found < 0) return reply(-1);
    fuse_reply_lseek(request_, found);
  }

  /// This is close(2). A file that fails there loses its second half.
  void flush(fuse_ino_t /*inode*/, fuse_file_info* file) {
    const int fd = fd_of(file);
    mount_.faults.wait_out("stall", path_of(fd));
    const bool written = (::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    if (!written || !mount_.faults.applies("close", path_of(fd))) return reply(0);
    refuse(::ftruncate(fd, ::lseek(fd, 0, SEEK_END) / 2) == 0 ? EDQUOT : errno);
  }

  void fsync(fuse_ino_t /*inode*/, int /*data_only*/, fuse_file_info* file) {
    reply(::fsync(fd_of(file)));
  }
  void release(fuse_ino_t /*inode*/, fuse_file_info* file) { reply(::close(fd_of(file))); }

  void readdir(fuse_ino_t /*inode*/, size_t size, off_t offset, fuse_file_info* directory) {
    std::vector<char> listed(size);
    ::lseek(fd_of(directory), offset, SEEK_SET);
    const ssize_t length = ::syscall(SYS_getdents64, fd_of(directory), listed.data(), size);
    if (length < 0) return reply(-1);
    std::vector<char> page(size);
    size_t used = 0;
    for (ssize_t at = 0; at < length;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(listed.data() + at);
      struct stat kind{};
      kind.st_ino = entry.d_ino;
      kind.st_mode = DTTOIF(mode_t{entry.d_type});
      const size_t needed = fuse_add_direntry(request_, page.data() + used, size - used,
                                              entry.d_name, &kind, entry.d_off);
      if (needed > size - used) break;
      used += needed;
      at += entry.d_reclen;
    }
    fuse_reply_buf(request_, page.data(), used);
  }

  void statfs(fuse_ino_t inode) {
    struct statvfs space{};
    if (::fstatvfs(held(inode), &space) != 0) return reply(-1);
    fuse_reply_statfs(request_, &space);
  }

  void getxattr(fuse_ino_t inode, const char* name, size_t size) {
    std::vector<char> value(size);
    reply_bytes(::getxattr(path_of(held(inode)).c_str(), name, value.data(), size), value);
  }
  void listxattr(fuse_ino_t inode, size_t size) {
    std::vector<char> names(size);
    reply_bytes(::listxattr(path_of(held(inode)).c_str(), names.data(), size), names);
  }
  void setxattr(fuse_ino_t inode, const char* name, const char* value, size_t size, int flags) {
    const std::string path = path_of(held(inode));
    if (mount_.faults.applies("chmod", path)) return refuse(ENOTSUP);  // An ACL sets the mode too.
    reply(::setxattr(path.c_str(), name, value, size, flags));
  }
  void removexattr(fuse_ino_t inode, const char* name) {
    reply(::removexattr(path_of(held(inode)).c_str(), name));
  }

  /// These locks belong to the open file, and not to the process.
  void getlk(fuse_ino_t /*inode*/, fuse_file_info* file, struct flock* lock) {
    lock->l_pid = 0;
    if (::fcntl(fd_of(file), F_OFD_GETLK, lock) != 0) return reply(-1);
    lock->l_pid = 0;
    fuse_reply_lock(request_, lock);
  }
  void setlk(fuse_ino_t /*inode*/, fuse_file_info* file, struct flock* lock, int waits) {
    const std::string path = path_of(fd_of(file));
    if (mount_.faults.applies("no-locks", path)) return refuse(ENOLCK);
    if (mount_.faults.applies("local-locks", path)) return reply(0);
    lock->l_pid = 0;
    reply(::fcntl(fd_of(file), waits != 0 ? F_OFD_SETLKW : F_OFD_SETLK, lock));
  }

 private:
  /// An inode's number is its descriptor, which is never as low as the root's number.
  [[nodiscard]] int held(fuse_ino_t inode) const {
    return inode == FUSE_ROOT_ID ? mount_.root : static_cast<int>(inode);
  }

  /// Without an inode if `fd` is an error.
  fuse_entry_param entry_for(int fd) {
    fuse_entry_param entry{};
    entry.attr_timeout = entry.entry_timeout = mount_.timeout;
    if (fd >= 0 && ::fstat(fd, &entry.attr) == 0)
      entry.ino = static_cast<fuse_ino_t>(mount_.inodes.remember(fd, entry.attr));
    return entry;
  }

  fuse_entry_param find(fuse_ino_t parent, const char* name) {
    return entry_for(::openat(held(parent), name, O_PATH | O_NOFOLLOW));
  }

  static int resize(const std::string& path, const fuse_file_info* file, off_t size) {
    return file != nullptr ? ::ftruncate(fd_of(file), size) : ::truncate(path.c_str(), size);
  }

  void refuse(int error) { fuse_reply_err(request_, error); }
  /// Passes on what a system call has returned.
  void reply(int returned) { refuse(returned < 0 ? errno : 0); }

  void reply_made(int returned, fuse_ino_t parent, const char* name) {
    if (returned < 0) return reply(returned);
    const fuse_entry_param entry = find(parent, name);
    if (entry.ino == 0) return refuse(ESTALE);  // Another node has moved it already.
    fuse_reply_entry(request_, &entry);
  }

  /// A caller that gave no room asks for the length.
  void reply_bytes(ssize_t length, const std::vector<char>& bytes) {
    if (length < 0) return reply(-1);
    if (bytes.empty()) fuse_reply_xattr(request_, static_cast<size_t>(length));
    if (!bytes.empty()) fuse_reply_buf(request_, bytes.data(), static_cast<size_t>(length));
  }

  fuse_req_t request_;
  Mount& mount_;
};

template <auto kOperation>
constexpr auto kServe =
    [](fuse_req_t request, auto... arguments) { (Call(request).*kOperation)(arguments...); };

fuse_lowlevel_ops operations() {
  fuse_lowlevel_ops served{};
  served.init = [](void* /*mount*/, fuse_conn_info* connection) {
    connection->want |= FUSE_CAP_POSIX_ACL | FUSE_CAP_DONT_MASK;
  };
  served.lookup = kServe<&Call::lookup>;
  served.forget = kServe<&Call::forget>;
  served.getattr = kServe<&Call::getattr>;
  served.setattr = kServe<&Call::setattr>;
  served.readlink = kServe<&Call::readlink>;
  served.mknod = kServe<&Call::mknod>;
  served.mkdir = kServe<&Call::mkdir>;
  served.symlink = kServe<&Call::symlink>;
  served.link = kServe<&Call::link>;
  served.unlink = kServe<&Call::unlink>;
  served.rmdir = kServe<&Call::rmdir>;
  served.rename = kServe<&Call::rename>;
  served.open = served.opendir = kServe<&Call::open>;
  served.create = kServe<&Call::create>;
  served.read = kServe<&Call::read>;
  served.write = kServe<&Call::write>;
  served.lseek = kServe<&Call::lseek>;
  served.flush = kServe<&Call::flush>;
  served.fsync = served.fsyncdir = kServe<&Call::fsync>;
  served.release = served.releasedir = kServe<&Call::release>;
  served.readdir = kServe<&Call::readdir>;
  served.statfs = kServe<&Call::statfs>;
  served.getxattr = kServe<&Call::getxattr>;
  served.listxattr = kServe<&Call::listxattr>;
  served.setxattr = kServe<&Call::setxattr>;
  served.removexattr = kServe<&Call::removexattr>;
  served.getlk = kServe<&Call::getlk>;
  served.setlk = kServe<&Call::setlk>;
  return served;
}

/// Returns if it cannot mount. Otherwise the process ends with its node.
void serve(const char* directory, double timeout, const char* faults) {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &descriptors);

  Mount mount{::open(directory, O_PATH), timeout, Faults(faults)};
  fuse_args options{};
  fuse_opt_add_arg(&options, "bb-caching-fs");
  fuse_opt_add_arg(&options, "-oallow_other,default_permissions,subtype=bb-caching-fs");
  const fuse_lowlevel_ops served = operations();
  fuse_session* session = fuse_session_new(&options, &served, sizeof served, &mount);
  if (session == nullptr || fuse_session_mount(session, directory) != 0) return;
  std::array<std::jthread, kThreads> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([session] {
      ::unshare(CLONE_FS);  // For a umask of its own.
      fuse_session_loop(session);
    });
  }
}

}  // namespace
}  // namespace cistern::sandbox

int main(int argc, char** argv) {
  if (argc == 4) cistern::sandbox::serve(argv[1], std::strtod(argv[2], nullptr), argv[3]);
  if (argc != 4) std::fputs("usage: bb-caching-fs DIRECTORY SECONDS FAULTS\n", stderr);
  return 1;
}
