// VELOC's regions, as libckpt's.
//
// Each rank chooses its own ids, and libckpt has the same names on all. So a rank's regions are
// saved in order of id as "region0", "region1" and so on, beside "ids", which lists them.
#pragma once

#include <set>

#include "libckpt/checkpoint.hpp"

namespace cistern::ckpt::compat::veloc {

/// One that was protected wrongly keeps its error, so that no save goes on without it.
using Memory = std::map<int, Result<ByteSpan>>;

/// The arguments of a selective call.
struct Selection {
  std::set<int> listed;
  /// It takes those that are not listed.
  bool inverted = true;

  static Result<Selection> read(int mode, const int* ids, int count);
  [[nodiscard]] bool has(int id) const { return listed.contains(id) != inverted; }
};

/// What a checkpoint has registered with libckpt.
class Slots {
 public:
  /// `count` is the most regions that any rank has.
  void fill(Regions& regions, const Memory& memory, size_t count);

 private:
  std::vector<int> ids_;
  size_t count_ = 0;
};

/// What one rank saved in one version.
struct SavedMemory {
  struct Place {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  std::map<int, Place> places;
  std::function<Status(uint64_t offset, ByteSpan into)> read;

  /// The checkpoint must outlive it.
  static Result<SavedMemory> open(const Checkpoint& checkpoint, Candidate version, uint32_t rank);

  /// It changes no memory unless all that is selected fits.
  [[nodiscard]] Status recover(const Selection& selection, const Memory& memory) const;
};

}  // namespace cistern::ckpt::compat::veloc
