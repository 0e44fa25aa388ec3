// The state of the SCR layer between SCR_Init and SCR_Finalize. compat/include/scr.h gives the
// contract of each call.
#pragma once

#include <array>

#include "libckpt/compat/scr/catalog.hpp"
#include "libckpt/compat/scr/schedule.hpp"

namespace cistern::ckpt::compat::scr {

/// A process has at most one, which api.cpp owns. Its calls are collective, except route().
class Session {
 public:
  /// `group` and `setup` must outlive the session.
  Session(Group& group, const Setup& setup, Catalog catalog)
      : group_(group),
        setup_(setup),
        catalog_(std::move(catalog)),
        schedule_(group, setup.timing) {}

  Schedule& schedule() { return schedule_; }

  Status start_output(const std::string& name, int flags);
  /// Returns whether the completed dataset is a checkpoint.
  Result<bool> complete_output(bool valid);

  Result<std::optional<std::string>> have_restart();
  Result<std::string> start_restart();
  Status complete_restart(bool valid);

  Result<std::string> route(const std::string& name);

  Status set_current(const std::string& name);
  Status remove(const std::string& name, bool with_files);
  Status close();

 private:
  /// The dataset between start_output() and complete_output().
  struct Writing {
    bool is_checkpoint = false;
    bool is_output = false;
    Instant begun = std::chrono::steady_clock::now();
    /// The result of the start. Programs seldom check it, so a start that failed still opens a
    /// dataset, in which nothing can be routed. Otherwise they would overwrite the last one's
    /// files.
    Status started = kDone;
    /// This rank's first failure to route a file.
    Status routed = kDone;
    /// The fingerprints of the file names that this rank has routed.
    std::set<uint64_t> files{};
  };

  /// Checks that no dataset is open, and that all ranks give the same arguments.
  Status begin_call(std::string_view arguments = {});
  Status begin_dataset(const Writing& writing, const std::string& name);
  /// Waits for the other channel to drain if one of its undrained datasets has a file name in
  /// common with this one. The later dataset must be published last.
  Status await_shared_names(const Writing& writing);
  /// Returns the name within a version for a path under the prefix directory.
  [[nodiscard]] Result<std::string> under_prefix(const std::string& name) const;
  Result<std::string> route_to_write(Writing& writing, const std::string& name);
  [[nodiscard]] Result<std::string> route_to_read(const RestartChoice& restart_choice,
                                                  const std::string& name) const;

  Group& group_;
  const Setup& setup_;
  Catalog catalog_;
  Schedule schedule_;
  std::optional<Writing> writing_;
  std::optional<RestartChoice> restart_choice_;
  bool restarting_ = false;
  /// The fingerprints of this rank's file names that may not have drained: at 0 for checkpoints,
  /// and at 1 for outputs.
  std::array<std::set<uint64_t>, 2> undrained_files_;
};

}  // namespace cistern::ckpt::compat::scr
