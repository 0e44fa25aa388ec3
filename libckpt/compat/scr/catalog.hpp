// The datasets of a prefix directory, and the choice of one to restart from.
//
// A dataset is a version in one of two channels, under .scr/cistern. Outputs have their own, where
// none is skipped or retired and none pushes the newest checkpoint out of the buffer. One series of
// ids runs through both, and goes on from those that SCR itself gave out.
#pragma once

#include <set>

#include "libckpt/compat/scr/config.hpp"
#include "libckpt/compat/scr/native_index.hpp"

namespace cistern::ckpt::compat::scr {

/// The label of a dataset's version.
std::string label_of(const std::string& name, bool is_checkpoint);

/// A checkpoint to restart from.
struct RestartChoice {
  int64_t id = 0;
  std::string name;
  /// Empty if SCR itself wrote it. Its files are then read where the application put them.
  std::optional<Candidate> version{};
};

/// Its calls are collective.
class Catalog {
 public:
  static Result<Catalog> open(Group& group, const Setup& setup);

  /// Local.
  Channel& channel(bool of_outputs) { return of_outputs ? outputs_ : checkpoints_; }
  /// Local.
  int64_t take_id() { return ++highest_id_; }

  Result<std::optional<RestartChoice>> find_restart();
  /// Local. For the rest of this run.
  void pass_over(int64_t id) { passed_over_.insert(id); }

  Status set_current(const std::string& name);
  /// All datasets, if there is no name.
  Status remove(const std::optional<std::string>& name, bool with_files);

 private:
  struct Dataset {
    Saved saved;
    /// Null if SCR itself wrote it.
    Channel* channel = nullptr;
  };
  /// The checkpoints after `chosen`, up to `highest`, were passed over by SCR_Current.
  struct Choice {
    int64_t chosen = 0;
    int64_t highest = 0;
  };

  Catalog(Group& group, const Setup& setup, Channel checkpoints, Channel outputs)
      : group_(&group),
        setup_(&setup),
        checkpoints_(std::move(checkpoints)),
        outputs_(std::move(outputs)) {}

  Status take_stock();
  /// The newest first. Some are only known to have a damaged manifest.
  Result<std::vector<Dataset>> list_checkpoints();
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
