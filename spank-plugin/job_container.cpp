// Shows a job its buffer where Slurm gives it a mount namespace of its own.
//
// job_container/tmpfs makes a private copy of the node's mounts, which gets no later ones: not a
// restarted worker's, nor the first if the prolog comes afterwards. So $BB_ROOT is bound in from
// the node's namespace, as a slave of that.
#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>

#include "common/base/text.hpp"
#include "common/plan/job_environment.hpp"
#include "common/system/posix.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

constexpr const char* kOwnNamespace = "/proc/self/ns/mnt";
constexpr int kRecursive = 0x8000;  // AT_RECURSIVE, which older releases of glibc lack.

/// The node's mount namespace. slurmstepd begins in it, and each task inherits this descriptor.
Fd& node_namespace() {
  static Fd opened;
  return opened;
}

bool is_same_file(const Fd& one, const Fd& other) {
  struct stat first{};
  struct stat second{};
  return ::fstat(one.get(), &first) == 0 && ::fstat(other.get(), &second) == 0 &&
         first.st_ino == second.st_ino;
}

Result<bool> is_mount_point(const std::string& path) {
  TRY_LET(mounts, read_file("/proc/self/mounts", kGiB));
  return mounts.find(fmt::format(" {} ", std::filesystem::weakly_canonical(path).string())) !=
         std::string::npos;
}

/// Clones the node's tree at `path`. The clone has the mounts below it too, and shares their
/// events.
Result<Fd> clone_from_node(const std::string& path, const Fd& job_namespace) {
  TRY_LET(directory, open_file(".", O_PATH));
  if (::setns(node_namespace().get(), CLONE_NEWNS) != 0)
    return fail_errno("cannot enter the node's mount namespace");
  Fd tree(static_cast<int>(::syscall(SYS_open_tree, AT_FDCWD, path.c_str(),
                                     OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | kRecursive)));
  const Error failure = fail_errno("cannot bind {}", quote(path));
  // The task must not run outside its container.
  if (::setns(job_namespace.get(), CLONE_NEWNS) != 0 || ::fchdir(directory.get()) != 0) ::_exit(1);
  if (!tree) return failure;
  return tree;
}

Status bind_from_node(const std::string& path, const Fd& job_namespace) {
  TRY_LET(tree, clone_from_node(path, job_namespace));
  if (::syscall(SYS_move_mount, tree.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH) !=
          0 ||
      ::syscall(SYS_mount, nullptr, path.c_str(), nullptr, MS_SLAVE | MS_REC, nullptr) != 0)
    return fail_errno("cannot bind {} into the job's container", quote(path));
  return kDone;
}

}  // namespace

Status note_node_namespace(const Hook& hook) {
  if (spank_remote(hook.spank) != 1) return kDone;
  TRY_LET(opened, open_file(kOwnNamespace, O_RDONLY));
  node_namespace() = std::move(opened);
  return kDone;
}

Status show_buffer_in_container(const Hook& hook) {
  TRY_LET(job_namespace, open_file(kOwnNamespace, O_RDONLY));
  if (!node_namespace() || is_same_file(job_namespace, node_namespace())) return kDone;
  ::flock(job_namespace.get(), LOCK_EX);  // Against the job's other tasks.
  const std::string root = job_root(run_directory(hook), hook.item(S_JOB_ID));
  TRY_LET(is_bound, is_mount_point(root));
  const Status bound = is_bound ? kDone : bind_from_node(root, job_namespace);
  if (bound) return kDone;
  // Before Linux 5.2, or in a user namespace, the job makes do with the container's own copy.
  TRY_LET(has_copy, is_mount_point(mount_point(root)));
  return has_copy ? kDone : bound;
}

}  // namespace cistern::spank
