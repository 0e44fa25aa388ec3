// What stands behind a ckpt_t. include/ckpt.h gives the contract of each call.
#pragma once

#include <memory>
#include <optional>

#include "libckpt/advice/adviser.hpp"
#include "libckpt/restore/restorer.hpp"
#include "libckpt/save/saver.hpp"

namespace cistern::ckpt {

enum class Level : uint8_t { kCaptured, kProtected, kDrained };

/// What ckpt_query tells.
struct Description {
  int64_t version = 0;
  uint32_t ranks = 0;
  /// Its block is that of the rank with the caller's number, or empty.
  Layout layout;
};

/// A call that is collective takes this rank's reason to fail, if it has one, among its arguments.
class Checkpoint {
 public:
  static Result<std::unique_ptr<Checkpoint>> open(std::unique_ptr<Group> group,
                                                  const Result<std::string>& name,
                                                  std::string_view options);
  /// Makes the options from the job's directive, if it has one.
  using OptionsReader = std::function<Result<Options>(const std::optional<CheckpointPolicy>&)>;
  static Result<std::unique_ptr<Checkpoint>> open(std::unique_ptr<Group> group,
                                                  const OptionsReader& reader);

  Regions& regions() { return regions_; }
  [[nodiscard]] const Backend& backend() const { return *backend_; }
  [[nodiscard]] const CheckpointSet& checkpoint_set() const { return checkpoint_set_; }
  [[nodiscard]] bool is_buffered() const { return !opened_.buffer_directory.empty(); }

  /// See Restorer for the two kinds of missing version.
  Result<std::optional<int64_t>> restore(std::optional<int64_t> version);
  Result<std::optional<Description>> query(std::optional<int64_t> version, const std::string& name);
  /// Local. The version that query() describes; null if there has never been any.
  Result<const Candidate*> peek(std::optional<int64_t> version);
  /// Local. See find_versions.
  [[nodiscard]] Result<std::vector<stage::Version>> versions() const {
    return find_versions(*backend_, checkpoint_set_, opened_);
  }
  /// A version that has passed its checksums. The ranks may read it until the next save.
  Result<std::optional<Candidate>> find_intact(std::string_view kind,
                                               std::optional<int64_t> version);

  /// See Saver::warm_up.
  void warm_up(uint64_t bytes) { saver_.warm_up(bytes); }
  /// See Saver::tag.
  void tag(std::string label, bool urgent) { saver_.tag(std::move(label), urgent); }
  Status save(int64_t version);
  /// The two halves of save(), with no other call between them.
  Status capture(int64_t version);
  Status release(bool valid);
  Status save_deferred(int64_t version);
  Status wait(const Result<Level>& level);
  /// Local, for kProtected or kDrained. It always waits for this rank's part to be stored, which is
  /// all that it can tell without a buffer, and with `wait` for the rest too.
  Result<bool> has_reached(Level level, bool wait);
  Result<bool> should_save(const Status& ready) { return adviser_.should_save(ready); }
  Result<bool> should_stop(const Status& ready);

  Status begin_save(int64_t version);
  Result<std::optional<int64_t>> begin_restore(std::optional<int64_t> version = {});
  [[nodiscard]] Result<std::string> path(const std::string& file) const;
  /// Puts rank 0's links into the manifest of the save that has begun.
  Status link(const std::vector<ManifestLink>& links);
  Status end(bool valid);

  /// These two are Saver's.
  Status save_tensors(const Result<PartFile>& part, int64_t version);
  Status add_index(const std::string& name, Result<std::string> contents) {
    return saver_.add_index(name, std::move(contents));
  }
  /// An intact version of tensors, which the ranks then read for themselves until the next save.
  Result<std::optional<Candidate>> find_tensors(std::optional<int64_t> version);
  [[nodiscard]] Result<PartReader> reader_of(const Candidate& found,
                                             const std::string& name) const {
    return restorer_.reader_of(found, name);
  }
  /// Local. This rank has read `bytes` of it, and is likely to save as much.
  void note_loaded(const Candidate& found, uint64_t bytes);

  /// Local. Waits for this rank's part of the last save, for a rank that cannot close.
  Status await_stored() { return saver_.await_stored(); }
  Status close();

 private:
  /// What rank 0 finds at the open.
  struct Opening {
    CheckpointSet checkpoint_set;
    OpenedSet opened;
    uint64_t sequence = 0;
    std::optional<int64_t> highest_version;
  };

  /// A version of file mode between its begin and its end.
  struct OpenFiles {
    std::string directory;
    Instant begun;
    /// Empty for a save.
    std::optional<Candidate> restoring{};
  };

  Checkpoint(std::unique_ptr<Group> group, std::unique_ptr<Backend> backend, const Opening& opening,
             const Options& options, const BufferFacts& facts);
  static Result<Opening> open_set(Backend& backend, const Options& options);

  [[nodiscard]] Status check_no_open_files() const;
  [[nodiscard]] Status check_may_save(int64_t version) const;
  [[nodiscard]] Result<std::vector<Region>> regions_to_save(int64_t version) const;
  /// Local. Waits until the last save has been committed or thrown away, whichever rank is last.
  Status await_commit();
  /// Local. The same, as the worker sees it; without `wait`, it only asks.
  Result<bool> is_committed(bool wait);
  Status note_save(Instant begun, Status outcome);
  std::optional<int64_t> note_restore(const std::optional<Candidate>& restored);
  /// Asks how the last save stands, once every rank has waited for `level` of its own part.
  Status follow_up(Level level, bool only_new);

  std::unique_ptr<Group> group_;
  std::unique_ptr<Backend> backend_;
  CheckpointSet checkpoint_set_;
  OpenedSet opened_;
  /// A program that has restored nothing must save above this, or it would bury a run unawares.
  std::optional<int64_t> must_exceed_;
  Regions regions_;
  std::optional<OpenFiles> files_;
  /// The last save is thought to have succeeded, and nobody has made sure yet.
  bool unconfirmed_ = false;
  /// The drain whose failure was last returned.
  uint64_t reported_attempt_ = 0;
  Adviser adviser_;
  Restorer restorer_;
  Saver saver_;
};

}  // namespace cistern::ckpt
