// The state of the VELOC layer between VELOC_Init and VELOC_Finalize. compat/include/veloc.h gives
// the contract of each call.
#pragma once

#include "libckpt/compat/veloc/version_set.hpp"

namespace cistern::ckpt::compat::veloc {

/// A process has at most one, which api.cpp owns. It opens a VersionSet for each name on first use.
class Session {
 public:
  /// `single` is the id of a process that checkpoints by itself, from VELOC_Init_single.
  Session(std::unique_ptr<Group> group, Setup setup, std::optional<uint32_t> single)
      : group_(std::move(group)), setup_(std::move(setup)), single_(single) {}

  // These are local.

  /// The regions of the checkpoint `name`. An empty name gives the default regions, for all
  /// checkpoints that have none of their own.
  Memory& memory(const std::string& name) { return memories_[name]; }
  Result<std::string> route(const std::string& original);
  /// Calls VersionSet::is_finished for `name` or, if that is empty, for all names.
  Result<bool> is_finished(const std::string& name, bool wait);
  /// Returns the saved size of the region `id`, or nothing if this rank saved no such region.
  [[nodiscard]] Result<std::optional<uint64_t>> saved_size(int id) const;
  Status recover(const Selection& selection);

  // These are collective.

  /// Begins a version. It makes a directory for routed files only if `may_route`.
  Status begin_checkpoint(const std::string& name, int version, bool may_route);
  Status save_memory(const Result<Selection>& selection);
  Status end_checkpoint(bool success);

  Result<std::optional<int64_t>> find_restart(const std::string& name, int bound);
  Status begin_restart(const std::string& name, int version);
  Status end_restart(const Status& read);

  Status close(bool drain);

 private:
  /// The version between begin_checkpoint() and end_checkpoint().
  struct Saving {
    enum class Holds : uint8_t { kNothing, kFiles, kMemory };

    std::string name;
    VersionSet* version_set = nullptr;
    int version = 0;
    Holds holds = Holds::kNothing;
    /// The path that the application gave for this rank's file, once it has been routed.
    std::string original{};
    /// If this is an error, the version is thrown away, whatever the application says.
    Status status = kDone;
  };
  struct Restarting {
    std::string name;
    Source source;
  };

  /// Checks that no checkpoint has begun, and that all ranks give the same arguments.
  Result<VersionSet*> begin_call(const std::string& name, int version);
  const Memory& memory_for(const std::string& name);
  Result<std::string> route_to_write(Saving& saving, const std::string& original);
  /// Collective. Captures memory if any rank passes some. A rank that is already ending the version
  /// passes none, and takes part with no regions. Returns false if all ranks are ending it.
  bool capture_if_any_asks(Saving& saving, const std::optional<Result<Memory>>& mine);
  static void discard(Saving& saving);
  Status commit_files(Saving& saving);

  std::unique_ptr<Group> group_;
  Setup setup_;
  std::optional<uint32_t> single_;
  std::map<std::string, Memory> memories_;
  std::map<std::string, VersionSet> version_sets_;
  std::optional<Saving> saving_;
  std::optional<Restarting> restarting_;
};

}  // namespace cistern::ckpt::compat::veloc
