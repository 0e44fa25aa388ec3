// Shows changes at their destinations, in their order.
//
// The files of many changes are copied at once, into a hidden directory at each destination. Only
// the renames out of that go one by one.
#pragma once

#include <map>
#include <set>

#include "stage/copy/transfer.hpp"
#include "stage/reconcile/change.hpp"

namespace cistern::stage {

class Replayer {
 public:
  explicit Replayer(const Context& context)
      : context_(context), next_name_(static_cast<uint64_t>(context.clock.wall_ns())) {}

  /// It stops at the first that fails. Calls must not overlap.
  Async<> replay(std::span<const Change> changes);

  /// A change for each thing that the destinations lack, for when some changes are unknown. They go
  /// by the nodes' clocks. Their files are read where they are, and must not change meanwhile.
  Async<std::vector<Change>> review(std::span<const Staging> directives);

 private:
  class Batch;
  /// Which version of which file.
  using Identity = std::pair<uint64_t, uint64_t>;

  static Identity identity_of(const Info& info) { return {info.identity, info.version}; }
  Task<Location> destination_of(const Staging& directive, const Location& path, Kind kind);
  Task<bool> has_arrived(const Item& item, const Location& destination);

  const Context& context_;
  /// Drafts are named by times, since a worker that was given up may yet deliver an earlier one.
  uint64_t next_name_;
  /// Each directive's destination, without links.
  std::map<const Staging*, Location> tops_;
  /// What it has put at the destinations, and so may replace or rename.
  std::map<Location, Identity> shown_;
  std::set<Location> made_directories_;
  /// The directories in which it has made hidden ones, and left none.
  std::set<Location> homes_;
};

}  // namespace cistern::stage
