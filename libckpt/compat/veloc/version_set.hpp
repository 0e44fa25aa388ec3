// The versions that a VELOC program saves under one name. This decides which to restart from, and
// when one is due to drain.
#pragma once

#include "libckpt/compat/veloc/config.hpp"
#include "libckpt/compat/veloc/native_files.hpp"

namespace cistern::ckpt::compat::veloc {

/// One rank's data in a version that can be restarted from. One of `memory` and `file` has a value,
/// and the other says why it has none.
struct Source {
  int64_t version = 0;
  Result<SavedMemory> memory = fail(EINVAL, "the version holds files; use VELOC_Route_file");
  Result<std::string> file = fail(EINVAL, "the version holds memory; use VELOC_Recover_mem");
};

/// The name of a rank's routed file within a version of files.
std::string file_name(uint32_t rank);

/// The Session owns one for each name. Its calls are collective unless marked "Local".
class VersionSet {
 public:
  /// `single` is the id of a process that checkpoints by itself. `group` and `setup` must outlive
  /// the set.
  static Result<VersionSet> open(Group& group, const Setup& setup, const std::string& name,
                                 std::optional<uint32_t> single);

  Channel& channel() { return channel_; }

  /// Waits for the previous save, and decides whether the next is due to drain. Call it before each
  /// save.
  void prepare();
  /// Copies the memory into the arena. Checkpoint::finish_save() must follow. `slots` is the most
  /// regions that any rank has.
  Status capture(int64_t version, const Memory& memory, size_t slots);
  /// Waits for as much of a save as the settings require. Call it after the save has been handed
  /// over.
  Status confirm(int64_t version, bool of_files);
  /// Local. True if the last save has drained or, if it is not due to, is protected. With `wait`,
  /// it waits for that.
  Result<bool> is_finished(bool wait) { return channel_->has_reached(goal_, wait); }

  /// Returns the highest usable version up to and including `bound`, or nothing if there is none.
  /// Fails with EIO if all that it tried are damaged.
  Result<std::optional<int64_t>> find(int64_t bound);
  /// Verifies a version, unless find() just has, and opens this rank's data in it.
  Result<Source> load(int64_t version);
  /// Local. Makes find() skip a version for the rest of this run, unless it is saved again.
  void pass_over(int64_t version) { passed_over_.insert(version); }

  Status close(bool drain);

 private:
  VersionSet(Group& group, const Setup& setup, Channel channel, NativeFiles native, uint32_t id)
      : group_(&group),
        setup_(&setup),
        channel_(std::move(channel)),
        native_(std::move(native)),
        id_(id) {}

  /// These two open a version that this layer wrote, and one that VELOC itself wrote. They fail
  /// with EIO if it is damaged.
  Result<Source> load_own(const VersionSummary& saved);
  Result<Source> load_native(int64_t version);

  Group* group_;
  const Setup* setup_;
  Channel channel_;
  Slots slots_;
  NativeFiles native_;
  /// This process's id in the names of the files that VELOC itself wrote.
  uint32_t id_;
  std::vector<int64_t> native_versions_;
  std::set<int64_t> passed_over_;
  /// The version that find() last verified, so that load() need not verify it again.
  std::optional<Source> found_;
  /// The level at which the last save counts as finished.
  Level goal_ = Level::kProtected;
  Instant last_due_ = std::chrono::steady_clock::now();
};

}  // namespace cistern::ckpt::compat::veloc
