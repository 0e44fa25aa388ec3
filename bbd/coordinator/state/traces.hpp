// Stores the traces that workers send for `bbctl report`, in a file for each node of each buffer.
//
// No trace is kept in memory, and none is decoded here. Files are not synced: the next trace
// replaces one, and a report says so if one is missing.
#pragma once

#include <map>

#include "common/control/buffer_protocol.hpp"

namespace cistern::coordinator {

/// The Coordinator owns the one instance.
class Traces {
 public:
  /// Each incarnation of a node's worker has a trace of its own. This many of the latest are kept.
  static constexpr size_t kMaxIncarnations = 8;

  explicit Traces(std::string directory) : directory_(std::move(directory)) {}

  /// Counts the files that an earlier coordinator has left for a buffer. Call it once, before any
  /// other call about that buffer.
  void load(BufferId id);
  /// Stores a trace, replacing the previous one from the same incarnation.
  Status keep(BufferId id, NodeId node, const PackedTrace& trace);
  /// Returns a node's traces, oldest first. Empty if there are none, or they are corrupt.
  [[nodiscard]] std::vector<PackedTrace> of(BufferId id, NodeId node) const;
  /// Deletes all of a buffer's traces.
  Status forget(BufferId id);

  [[nodiscard]] bool has(BufferId id) const { return sizes_.contains(id); }
  /// Returns the space that all traces take, with each file rounded up to whole blocks.
  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  [[nodiscard]] std::string directory_of(BufferId id) const;
  [[nodiscard]] std::string path_of(BufferId id, NodeId node) const;

  std::string directory_;
  std::map<BufferId, uint64_t> sizes_;
  uint64_t bytes_ = 0;
};

}  // namespace cistern::coordinator
