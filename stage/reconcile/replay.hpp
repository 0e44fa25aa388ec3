// Applies changes from the buffer (see change.hpp) at their destinations on backing storage, in the
// order in which the job made them.
//
// The files of many changes are copied at once, into a hidden scratch directory at each
// destination. Only the renames out of that directory, which *publish* the files, go one by one.
#pragma once

#include <map>
#include <set>

#include "stage/copy/transfer.hpp"
#include "stage/reconcile/change.hpp"

namespace cistern::stage {

/// The leader's CloseDrainer owns one.
class Replayer {
 public:
  explicit Replayer(const Context& context)
      : context_(context), next_name_(static_cast<uint64_t>(context.clock.wall_ns())) {}

  /// Applies the changes in order, and stops at the first that fails. Calls must not overlap.
  Async<> replay(std::span<const Change> changes);

  /// Compares the buffer with the destinations, and returns a change for each file or link that
  /// those lack. Use it when some changes were not recorded. The order comes from the nodes'
  /// clocks. The changes refer to the files themselves and not to snapshots, so those must not
  /// change until they have been replayed.
  Async<std::vector<Change>> find_missing(std::span<const Staging> directives);

 private:
  class Batch;
  /// Identifies one version of one file: its Info::identity and Info::version.
  using Identity = std::pair<uint64_t, uint64_t>;

  static Identity identity_of(const Info& info) { return {info.identity, info.version}; }
  Task<Location> destination_of(const Staging& directive, const Location& path, Kind kind);
  Task<bool> has_arrived(const Item& item, const Location& destination);

  const Context& context_;
  /// The number that names the next temporary file. It starts from the time, since a worker that
  /// was taken for dead may yet write a file under a name that an earlier Replayer gave it.
  uint64_t next_name_;
  /// Each directive's canonical destination.
  std::map<const Staging*, Location> tops_;
  /// The files that this Replayer has put at the destinations, and so may replace or rename.
  std::map<Location, Identity> published_;
  std::set<Location> made_directories_;
  /// The directories in which it has made scratch directories, and has left none behind.
  std::set<Location> scratch_parents_;
};

}  // namespace cistern::stage
