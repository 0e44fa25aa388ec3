// One rank's open checkpoint: the object behind a ckpt_t. It checks the order of the calls, and
// leaves the work to a Saver, a Restorer and an Adviser. include/ckpt.h defines the terms, and
// gives the contract of each call that has a C function of the same name.
#pragma once

#include <memory>
#include <optional>

#include "libckpt/advice/adviser.hpp"
#include "libckpt/restore/restorer.hpp"
#include "libckpt/save/saver.hpp"

namespace cistern::ckpt {

/// How far a save has got, as in ckpt_level_t.
enum class Level : uint8_t { kCaptured, kProtected, kDrained };

/// A saved region, as ckpt_query reports it.
struct Description {
  int64_t version = 0;
  uint32_t ranks = 0;
  /// The block in it is what the rank with the caller's number saved, or empty.
  Layout layout;
};

/// The C API, the Python package and the SCR and VELOC layers each own one for every checkpoint
/// that they open. It is for one thread at a time.
///
/// Calls that save, restore, wait, advise or close are collective unless marked "Local". A
/// collective call may take a Status or a Result as an argument. An error there is this rank's
/// reason to fail, and makes the call fail on all ranks. Where a version is optional, none means
/// the newest.
class Checkpoint {
 public:
  static Result<std::unique_ptr<Checkpoint>> open(std::unique_ptr<Group> group,
                                                  const Result<std::string>& name,
                                                  std::string_view options);
  /// Makes the options from the job's "#BB checkpoint" directive, if it has one.
  using OptionsReader = std::function<Result<Options>(const std::optional<CheckpointPolicy>&)>;
  static Result<std::unique_ptr<Checkpoint>> open(std::unique_ptr<Group> group,
                                                  const OptionsReader& reader);

  Regions& regions() { return regions_; }
  [[nodiscard]] const Backend& backend() const { return *backend_; }
  [[nodiscard]] const CheckpointSet& checkpoint_set() const { return checkpoint_set_; }
  [[nodiscard]] bool is_buffered() const { return !opened_.buffer_directory.empty(); }

  /// Returns the number of the version that it restored, or nothing if there has never been any.
  Result<std::optional<int64_t>> restore(std::optional<int64_t> version);
  /// Local. Describes a saved region, or returns nothing if there has never been a version.
  Result<std::optional<Description>> query(std::optional<int64_t> version, const std::string& name);
  /// Local. Returns the version that query() describes, or null if there has never been any.
  Result<const Candidate*> peek(std::optional<int64_t> version);
  /// Local. Lists the versions in the buffer and at the destination, newest first.
  [[nodiscard]] Result<std::vector<stage::Version>> versions() const {
    return find_versions(*backend_, checkpoint_set_, opened_);
  }
  /// Finds a version of this kind whose files all pass their checksums. The ranks may read it until
  /// the next save.
  Result<std::optional<Candidate>> find_intact(std::string_view kind,
                                               std::optional<int64_t> version);

  /// Local. Faults in `bytes` of the arena in the background, to speed up the first save.
  void warm_up(uint64_t bytes) { saver_.warm_up(bytes); }
  /// Local. Sets the label and the urgency of later saves, as Saver::tag does.
  void tag(std::string label, bool urgent) { saver_.tag(std::move(label), urgent); }
  Status save(int64_t version);
  /// The two halves of save(), with no other call between them. capture() copies the regions into
  /// the arena. finish_save() hands them to the back end or, if not `valid`, throws the save away.
  Status capture(int64_t version);
  Status finish_save(bool valid);
  Status save_deferred(int64_t version);
  Status wait(const Result<Level>& level);
  /// Local. Returns whether the last save has reached `level`, which is kProtected or kDrained. It
  /// always waits for this rank's part to be stored, which is all that it can check without a
  /// buffer. With `wait`, it also waits for the level.
  Result<bool> has_reached(Level level, bool wait);
  Result<bool> should_save(const Status& ready) { return adviser_.should_save(ready); }
  Result<bool> should_stop(const Status& ready);

