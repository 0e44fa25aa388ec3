// A libckpt checkpoint as both layers use it: they choose among its versions for themselves, and
// their callers expect each save to be judged on its own.
#pragma once

#include "libckpt/checkpoint.hpp"

namespace cistern::ckpt::compat {

inline constexpr uint32_t kNeverDue = UINT32_MAX;

/// What the layer's own settings ask for. They take the place of the job's directive.
struct ChannelOptions {
  /// If empty, the directive's or $CISTERN_CKPT_DIR.
  std::string destination;
  uint32_t keep = kKeepAll;
  /// With 1, no save is skipped: each waits for the drain of the one before it.
  uint32_t drain_every = 1;
  /// If empty, the directive's or the default.
  std::optional<Protection> protection{};
};

struct Saved {
  int64_t version = 0;
  /// These two are empty if its manifest is damaged.
  std::string kind{};
  std::string label{};
  uint32_t ranks = 0;
  bool in_buffer = false;
};

/// Its calls are collective.
class Channel {
 public:
  /// `group` must outlive it.
  static Result<Channel> open(Group& group, const std::string& name,
                              const ChannelOptions& channel_options);

  Checkpoint* operator->() { return checkpoint_.get(); }
  Checkpoint& operator*() { return *checkpoint_; }

  /// The highest version first.
  Result<std::vector<Saved>> list();
  /// Nothing if it is damaged, of which there has been a warning.
  Result<std::optional<Candidate>> verify(const Saved& saved);

  /// Comes before a save. The failure of the one before is only a warning here, and after one the
  /// saves are waited for, so that the application hears of the next.
  void make_way();
  /// Comes after a save has been handed over, and waits for `level` or more.
  Status confirm(Level level);

  /// Waits until the newest version has drained, and all have their published names.
  Status flush();
  /// Removes every copy of the versions that `doomed` picks and, `with_files`, their published
  /// names.
  Status remove(const std::function<bool(const std::string& label)>& doomed, bool with_files);

 private:
  Channel(Group& group, std::unique_ptr<Checkpoint> checkpoint)
      : group_(&group), checkpoint_(std::move(checkpoint)) {}

  void await(Level level);
  /// The most that a save must reach before the next.
  [[nodiscard]] Level due_level() const;

  Group* group_;
  std::unique_ptr<Checkpoint> checkpoint_;
  bool troubled_ = false;
};

/// The relative path by which a manifest's link names `path`.
std::string link_path(const CheckpointSet& checkpoint_set, const std::string& path);

}  // namespace cistern::ckpt::compat
