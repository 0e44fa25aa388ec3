// What lies between SCR_Init and SCR_Finalize. include/scr.h gives the contract of each call.
#pragma once

#include <array>

#include "libckpt/compat/scr/catalog.hpp"
#include "libckpt/compat/scr/schedule.hpp"

namespace cistern::ckpt::compat::scr {

/// Its calls are collective, but for route().
class Session {
 public:
  /// `group` and `setup` must outlive it.
  Session(Group& group, const Setup& setup, Catalog catalog)
      : group_(group),
        setup_(setup),
        catalog_(std::move(catalog)),
        schedule_(group, setup.timing) {}

  Schedule& schedule() { return schedule_; }

  Status start_output(const std::string& name, int flags);
  /// Its value says whether the dataset is a checkpoint.
  Result<bool> complete_output(bool valid);

  Result<std::optional<std::string>> have_restart();
  Result<std::string> start_restart();
  Status complete_restart(bool valid);

  Result<std::string> route(const std::string& name);

  Status set_current(const std::string& name);
  Status remove(const std::string& name, bool with_files);
  Status close();

 private:
  struct Writing {
    bool is_checkpoint = false;
    bool is_output = false;
    Instant begun = std::chrono::steady_clock::now();
    /// Programs seldom look at what a start returns, so one that has failed is a dataset too, in
    /// which nothing can be routed. Or else they would write over the files of the last.
    Status started = kDone;
    /// This rank's first failure to route a file.
    Status routed = kDone;
    /// The fingerprints of this rank's names.
    std::set<uint64_t> files{};
  };

  /// Checks that no dataset is open, and that all ranks give the same arguments.
  Status begin_call(std::string_view arguments = {});
  Status begin_dataset(const Writing& writing, const std::string& name);
  /// Of two datasets with a file name in common, the later must be published last.
  Status await_namesakes(const Writing& writing);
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
  /// Those of the checkpoints and of the outputs that may not have drained.
  std::array<std::set<uint64_t>, 2> undrained_files_;
};

}  // namespace cistern::ckpt::compat::scr
