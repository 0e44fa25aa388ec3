// What lies between VELOC_Init and VELOC_Finalize. include/veloc.h gives the contract of each call.
#pragma once

#include "libckpt/compat/veloc/version_set.hpp"

namespace cistern::ckpt::compat::veloc {

class Session {
 public:
  /// See VersionSet::open for `single`.
  Session(std::unique_ptr<Group> group, Setup setup, std::optional<uint32_t> single)
      : group_(std::move(group)), setup_(std::move(setup)), single_(single) {}

  // These are local.

  /// The regions of one name or, if that is empty, of all names that have none of their own.
  Memory& memory(const std::string& name) { return memories_[name]; }
  Result<std::string> route(const std::string& original);
  /// For one name or, if that is empty, for all.
  Result<bool> is_finished(const std::string& name, bool wait);
  /// Nothing if this rank saved no such region.
  [[nodiscard]] Result<std::optional<uint64_t>> saved_size(int id) const;
  Status recover(const Selection& selection);

  // These are collective.

  /// Unless it `may_route`, it makes no place for files.
  Status begin_checkpoint(const std::string& name, int version, bool may_route);
  Status save_memory(const Result<Selection>& selection);
  Status end_checkpoint(bool success);

  Result<std::optional<int64_t>> find_restart(const std::string& name, int bound);
  Status begin_restart(const std::string& name, int version);
  Status end_restart(const Status& read);

  Status close(bool drain);

 private:
  struct Saving {
    enum class Holds : uint8_t { kNothing, kFiles, kMemory };

    std::string name;
    VersionSet* version_set = nullptr;
    int version = 0;
    Holds holds = Holds::kNothing;
    /// Where this rank's file belongs, once it has been routed.
    std::string original{};
    /// After a failure the version is thrown away, whatever the application says.
    Status sound = kDone;
  };
  struct Restarting {
    std::string name;
    Source source;
  };

  /// Checks that no checkpoint has begun, and that all ranks give the same arguments.
  Result<VersionSet*> begin_call(const std::string& name, int version);
  const Memory& memory_for(const std::string& name);
  Result<std::string> route_to_write(Saving& saving, const std::string& original);
  /// A rank that is ending the version brings no memory. False if all are.
  bool capture_if_any_asks(Saving& saving, const std::optional<Result<Memory>>& mine);
  static void discard(Saving& saving);
  Status commit_files(Saving& saving);

  std::unique_ptr<Group> group_;
  Setup setup_;
  std::optional<uint32_t> single_;
  std::map<std::string, Memory> memories_;
  std::map<std::string, VersionSet> version_set_;
  std::optional<Saving> saving_;
  std::optional<Restarting> restarting_;
};

}  // namespace cistern::ckpt::compat::veloc