  Status begin_save(int64_t version);
  Result<std::optional<int64_t>> begin_restore(std::optional<int64_t> version = {});
  /// Local. Returns where `file` is in the version of files that has begun.
  [[nodiscard]] Result<std::string> path(const std::string& file) const;
  /// Adds rank 0's `links` to the manifest of the save of files that has begun. When the version
  /// drains, its files also appear under those names.
  Status link(const std::vector<ManifestLink>& links);
  Status end(bool valid);

  /// Saves one file of PyTorch tensors for each rank. Rank 0 alone must then call add_index() to
  /// complete the save.
  Status save_tensors(const Result<PartFile>& part, int64_t version);
  Status add_index(const std::string& name, Result<std::string> contents) {
    return saver_.add_index(name, std::move(contents));
  }
  /// Finds an intact version of tensors, which the ranks may read with reader_of() until the next
  /// save.
  Result<std::optional<Candidate>> find_tensors(std::optional<int64_t> version);
  /// Local. Opens one of a version's files. `found` must outlive the reader.
  [[nodiscard]] Result<PartReader> reader_of(const Candidate& found,
                                             const std::string& name) const {
    return restorer_.reader_of(found, name);
  }
  /// Local. Records that this rank has restored `bytes` from `found`, and warms up the arena for a
  /// save of that size.
  void note_loaded(const Candidate& found, uint64_t bytes);

  /// Local. Waits until this rank's part of the last save is stored. It is for a rank that cannot
  /// close together with the others.
  Status await_stored() { return saver_.await_stored(); }
  Status close();

 private:
  /// What rank 0 finds when it opens the checkpoint set, and broadcasts to the others.
  struct Opening {
    CheckpointSet checkpoint_set;
    OpenedSet opened;
    /// This handle's saves get sequence numbers above this one.
    uint64_t sequence = 0;
    /// The highest existing version. Empty if there is none, or with fresh=yes.
    std::optional<int64_t> highest_version;
  };

  /// A save or restore of files, between its begin and its end.
  struct OpenFiles {
    std::string directory;
    Instant begun;
    /// The version that is being restored. Empty for a save.
    std::optional<Candidate> restoring{};
  };

  Checkpoint(std::unique_ptr<Group> group, std::unique_ptr<Backend> backend, const Opening& opening,
             const Options& options, const BufferFacts& facts);
  static Result<Opening> open_set(Backend& backend, const Options& options);

  [[nodiscard]] Status check_no_open_files() const;
  [[nodiscard]] Status check_may_save(int64_t version) const;
  [[nodiscard]] Result<std::vector<Region>> regions_to_save(int64_t version) const;
  /// Local. Waits until the last save has been committed or thrown away, which also depends on the
  /// other ranks' parts. Fails with EAGAIN after a minute.
  Status await_commit();
  /// Local. Asks the worker whether the last save is committed and, with `wait`, waits for that.
  /// Fails with EIO if the save is lost, or after 10 minutes.
  Result<bool> is_committed(bool wait);
  Status note_save(Instant begun, Status outcome);
  std::optional<int64_t> note_restore(const std::optional<Candidate>& restored);
  /// Checks that the last save was committed, and returns the error of the last drain, if any. With
  /// `only_new`, it leaves out an error that it has returned before. Call it once every rank has
  /// waited for its own part to reach `level`.
  Status check_last_save(Level level, bool only_new);

  std::unique_ptr<Group> group_;
  std::unique_ptr<Backend> backend_;
  CheckpointSet checkpoint_set_;
  OpenedSet opened_;
  /// A program that has restored nothing must save a version above this one. Otherwise it would
  /// replace an earlier run's checkpoints without knowing.
  std::optional<int64_t> must_exceed_;
  Regions regions_;
  std::optional<OpenFiles> files_;
  /// True if the last save returned success, and nobody has checked yet that it was committed.
  bool unconfirmed_ = false;
  /// The number of the drain attempt whose failure was last returned.
  uint64_t reported_attempt_ = 0;
  Adviser adviser_;
  Restorer restorer_;
  Saver saver_;
};

}  // namespace cistern::ckpt
