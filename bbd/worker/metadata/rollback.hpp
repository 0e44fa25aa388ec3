// Works out, from a file's Undos, what has changed in it and how to take that back.
#pragma once

#include "bbd/worker/metadata/state.hpp"

namespace cistern::metadata {

/// A file as it was before its oldest Undo, where that differs from the present.
class Rollback {
 public:
  explicit Rollback(std::span<const Undo> undos);

  /// From here on, the file has been cut short or made longer.
  [[nodiscard]] uint64_t tail() const { return tail_; }
  /// The last source whose contents it had, if it had one in that time.
  [[nodiscard]] const std::optional<Source>& source() const { return source_; }
  /// Whether some of the old bytes were never in the buffer.
  [[nodiscard]] bool needs_source() const;
  /// The parts of these that no change has touched, and so are still as that source has them.
  [[nodiscard]] std::vector<Mapping> from_source(std::span<const Mapping> mappings) const;
  /// The stored bytes that have taken the place of the old ones, or lie in the tail. With a source
  /// it is all of them, since what was staged in from there may never have been synced.
  [[nodiscard]] std::vector<Mapping> changed(const Inode& file) const;

  /// Gives the file its old tail and size.
  void restore_tail(InodeId file, uint64_t& size, Changes& changes);
  /// Puts back what lay where `lost` does, if anything did.
  void restore(InodeId file, const Mapping& lost, Changes& changes);

  /// One Undo for all that has not been restored.
  [[nodiscard]] Undo rest() const;
  /// The bytes that came after the old ones, and have been replaced in their turn.
  [[nodiscard]] const Garbage& superseded() const { return superseded_; }

 private:
  ExtentMap old_;
  std::optional<uint64_t> old_size_;
  uint64_t tail_ = UINT64_MAX;
  std::optional<Source> source_;
  Garbage superseded_;
};

/// The mappings in a range whose bytes are in a store.
std::vector<Mapping> stored_within(const Inode& file, uint64_t begin, uint64_t end);

}  // namespace cistern::metadata
