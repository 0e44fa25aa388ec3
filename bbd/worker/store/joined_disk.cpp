#include <algorithm>
#include <map>
#include <mutex>

#include "bbd/worker/store/disk.hpp"
#include "common/base/units.hpp"

namespace cistern::store {
namespace {

/// A device with this much free has room for the segments that are still growing on it, and for the
/// journals.
constexpr uint64_t kAmpleBytes = 512 * kMiB;

class JoinedDisk final : public Disk {
 public:
  explicit JoinedDisk(std::vector<std::unique_ptr<Disk>> disks) : disks_(std::move(disks)) {}

  Status find_files() {
    for (const auto& disk : disks_) {
      TRY_LET(names, disk->list());
      for (const std::string& name : names) homes_[name] = disk.get();
    }
    return kDone;
  }

  Result<std::unique_ptr<DiskFile>> open(const std::string& name, IfAbsent absent) override {
    const std::scoped_lock lock(mutex_);
    if (const auto home = homes_.find(name); home != homes_.end()) {
      return home->second->open(name, absent);
    }
    if (absent == IfAbsent::kFail) return fail(ENOENT, "{} is on none of the devices", name);
    Disk& disk = choose(name);
    auto file = disk.open(name, absent);
    if (file) homes_[name] = &disk;
    return file;
  }

  Result<Fd> open_descriptor(const std::string& name) override {
    TRY_LET(home, home_of(name));
    return home->open_descriptor(name);
  }

  Result<std::vector<std::string>> list() override {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> names;
    names.reserve(homes_.size());
    for (const auto& entry : homes_) names.push_back(entry.first);
    return names;
  }

  Status rename(const std::string& from, const std::string& to) override {
    TRY_LET(home, home_of(from));
    if (const auto other = home_of(to); other && *other != home) return fail(EXDEV);
    TRY(home->rename(from, to));
    const std::scoped_lock lock(mutex_);
    homes_.erase(from);
    homes_[to] = home;
    return kDone;
  }

  Status remove(const std::string& name) override {
    TRY_LET(home, home_of(name));
    TRY(home->remove(name));
    const std::scoped_lock lock(mutex_);
    homes_.erase(name);
    return kDone;
  }

  Status sync() override {
    for (const auto& disk : disks_) TRY(disk->sync());
    return kDone;
  }

  Result<uint64_t> free_bytes() override {
    uint64_t total = 0;
    for (const auto& disk : disks_) {
      TRY_LET(free, disk->free_bytes());
      total += free;
    }
    return total;
  }

 private:
  Result<Disk*> home_of(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto home = homes_.find(name);
    if (home == homes_.end()) return fail(ENOENT, "{} is on none of the devices", name);
    return home->second;
  }

  /// Chooses the device for a new file: that of the file which it is to replace, or else the next
  /// that has ample room, or else the one that has most.
  Disk& choose(const std::string& name) {
    const auto original = homes_.find(name.substr(0, name.rfind('.')));
    if (original != homes_.end()) return *original->second;
    Disk* best = disks_.front().get();
    uint64_t most = 0;
    for (size_t tried = 0; tried < disks_.size() && most < kAmpleBytes; ++tried) {
      Disk& disk = *disks_[next_disk_++ % disks_.size()];
      if (const auto free = disk.free_bytes(); free && *free > most) {
        best = &disk;
        most = *free;
      }
    }
    return *best;
  }

  std::vector<std::unique_ptr<Disk>> disks_;
  std::mutex mutex_;
  std::map<std::string, Disk*> homes_;
  size_t next_disk_ = 0;
};

}  // namespace

Result<std::unique_ptr<Disk>> join_disks(std::vector<std::unique_ptr<Disk>> disks) {
  if (disks.size() == 1) return std::move(disks.front());
  auto joined = std::make_unique<JoinedDisk>(std::move(disks));
  TRY(joined->find_files());
  return std::unique_ptr<Disk>(std::move(joined));
}

}  // namespace cistern::store
