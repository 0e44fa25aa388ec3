// A channel is a libckpt checkpoint as the SCR and VELOC layers use it. It adds two things. The
// layers choose among the versions themselves, so it can list, verify and remove them. And their
// callers expect each save's result to be about that save, so the failure of an earlier one becomes
// a warning.
#pragma once

#include "libckpt/checkpoint.hpp"

namespace cistern::ckpt::compat {

/// A value of drain_every with which no save drains by itself while the job runs.
inline constexpr uint32_t kNeverDue = UINT32_MAX;

/// What SCR's or VELOC's own settings ask for. They are used in place of the job's directive.
struct ChannelOptions {
  /// If empty, the destination is the directive's, or else $CISTERN_CKPT_DIR.
  std::string destination;
  uint32_t keep = kKeepAll;
  /// Every Nth save drains. With 1, none is skipped: each waits for the drain of the one before it.
  uint32_t drain_every = 1;
  /// If empty, the protection is the directive's, or else the default.
  std::optional<Protection> protection{};
};

/// One version in the result of Channel::list().
struct VersionSummary {
  int64_t version = 0;
  /// `kind` and `label` are empty, and `ranks` is 0, if the version's manifest is damaged.
  std::string kind{};
  std::string label{};
  uint32_t ranks = 0;
  bool in_buffer = false;
};

/// SCR's Catalog owns two channels, and each of VELOC's VersionSets owns one. The named calls are
/// collective, and `->` gives the Checkpoint itself.
class Channel {
 public:
  /// Opens the checkpoint `name`. If the job cannot have the protection that is asked for, it warns
  /// and uses the job's own. `group` must outlive the channel.
  static Result<Channel> open(Group& group, const std::string& name,
                              const ChannelOptions& channel_options);

  Checkpoint* operator->() { return checkpoint_.get(); }
  Checkpoint& operator*() { return *checkpoint_; }

  /// Waits for the last save to be committed, and lists the versions, highest number first.
  Result<std::vector<VersionSummary>> list();
  /// Checks all of a version's checksums. Returns nothing if it is damaged, in which case a warning
  /// has been printed.
  Result<std::optional<Candidate>> verify(const VersionSummary& saved);

  /// Waits for the previous save to reach due_level(). Call it before each save. If that one
  /// failed, this only warns, but confirm() then waits for each save until one succeeds, so that
  /// the application gets the next error.
  void await_previous_save();
  /// Waits until the last save has reached at least `level`. Call it after each save has been
  /// handed over.
  Status confirm(Level level);

  /// Waits until the newest version has drained, and publishes all versions' files under the names
  /// that the application gave them.
  Status flush();
  /// Removes every copy of the versions whose labels `should_remove` accepts. With `with_files`, it
  /// removes their published names too.
  Status remove(const std::function<bool(const std::string& label)>& should_remove,
                bool with_files);

 private:
  Channel(Group& group, std::unique_ptr<Checkpoint> checkpoint)
      : group_(&group), checkpoint_(std::move(checkpoint)) {}

  /// Waits for the last save to reach `level`, and turns a failure into a warning.
  void await(Level level);
  /// The level that a save must reach before the next one begins.
  [[nodiscard]] Level due_level() const;

  Group* group_;
  std::unique_ptr<Checkpoint> checkpoint_;
  /// True from a failed save until confirm() has seen one succeed.
  bool save_failed_ = false;
};

/// Returns `path` relative to the set's directory, which is how a manifest's link names it.
std::string link_path(const CheckpointSet& checkpoint_set, const std::string& path);

}  // namespace cistern::ckpt::compat
