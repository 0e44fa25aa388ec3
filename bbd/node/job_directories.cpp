#include "bbd/node/job_directories.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/acl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <memory>

#include "bbd/node/mount.hpp"
#include "bbd/node/scope.hpp"
#include "common/base/text.hpp"
#include "common/control/socket.hpp"
#include "common/plan/job_environment.hpp"
#include "common/system/account.hpp"
#include "common/system/affinity.hpp"
#include "common/system/directory.hpp"

namespace cistern::node {
namespace {

bool is_root() { return ::geteuid() == 0; }

/// Detects systemd as sd_booted(3) does. Nobody else may then write to the top of its hierarchy.
bool leaves_cgroups_to_systemd(const Config& config) {
  return config.cgroup_root == kDefaultCgroupRoot && ::access("/run/systemd/system", F_OK) == 0;
}

Status make_private_directory(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return kDone;
  return fail(errno).within("cannot make " + quote(path));
}

Status change_owner(const std::string& path, Owner owner) {
  if (!is_root() || ::lchown(path.c_str(), owner.uid, owner.gid) == 0) return kDone;
  return fail(errno).within("cannot change the owner of " + quote(path));
}

/// Lets one user look into a directory that stays root's, so that nothing in it can be changed.
Status grant_read_access(const std::string& path, Owner owner) {
  if (!is_root()) return kDone;
  const std::string text = fmt::format("u::rwx,u:{}:r-x,g::---,m::r-x,o::---", owner.uid);
  const std::unique_ptr<void, int (*)(void*)> acl(::acl_from_text(text.c_str()), ::acl_free);
  if (acl && ::acl_set_file(path.c_str(), ACL_TYPE_ACCESS, static_cast<acl_t>(acl.get())) == 0) {
    return kDone;
  }
  return fail(errno).within(fmt::format("cannot set an ACL on {}", quote(path)));
}

/// The worker's directory lies in one that only bbd may enter, so the user has no other way in.
Result<Fd> open_data_in(const std::string& directory, Owner owner) {
  const std::string data = join_path(directory, "data");
  TRY(make_own_directory(directory));
  TRY(make_private_directory(data));
  TRY(change_owner(data, owner));
  TRY(sync_directory(directory));
  TRY(sync_directory(parent_of(directory)));
  return open_file(data, O_RDONLY | O_DIRECTORY);
}

Result<Fd> write_launch(const worker::Launch& launch) {
  TRY_LET(memory, open_memory("cistern-launch"));
  TRY(write_at(memory.get(), 0, wire::encode(launch)));
  return std::move(memory);
}

/// Puts each descriptor at its number, of which the last is the highest, for the program that this
/// process is about to become.
Status place_descriptors(std::span<std::pair<int, int>> placements) {
  for (auto& [fd, number] : placements) {
    if (fd >= 0) fd = ::fcntl(fd, F_DUPFD_CLOEXEC, placements.back().second + 1);
  }
  for (const auto& [fd, number] : placements) {
    if (fd >= 0 && ::dup2(fd, number) < 0) return fail_errno("cannot hand a descriptor over");
  }
  return kDone;
}

}  // namespace

Result<FabricUse> probe_fabric(const FabricConfig& fabric, const std::string& coordinator) {
  TRY_LET(source, source_address_towards(coordinator));
  std::vector<std::string> command{sibling_program("bb-worker"), "--probe", source,
                                   fabric.provider};
  command.insert(command.end(), fabric.interfaces.begin(), fabric.interfaces.end());
  TRY_LET(output, output_of(command));
  const std::vector<std::string_view> lines = split(output, '\n');
  if (lines.size() < 3) return Error{EIO, output};
  const auto last = std::span(lines).last(3);  // Its log comes before.
  return FabricUse{std::string(last[0]), std::string(last[1]), std::string(last[2])};
}

JobDirectories::JobDirectories(const Config& config, BufferId id, const Plan& plan,
                               std::function<bool()> root_is_taken)
    : config_(config),
      id_(id),
      root_(job_root(config.run_directory, id.job)),
      root_is_taken_(std::move(root_is_taken)),
      mount_points_{mount_point(root_)},
      cgroup_(config.cgroup_root, id) {
  for (size_t index = 0; index < plan.volumes.size(); ++index)
    mount_points_.push_back(volume_point(root_, index));
  for (const std::string& device : config.pool(plan.pool).devices)
    directories_.push_back(join_path(device, "cistern-" + to_string(id)));
}

Result<ProcessId> JobDirectories::start_worker(const Assignment& assignment,
                                               std::span<const uint32_t> cpus, bool mount,
                                               bool has_served) const {
  if (directories_.empty()) return fail(EINVAL, "its bbd.toml no longer names the buffer's pool");
  const Owner owner = assignment.owner;
  TRY_LET(groups, is_root() ? groups_or_own(assignment.groups, owner.uid, owner.gid)
                            : std::vector<gid_t>());
  S3Config s3 = config_.s3;
  s3.home = assignment.home;
  TRY_LET(source, is_local_address(config_.coordinator)
                      ? Result(std::string("127.0.0.1"))
                      : source_address_towards(config_.coordinator));
  TRY_LET(launch, write_launch({assignment, groups, root_,
                                join_path(config_.run_directory, kNodeSocketName), config_.fabric,
                                source, mount, static_cast<uint32_t>(directories_.size()),
                                has_served, s3, config_.scrub}));
  TRY_LET(nothing, open_file("/dev/null", O_RDONLY));
  std::vector<Fd> devices;
  for (const std::string& directory : directories_) {
    auto device = open_data_in(directory, owner);
    const bool broken = device.code() == ENOENT || device.code() == EIO || device.code() == EROFS;
    if (!device) return Error{broken ? ENODEV : device.code(), device.error().message};
    devices.push_back(std::move(*device));
  }
  TRY(mount ? unmount() : close());
  // Only the worker keeps the connection: if bbd did too, a dead worker's clients would hang.
  TRY_LET(connections, mount ? open_root(assignment) : std::vector<Fd>(1));
  TRY_LET(listener, mount ? listen_on(worker_socket(root_)) : Fd());

  std::vector<std::pair<int, int>> placements{{nothing.get(), STDIN_FILENO},
                                              {launch.get(), worker::kLaunchFd},
                                              {connections.front().get(), worker::kMountFd},
                                              {listener.get(), worker::kSocketFd}};
  int number = worker::kFirstDeviceFd;
  for (const Fd& device : devices) placements.emplace_back(device.get(), number++);
  for (const Fd& volume : std::span(connections).subspan(1))
    placements.emplace_back(volume.get(), number++);
  TRY_LET(pid, start_process({sibling_program("bb-worker")}, [&]() -> Status {
            if (::setsid() < 0 || ::chdir("/") != 0) return fail_errno("cannot detach the worker");
            TRY(place_descriptors(placements));
            return cpus.empty() ? Status(kDone) : run_only_on(cpus);
          }));
  return identify_process(pid);
}

Status JobDirectories::confine(pid_t worker, std::optional<uint64_t> memory_bytes) const {
  // Files in memory are charged to their writer, and cannot be reclaimed.
  for (const std::string& directory : directories_) {
    struct statfs stats{};
    if (memory_bytes && ::statfs(directory.c_str(), &stats) == 0 && stats.f_type == TMPFS_MAGIC)
      *memory_bytes += stats.f_blocks * static_cast<uint64_t>(stats.f_bsize);
  }
  if (leaves_cgroups_to_systemd(config_)) return Scope(id_, worker).confine(memory_bytes);
  return cgroup_.confine(worker, memory_bytes);
}

Status JobDirectories::lower_priority(pid_t worker, bool unpin) const {
  constexpr int kNice = 10;
  constexpr int kOneThread = 1;                     // IOPRIO_WHO_PROCESS
  constexpr int kLowestBestEffort = (2 << 13) | 7;  // ioprio_set(2)
  const std::string process = fmt::format("/proc/{}", worker);
  // Where the kernel shares the CPU out by session, it is the session that has to be nice.
  if (const auto session = open_file(process + "/autogroup", O_WRONLY))
    std::ignore = ::write(session->get(), "10", 2);
  for (const std::string& task : names_in(process + "/task")) {
    const pid_t thread = std::stoi(task);
    ::setpriority(PRIO_PROCESS, static_cast<id_t>(thread), kNice);
    ::syscall(SYS_ioprio_set, kOneThread, thread, kLowestBestEffort);
    if (unpin) std::ignore = run_only_on(allowed_cpus(), thread);
  }
  return leaves_cgroups_to_systemd(config_) ? Scope(id_, worker).lower_priority()
                                            : cgroup_.lower_priority();
}

Result<std::vector<Fd>> JobDirectories::open_root(const Assignment& assignment) const {
  TRY(make_private_directory(root_));
  TRY(grant_read_access(root_, assignment.owner));
  std::vector<Fd> connections;
  for (const std::string& point : mount_points_) {
    const size_t index = connections.size();
    TRY(make_private_directory(point));
    TRY_LET(connection, mount_fuse(point, index > 0 && assignment.plan.volumes.at(index - 1).kind !=
                                                           Volume::Kind::kWriting));
    connections.push_back(std::move(connection));
  }
  return connections;
}

Status JobDirectories::unmount() const {
  if (root_is_taken_() || ::access(root_.c_str(), F_OK) != 0) return kDone;
  for (const std::string& point : mount_points_) {
    unmount_fuse(point);
    // If the buffer were still mounted, removing the tree would delete the job's files.
    if (::rmdir(point.c_str()) != 0 && errno == EBUSY)
      return fail(EBUSY, "cannot unmount {}", quote(point));
  }
  return remove_all(worker_socket(root_));
}

Status JobDirectories::close() const {
  if (root_is_taken_()) return kDone;
  TRY(unmount());
  return remove_all(root_);
}

Status JobDirectories::erase() const {
  cgroup_.remove();
  for (const std::string& directory : directories_) TRY(remove_all(directory));
  return kDone;
}

}  // namespace cistern::node
