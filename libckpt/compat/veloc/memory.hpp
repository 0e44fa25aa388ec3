// Maps VELOC's regions, which have integer ids, to libckpt's, which have names.
//
// Each rank chooses its own ids, but libckpt needs the same names on all ranks. So a rank's regions
// are saved in order of id in slots named "region0", "region1" and so on. One more region, "ids",
// lists their ids.
#pragma once

#include <set>

#include "libckpt/checkpoint.hpp"

namespace cistern::ckpt::compat::veloc {

/// One rank's protected regions, by id. A region that was protected wrongly keeps its error, so
/// that no save goes ahead without it.
using Memory = std::map<int, Result<ByteSpan>>;

/// The regions that a selective call takes. The default is all of them.
struct Selection {
  std::set<int> listed;
  /// True if the selection is the regions that are not listed.
  bool inverted = true;

  static Result<Selection> read(int mode, const int* ids, int count);
  [[nodiscard]] bool has(int id) const { return listed.contains(id) != inverted; }
};

/// The slots that one checkpoint has registered with libckpt. A VersionSet owns one.
class Slots {
 public:
  /// Registers `memory` in `regions`, and removes the slots that are no longer needed. `count` is
  /// the most regions that any rank has, and a rank that has fewer registers empty slots.
  void fill(Regions& regions, const Memory& memory, size_t count);

 private:
  std::vector<int> ids_;
  size_t count_ = 0;
};

/// The regions that one rank saved in one version, and a way to read them.
struct SavedMemory {
  struct Range {
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  /// Where each region lies in the rank's file, by id.
  std::map<int, Range> ranges;
  /// Reads from that file.
  std::function<Status(uint64_t offset, ByteSpan into)> read;

  /// Opens the part of `rank`. The checkpoint must outlive the result.
  static Result<SavedMemory> open(const Checkpoint& checkpoint, Candidate version, uint32_t rank);

  /// Reads the selected regions into `memory`. It changes nothing unless each of them is protected
  /// and has room.
  [[nodiscard]] Status recover(const Selection& selection, const Memory& memory) const;
};

}  // namespace cistern::ckpt::compat::veloc
