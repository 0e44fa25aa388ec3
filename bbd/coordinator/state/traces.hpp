// The traces that workers have sent, in a file for each node of each buffer.
//
// None is held in memory, and none is decoded here. Files are not synced: the next trace replaces
// one, and a report says so if one is missing.
#pragma once

#include <map>

#include "common/control/buffer_protocol.hpp"

namespace cistern::coordinator {

class Traces {
 public:
  /// Of the processes that have been a node's worker, the latest so many are kept.
  static constexpr size_t kMaxIncarnations = 8;

  explicit Traces(std::string directory) : directory_(std::move(directory)) {}

  /// Counts what an earlier process has left of a buffer. Comes before anything else about that.
  void load(BufferId id);
  Status keep(BufferId id, NodeId node, const PackedTrace& trace);
  /// Oldest first. Empty if there are none, or they are damaged.
  [[nodiscard]] std::vector<PackedTrace> of(BufferId id, NodeId node) const;
  Status forget(BufferId id);

  [[nodiscard]] bool has(BufferId id) const { return sizes_.contains(id); }
  /// What they all take, in whole blocks.
  [[nodiscard]] uint64_t bytes() const { return bytes_; }

 private:
  [[nodiscard]] std::string directory_of(BufferId id) const;
  [[nodiscard]] std::string path_of(BufferId id, NodeId node) const;

  std::string directory_;
  std::map<BufferId, uint64_t> sizes_;
  uint64_t bytes_ = 0;
};

}  // namespace cistern::coordinator
