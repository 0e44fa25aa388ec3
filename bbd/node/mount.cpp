#include "bbd/node/mount.hpp"

#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "common/base/text.hpp"
#include "common/system/process.hpp"

namespace cistern::node {

namespace {

/// The kernel's 128 KiB leaves a reader waiting for each request in turn. Only root may change it.
void read_further_ahead(const std::string& directory) {
  struct statx found{};
  if (::statx(AT_FDCWD, directory.c_str(), AT_STATX_DONT_SYNC, 0, &found) != 0) return;
  const auto setting = open_file(
      fmt::format("/sys/class/bdi/{}:{}/read_ahead_kb", found.stx_dev_major, found.stx_dev_minor),
      O_WRONLY);
  if (setting) std::ignore = write_at(setting->get(), 0, bytes_of("4096"));
}

}  // namespace

Result<Fd> mount_fuse(const std::string& directory, bool read_only) {
  if (const auto device = open_file("/dev/fuse", O_RDWR); !device) {
    return fail(device.code(), "{}; a buffer needs FUSE, and /dev/fuse is usually mode 0666",
                device.error().message);
  }
  // Without it fusermount3 mounts, and then refuses to unmount.
  if (::geteuid() != 0 && ::access("/etc/mtab", R_OK) != 0)
    return fail(EIO, "FUSE needs /etc/mtab; have root link it to /proc/self/mounts");
  // allow_other lets containers in, and the owner-only directory above keeps other users out.
  std::string program = "bbd";
  std::string options =
      fmt::format("-onosuid,nodev,default_permissions,fsname=cistern,subtype=cistern{}{}",
                  ::geteuid() == 0 ? ",allow_other" : "", read_only ? ",ro" : "");
  std::array<char*, 3> words{program.data(), options.data(), nullptr};
  fuse_args arguments = FUSE_ARGS_INIT(2, words.data());
  const fuse_lowlevel_ops none{};
  const std::unique_ptr<fuse_session, void (*)(fuse_session*)> session(
      fuse_session_new(&arguments, &none, sizeof none, nullptr), fuse_session_destroy);
  fuse_opt_free_args(&arguments);
  if (!session || fuse_session_mount(session.get(), directory.c_str()) != 0) {
    return fail(EIO, "cannot mount FUSE on {}; is fuse3 installed, and may this user mount?",
                quote(directory));
  }
  Fd connection(::fcntl(fuse_session_fd(session.get()), F_DUPFD_CLOEXEC, 0));
  if (!connection) return fail_errno("cannot keep the FUSE connection");
  read_further_ahead(directory);
  return connection;
}

void unmount_fuse(const std::string& directory) {
  if (::geteuid() == 0) {
    while (::umount2(directory.c_str(), MNT_FORCE | MNT_DETACH | UMOUNT_NOFOLLOW) == 0) {
      // The user may have mounted more on top.
    }
  } else if (const auto helper = start_process({"fusermount3", "-uzq", "--", directory})) {
    wait_for_exit(*helper);
  }
}

}  // namespace cistern::node
