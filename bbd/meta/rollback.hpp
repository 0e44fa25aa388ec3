// Works out, from a file's Undos, what has changed in it and how to take that back.
#pragma once

#include "bbd/meta/state.hpp"

namespace cistern::meta {

/// A file as it was before its oldest Undo, where that differs from the present.
class Rollback {
 public:
  explicit Rollback(std::span<const Undo> undos);

  /// From here on, the file has been cut short or made longer.
  [[nodiscard]] uint64_t tail() const { return tail_; }
  /// The stored bytes that have taken the place of the old ones, or lie in the tail.
  [[nodiscard]] std::vector<Mapping> changed(const Inode& file) const;

  /// Gives the file its old tail and size.
  void restore_tail(Attributes& attributes, Changes& changes);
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
  Garbage superseded_;
};

/// The mappings in a range whose bytes are in a store.
std::vector<Mapping> stored_within(const Inode& file, uint64_t begin, uint64_t end);

}  // namespace cistern::meta
