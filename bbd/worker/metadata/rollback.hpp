// Works out from a file's Undos which of its bytes have changed, and which Changes would put the
// old ones back. It alters no state itself.
#pragma once

#include "bbd/worker/metadata/state.hpp"

namespace cistern::metadata {

/// A file as it was before its oldest Undo, wherever that differs from the present. The UndoLog
/// makes one each time that it resolves a file.
class Rollback {
 public:
  /// `undos` are the file's, oldest first.
  explicit Rollback(std::span<const Undo> undos);

  /// The offset from which the file has been truncated or extended. The range from there on is its
  /// *tail*. UINT64_MAX if the size has not changed.
  [[nodiscard]] uint64_t tail() const { return tail_; }
  /// The last source whose contents the file had, if any of the Undos has one.
  [[nodiscard]] const std::optional<Source>& source() const { return source_; }
  /// True if some of the old bytes were never in the buffer, so that only the source has them.
  [[nodiscard]] bool needs_source() const;
  /// Returns the parts of `mappings` that no change has touched, and so are still as source() has
  /// them.
  [[nodiscard]] std::vector<Mapping> from_source(std::span<const Mapping> mappings) const;
  /// Returns the file's stored bytes that have replaced old ones, or lie in the tail. If there is a
  /// source it returns them all, since what was staged in from there may never have been synced.
  [[nodiscard]] std::vector<Mapping> changed(const Inode& file) const;

  /// Adds the changes that give the file its old tail, and sets `size` to its old size.
  void restore_tail(InodeId file, uint64_t& size, Changes& changes);
  /// Adds the changes that put the old bytes back in the range of `lost`, if there were any.
  void restore(InodeId file, const Mapping& lost, Changes& changes);

  /// Returns a single Undo for all that has not been restored.
  [[nodiscard]] Undo remaining_undo() const;
  /// The extents that came after the old ones and have since been replaced too. No rollback needs
  /// them.
  [[nodiscard]] const Garbage& superseded() const { return superseded_; }

 private:
  /// The oldest mapping of each range that has been replaced.
  ExtentMap old_;
  std::optional<uint64_t> old_size_;
  uint64_t tail_ = UINT64_MAX;
  std::optional<Source> source_;
  Garbage superseded_;
};

/// Returns the mappings in a range whose bytes are in a store: neither unstaged nor unwritten.
std::vector<Mapping> stored_within(const Inode& file, uint64_t begin, uint64_t end);

}  // namespace cistern::metadata
