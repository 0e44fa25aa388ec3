// What stands behind a ckpt_t. include/ckpt.h gives the contract of each call.
#pragma once

#include <memory>
#include <optional>

#include "libckpt/options.hpp"
#include "libckpt/saver.hpp"
#include "stage/versions.hpp"

namespace cistern::ckpt {

class Checkpoint {
 public:
  /// Collective, like all but regions(). `options` may hold this rank's reason not to open.
  static Result<std::unique_ptr<Checkpoint>> open(std::unique_ptr<Group> group,
                                                  const Result<Options>& options);

  Regions& regions() { return regions_; }

  /// Empty if there has never been a version.
  Result<std::optional<int64_t>> restore();
  Status save(int64_t version);
  Status wait_until_stored();
  Status wait_until_drained();
  /// Waits until stored, and tells of a drain that has failed.
  Status close();

 private:
  /// What rank 0 finds at the open.
  struct Opening {
    OpenedStream opened;
    uint64_t sequence = 0;
    std::optional<int64_t> highest_version;
  };

  Checkpoint(std::unique_ptr<Group> group, Client worker, const Opening& opening);
  static Result<Opening> open_stream(const Client& worker, const Options& options);

  /// False if the version is damaged; an error if no other version would do either.
  Result<bool> try_restore(const stage::Version& version, const std::vector<Region>& regions);
  [[nodiscard]] Result<std::vector<Region>> regions_to_save(int64_t version) const;

  std::unique_ptr<Group> group_;
  Client worker_;
  OpenedStream opened_;
  /// A program that has restored nothing must save above this, or it would bury a run unawares.
  std::optional<int64_t> must_exceed_;
  Regions regions_;
  Saver saver_;
};

}  // namespace cistern::ckpt
