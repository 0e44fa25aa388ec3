// Chooses the version to restore, and falls back to an older one when that is damaged.
#pragma once

#include <set>

#include "libckpt/backend/backend.hpp"
#include "libckpt/base/group.hpp"
#include "libckpt/format/regions.hpp"
#include "libckpt/restore/part_reader.hpp"
#include "libckpt/restore/restarts.hpp"
#include "stage/checkpoint/versions.hpp"

namespace cistern::ckpt {

/// Newest first; of two copies of one save, the buffer's comes first.
Result<std::vector<stage::Version>> find_versions(Backend& backend,
                                                  const CheckpointSet& checkpoint_set,
                                                  const OpenedSet& opened);

/// A version whose manifest can be read.
struct Candidate {
  /// Where its files can be read, once it has been offered.
  std::string directory;
  Manifest manifest;
  /// An earlier restore found it damaged, though it may have been repaired since.
  bool suspect = false;
  /// Where it lies, which is elsewhere if it is fetched from an object store.
  Location home{};
};

/// Where a version is asked for, no number means the newest. Where one is returned, none means that
/// there has never been any.
class Restorer {
 public:
  Restorer(Group& group, Backend& backend, const CheckpointSet& checkpoint_set,
           const OpenedSet& opened);

  /// Collective.
  Result<std::optional<Candidate>> restore(std::span<const Region> regions,
                                           std::optional<int64_t> version);
  /// Collective. A version of that kind, whose files have all passed their checksums.
  Result<std::optional<Candidate>> find_intact_files(std::string_view kind,
                                                     std::optional<int64_t> version);
  /// On all ranks. The application could not use it, so this handle does not offer it again.
  void pass_over(const Candidate& refused);
  /// On all ranks. The run has got past what it restored.
  void note_survival();

  /// Local. The version that a restore would try first; null if there has never been any.
  Result<const Candidate*> peek(std::optional<int64_t> version);
  /// Local. The candidate must outlive the reader.
  [[nodiscard]] Result<PartReader> reader_of(const Candidate& candidate,
                                             const std::string& name) const;
  [[nodiscard]] bool is_in_buffer(const Candidate& candidate) const;
  /// Local. A save has begun, so what peek() remembers will be out of date.
  void forget() { peeked_.reset(); }

 private:
  using Attempt = std::function<Status(Candidate&)>;

  Result<std::optional<Candidate>> try_in_turn(std::optional<int64_t> version,
                                               const Attempt& attempt);
  /// ETIMEDOUT in place of an older version, if a newer one may only have been out of reach.
  Result<std::optional<Candidate>> try_each(std::optional<int64_t> version, const Attempt& attempt);
  Status try_one(Candidate& candidate, const Attempt& attempt);
  /// Collective. Fails if what looks like damage may only be a node that did not answer.
  Status check_reach(const Candidate& tried, const Status& outcome, int64_t began_ns);
  /// Rank 0's choice of the next candidate.
  Result<std::optional<Candidate>> offer(std::vector<stage::Version>& versions,
                                         std::optional<int64_t> version);
  /// Collective. Gives it a directory that can be read, if it has none.
  Status fetch(Candidate& candidate);
  /// On all ranks, when none reads the fetched copy any more.
  void drop_fetched();
  Status reject(const stage::Version& version);
  [[nodiscard]] Result<const stage::Version*> first_usable(std::span<const stage::Version> versions,
                                                           std::optional<int64_t> version) const;
  void note_outcome(const Candidate& tried, const Status& outcome);
  [[nodiscard]] Status verify_share(const Candidate& candidate) const;

  Group& group_;
  Backend& backend_;
  const CheckpointSet& checkpoint_set_;
  const OpenedSet& opened_;
  SegmentOpener open_segment_;
  Restarts restarts_;
  std::string fetched_;
  /// The copies that this handle found damaged, and the saves that its application refused.
  std::set<std::pair<uint64_t, Location>> damaged_;
  std::set<uint64_t> refused_;
  std::optional<std::pair<std::optional<int64_t>, Candidate>> peeked_;
};

}  // namespace cistern::ckpt
