#include "stage/posix/lock.hpp"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <thread>

#include "common/async/clock.hpp"
#include "common/base/checksum.hpp"
#include "common/base/text.hpp"
#include "common/base/units.hpp"
#include "common/system/directory.hpp"
#include "common/system/process.hpp"
#include "stage/posix/client_cache.hpp"
#include "stage/temp_names.hpp"

namespace cistern::stage {
namespace {

constexpr Duration kRenewalInterval = 2s;
constexpr Duration kLeaseTtl = 15s;
constexpr Duration kLongestPause = 400ms;

Result<struct statx> stat_named(const std::string& path) {
  revalidate_name(path);
  auto found = stat_at_server(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW);
  if (!found) return found.error().within(quote(path));
  return found;
}

/// Returns when a lease was last renewed, by the storage's clock, so nodes' clocks need not agree.
Result<Duration> time_of_renewal(const std::string& lease) {
  TRY_LET(found, stat_named(lease));
  return Duration(to_nanoseconds({found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec}));
}

/// One process's attempt to get the lease. A lease file is named PATH.CLIENT.UNIQUE.
class Contender {
 public:
  /// `client` names this node's mount if that has granted the lock, and is otherwise empty.
  Contender(const std::string& path, std::string client)
      : prefix_(path + "."), client_(std::move(client)) {}

  Result<std::unique_ptr<LeaseFile>> take() {
    for (;;) {
      const std::string unique = unique_suffix();
      const std::string own = fmt::format("{}{}.{}", prefix_, client_, unique);
      TRY(open_file(own, O_WRONLY | O_CREAT | O_EXCL, 0666));
      auto lease = std::make_unique<LeaseFile>(own);
      TRY_LET(alone, is_alone(own));
      if (alone) return lease;
      lease.reset();
      // Wait for a random time, so that two contenders that saw each other do not collide again.
      std::this_thread::sleep_for(kLongestPause * (1 + static_cast<int>(fingerprint(unique) % 16)) /
                                  16);
    }
  }

 private:
  struct Observation {
    Duration renewed;
    Instant when;
  };

  /// True if no other lease may be live. Removes the leases that have expired. EAGAIN once it has
  /// seen another lease renewed.
  Result<bool> is_alone(const std::string& own) {
    TRY_LET(now, time_of_renewal(own));
    const std::string directory = parent_of(own);
    TRY_LET(names, list_directory(directory));
    bool alone = true;
    for (const std::string& name : names) {
      const std::string other = join_path(directory, name);
      if (!other.starts_with(prefix_) || other == own) continue;
      TRY_LET(live, may_be_live(other, now));
      if (!live) ::unlink(other.c_str());
      alone = alone && !live;
    }
    return alone;
  }

  Result<bool> may_be_live(const std::string& lease, Duration now) {
    // This mount has granted us the lock that it once granted that lease's holder, so that is gone.
    if (!client_.empty() && lease.starts_with(prefix_ + client_)) return false;
    const auto renewed = time_of_renewal(lease);
    if (renewed.code() == ENOENT || renewed.code() == ESTALE) return false;
    TRY(renewed);
    const Instant local_now = std::chrono::steady_clock::now();
    const Observation& first =
        seen_.try_emplace(lease, Observation{*renewed, local_now}).first->second;
    if (first.renewed != *renewed) return fail(EAGAIN).within(quote(lease));
    return std::max(now - *renewed, local_now - first.when) < kLeaseTtl;
  }

  std::string prefix_;
  std::string client_;
  std::map<std::string, Observation> seen_;
};

/// Takes the fcntl lock, and returns Contender's `client`, which is empty if the file system has no
/// locks. EAGAIN if another process has the lock.
Result<std::string> try_lock(const Fd& file, const struct statx& opened) {
  struct flock whole{};
  whole.l_type = F_WRLCK;
  if (::fcntl(file.get(), F_OFD_SETLK, &whole) != 0) {
    if (errno == EAGAIN || errno == EACCES) return fail(EAGAIN);
    return std::string();
  }
  utsname host{};
  ::uname(&host);
  const auto boot = read_file("/proc/sys/kernel/random/boot_id", kKiB);
  const std::string mount = fmt::format("{} {} {}:{}", host.nodename, boot ? *boot : "",
                                        opened.stx_dev_major, opened.stx_dev_minor);
  return fmt::format("{:016x}", fingerprint(mount));
}

/// Removes a lock file that is another user's, and that we cannot open, unless its lease is live.
Status remove_if_abandoned(const std::string& path) {
  TRY_LET(lease, Contender(path, "").take());
  if (::unlink(path.c_str()) != 0) return fail_errno("cannot remove {}", quote(path));
  lease.reset();
  return kDone;
}

/// ESTALE if the file that it has locked was removed or replaced meanwhile.
Result<LockedFile> lock_once(const std::string& path) {
  revalidate_name(path);
  auto file = open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0666);
  if (file.code() == EACCES) {
    TRY(remove_if_abandoned(path));
    return fail(ESTALE);
  }
  TRY(file);
  TRY_LET(opened, stat_at_server(file->get(), "", AT_EMPTY_PATH));
  TRY_LET(client, try_lock(*file, opened));
  TRY_LET(lease, Contender(path, client).take());
  const auto named = stat_named(path);
  if (!named && named.code() != ENOENT) return named.error();
  if (!named || named->stx_ino != opened.stx_ino) return fail(ESTALE);
  lease->keep_alive();
  return LockedFile{std::move(*file), std::move(lease)};
}

}  // namespace

LeaseFile::LeaseFile(std::string path) : path_(std::move(path)), owner_(::getpid()) {}

LeaseFile::~LeaseFile() {
  if (::getpid() == owner_) ::unlink(path_.c_str());
}

void LeaseFile::keep_alive() {
  // The thread is never joined, since it may hang in the storage.
  start_signalless_thread([path = path_, stopped = alive_.get_future().share()] {
    while (stopped.wait_for(kRenewalInterval) == std::future_status::timeout) {
      if (::utimensat(AT_FDCWD, path.c_str(), nullptr, 0) != 0 && errno == ENOENT) return;
    }
  }).detach();
}

bool LeaseFile::is_lost() const { return stat_named(path_).code() == ENOENT; }

Result<LockedFile> lock_file(const std::string& path) {
  // A round gives ESTALE when it meets a holder that is just releasing the lock.
  constexpr int kRounds = 16;
  Result<LockedFile> locked = fail(ESTALE);
  for (int round = 0; round < kRounds && locked.code() == ESTALE; ++round) locked = lock_once(path);
  if (!locked) return locked.error().within("cannot lock " + quote(path));
  return locked;
}

}  // namespace cistern::stage
