// Chooses the version to restore, reads it, and falls back to an older one if it is damaged.
#pragma once

#include <set>

#include "libckpt/backend/backend.hpp"
#include "libckpt/base/group.hpp"
#include "libckpt/format/regions.hpp"
#include "libckpt/restore/part_reader.hpp"
#include "libckpt/restore/restarts.hpp"
#include "stage/checkpoint/versions.hpp"

namespace cistern::ckpt {

/// Lists the versions in the buffer and at the destination, newest first. A save that is in both is
/// listed twice, the buffer's copy first.
Result<std::vector<stage::Version>> find_versions(Backend& backend,
                                                  const CheckpointSet& checkpoint_set,
                                                  const OpenedSet& opened);

/// A version that a restore may try. Its manifest could be read, but its files may be damaged.
struct Candidate {
  /// The path at which its files can be read. For a version in S3, it is valid only after a fetch.
  std::string directory;
  Manifest manifest;
  /// True if an earlier restore found the version damaged. It may have been repaired since.
  bool suspect = false;
  /// Where the version is stored. That differs from `directory` if it was fetched from S3.
  Location location{};
};

/// A Checkpoint owns one. In an argument, an empty version means the newest usable one, and only
/// then does a restore fall back. An empty result means that there has never been a version.
class Restorer {
 public:
  Restorer(Group& group, Backend& backend, const CheckpointSet& checkpoint_set,
           const OpenedSet& opened);

  /// Collective. Fills `regions` from a version, and returns that version.
  Result<std::optional<Candidate>> restore(std::span<const Region> regions,
                                           std::optional<int64_t> version);
  /// Collective. Finds a version of this kind whose files all pass their checksums. The ranks share
  /// the reading.
  Result<std::optional<Candidate>> find_intact_files(std::string_view kind,
                                                     std::optional<int64_t> version);
  /// Records that the application could not use a version, so that this handle does not choose it
  /// again as the newest. Call it on all ranks.
  void pass_over(const Candidate& refused);
  /// Records that the run did not crash on what it restored, and removes any copy that was fetched
  /// from S3. Call it on all ranks.
  void note_survival();

  /// Local. Returns the version that a restore would try first, or null if there has never been
  /// any. The answer is cached, and the pointer is valid until the next peek() or
  /// clear_peek_cache().
  Result<const Candidate*> peek(std::optional<int64_t> version);
  /// Local. Opens one of a version's files. The candidate must outlive the reader.
  [[nodiscard]] Result<PartReader> reader_of(const Candidate& candidate,
                                             const std::string& name) const;
  [[nodiscard]] bool is_in_buffer(const Candidate& candidate) const;
  /// Local. Drops the answer that peek() has cached. Call it after a save.
  void clear_peek_cache() { peeked_.reset(); }

 private:
  /// Reads or verifies one candidate, collectively. EIO or ENOENT means that it is damaged.
  using Attempt = std::function<Status(Candidate&)>;

  /// Runs try_each(), and runs it once more after ETIMEDOUT.
  Result<std::optional<Candidate>> try_with_retry(std::optional<int64_t> version,
                                                  const Attempt& attempt);
  /// Tries the candidates, newest first, until `attempt` succeeds. Fails with ETIMEDOUT rather than
  /// take an older version, if a newer one may have failed only because a node did not answer.
  Result<std::optional<Candidate>> try_each(std::optional<int64_t> version, const Attempt& attempt);
  Status try_one(Candidate& candidate, const Attempt& attempt);
  /// Collective. Fails if what looks like damage may only be a node that did not answer.
  Status check_for_outage(const Candidate& tried, const Status& outcome, int64_t began_ns);
  /// Chooses the next candidate to try, on rank 0. It first lists `versions` if that is empty.
  Result<std::optional<Candidate>> next_candidate(std::vector<stage::Version>& versions,
                                                  std::optional<int64_t> version);
  /// Collective. If the candidate is in S3, copies it into the buffer and sets its `directory`.
  Status fetch(Candidate& candidate);
  /// Removes the fetched copy. Call it on all ranks, once none reads the copy any more.
  void drop_fetched();
  /// Marks a version at the destination as one on which too many runs have crashed.
  Status reject(const stage::Version& version);
  [[nodiscard]] Result<const stage::Version*> first_usable(std::span<const stage::Version> versions,
                                                           std::optional<int64_t> version) const;
  /// Remembers a damaged copy, and writes or removes its damage marker at the destination.
  void note_outcome(const Candidate& tried, const Status& outcome);
  /// Verifies this rank's share of the candidate's files.
  [[nodiscard]] Status verify_share(const Candidate& candidate) const;

  Group& group_;
  Backend& backend_;
  const CheckpointSet& checkpoint_set_;
  const OpenedSet& opened_;
  SegmentOpener open_segment_;
  Restarts restarts_;
  /// The directory in the buffer that holds a version fetched from S3, or empty.
  std::string fetched_;
  /// The copies that this handle found damaged, by sequence number and location.
  std::set<std::pair<uint64_t, Location>> damaged_;
  /// The sequence numbers of the saves that the application could not use.
  std::set<uint64_t> refused_;
  /// The last argument of peek(), and its answer.
  std::optional<std::pair<std::optional<int64_t>, Candidate>> peeked_;
};

}  // namespace cistern::ckpt
