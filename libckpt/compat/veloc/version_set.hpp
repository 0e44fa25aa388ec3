// The versions that have one name: which to restart from, and when one is due to drain.
#pragma once

#include "libckpt/compat/veloc/config.hpp"
#include "libckpt/compat/veloc/native_files.hpp"

namespace cistern::ckpt::compat::veloc {

/// One rank's view of a version that can be restarted from.
struct Source {
  int64_t version = 0;
  Result<SavedMemory> memory = fail(EINVAL, "the version holds files; use VELOC_Route_file");
  Result<std::string> file = fail(EINVAL, "the version holds memory; use VELOC_Recover_mem");
};

/// In a version of files, the one that a rank routed.
std::string file_name(uint32_t rank);

/// Its calls are collective, but where they say otherwise.
class VersionSet {
 public:
  /// `single` is the id of a process that checkpoints by itself. `group` and `setup` must outlive
  /// it.
  static Result<VersionSet> open(Group& group, const Setup& setup, const std::string& name,
                                 std::optional<uint32_t> single);

  Channel& channel() { return channel_; }

  /// Comes before a save.
  void prepare();
  /// Copies the memory, for Checkpoint::release. `slots` is the most regions that any rank has.
  Status capture(int64_t version, const Memory& memory, size_t slots);
  /// Comes after a save has been handed over.
  Status confirm(int64_t version, bool of_files);
  /// Local. Whether the last save has got as far as it is to go for now.
  Result<bool> is_finished(bool wait) { return channel_->has_reached(goal_, wait); }

  /// The highest usable version up to `bound`.
  Result<std::optional<int64_t>> find(int64_t bound);
  Result<Source> load(int64_t version);
  /// Local. For the rest of this run, unless it is saved again.
  void pass_over(int64_t version) { passed_over_.insert(version); }

  Status close(bool drain);

 private:
  VersionSet(Group& group, const Setup& setup, Channel channel, NativeFiles native, uint32_t id)
      : group_(&group),
        setup_(&setup),
        channel_(std::move(channel)),
        native_(std::move(native)),
        id_(id) {}

  /// These two give EIO for a version that is damaged.
  Result<Source> load_own(const Saved& saved);
  Result<Source> load_native(int64_t version);

  Group* group_;
  const Setup* setup_;
  Channel channel_;
  Slots slots_;
  NativeFiles native_;
  /// This process's, in the names of those.
  uint32_t id_;
  std::vector<int64_t> native_versions_;
  std::set<int64_t> passed_over_;
  /// What find() has checked last, so that load() need not.
  std::optional<Source> found_;
  Level goal_ = Level::kProtected;
  Instant last_due_ = std::chrono::steady_clock::now();
};

}  // namespace cistern::ckpt::compat::veloc
