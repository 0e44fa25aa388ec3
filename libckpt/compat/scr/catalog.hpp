// The datasets of an SCR prefix directory, and the choice of one to restart from. "Dataset" has
// SCR's meaning here: a checkpoint or an output.
//
// Each dataset is a version in one of two channels, under .scr/cistern. Outputs have a channel of
// their own, so that none is skipped or retired, and none pushes the newest checkpoint out of the
// buffer. One sequence of ids runs through both channels, and continues from those that SCR itself
// gave out.
#pragma once

#include <set>

#include "libckpt/compat/scr/config.hpp"
#include "libckpt/compat/scr/native_index.hpp"

namespace cistern::ckpt::compat::scr {

/// Returns the label for a dataset's manifest: "checkpoint NAME" or "output NAME".
std::string label_of(const std::string& name, bool is_checkpoint);

/// A checkpoint to restart from.
struct RestartChoice {
  int64_t id = 0;
  std::string name;
  /// The verified version. Empty if SCR itself wrote the checkpoint, whose files are then read
  /// where the application put them.
  std::optional<Candidate> version{};
};

/// The Session owns the one catalogue. Its calls are collective unless marked "Local".
class Catalog {
 public:
  /// Opens both channels, and drains what an earlier run left in the buffer. `group` and `setup`
  /// must outlive the catalogue.
  static Result<Catalog> open(Group& group, const Setup& setup);

  /// Local. Returns the channel of the outputs, or that of the checkpoints.
  Channel& channel(bool of_outputs) { return of_outputs ? outputs_ : checkpoints_; }
  /// Local. Returns the id for a new dataset.
  int64_t take_id() { return ++highest_id_; }

  /// Finds the newest eligible checkpoint that is intact and has the right number of ranks. Returns
  /// nothing if none is eligible, and fails with EIO if some are but none can be used.
  Result<std::optional<RestartChoice>> find_restart();
  /// Local. Makes find_restart() skip a checkpoint for the rest of this run.
  void pass_over(int64_t id) { passed_over_.insert(id); }

  /// Makes this run and later ones skip the existing checkpoints that are newer than `name`.
  Status set_current(const std::string& name);
  /// Removes the datasets called `name`, or all if there is no name. With `with_files`, it removes
  /// their published files too.
  Status remove(const std::optional<std::string>& name, bool with_files);

 private:
  struct Dataset {
    VersionSummary saved;
    /// The channel that holds the dataset, or null if SCR itself wrote it.
    Channel* channel = nullptr;
  };
  /// What SCR_Current last chose. The checkpoints after `chosen`, up to `highest`, are passed over.
  struct Choice {
    int64_t chosen = 0;
    int64_t highest = 0;
  };

  Catalog(Group& group, const Setup& setup, Channel checkpoints, Channel outputs)
      : group_(&group),
        setup_(&setup),
        checkpoints_(std::move(checkpoints)),
        outputs_(std::move(outputs)) {}

  /// Reads SCR's own index and the stored Choice, flushes both channels, and finds the highest id.
  Status load();
  /// Lists the checkpoints, newest first. It includes versions whose manifest is damaged, since
  /// those may be checkpoints.
  Result<std::vector<Dataset>> list_checkpoints();
  /// True if a restart may try `dataset`. `has_own` says that this layer has written a checkpoint.
  [[nodiscard]] bool is_eligible(const Dataset& dataset, bool has_own) const;
  [[nodiscard]] std::string choice_path() const;
  void warn_on_first_rank(const std::string& text) const;

  Group* group_;
  const Setup* setup_;
  Channel checkpoints_;
  Channel outputs_;
  NativeIndex native_;
  Choice choice_;
  int64_t highest_id_ = 0;
  std::set<int64_t> passed_over_;
};

}  // namespace cistern::ckpt::compat::scr
