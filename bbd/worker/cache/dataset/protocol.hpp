// The requests that a job's workers send each other about its read-only volumes (see volume.hpp).
// In each, `volume` is the volume's position in the plan's list.
#pragma once

#include "bbd/worker/cache/dataset/index.hpp"
#include "bbd/worker/fabric/rpc.hpp"

namespace cistern::dataset {

/// A node among which a dataset's chunks may be shared out. See chunks.hpp.
struct ChunkHolder {
  NodeId node{};
  /// The fingerprint of the node's name. Unlike `node`, it is the same in every job.
  uint64_t identity = 0;
  /// True if the node had every chunk before the job began.
  bool complete = false;
};

/// From the leader to every worker. The worker fetches the index from the leader, and finds out
/// which chunks its node has already. The reply describes that node.
struct Prepare {
  static constexpr std::string_view kName = "dataset.prepare";
  static constexpr bool kRepeatable = true;
  using Reply = ChunkHolder;
  uint32_t volume = 0;
};

/// From the leader to every worker, after Prepare. The worker starts to serve the volume. The reply
/// is true if it has room for its share of the chunks.
struct Start {
  static constexpr std::string_view kName = "dataset.start";
  using Reply = bool;
  uint32_t volume = 0;
  std::vector<ChunkHolder> holders;
};

/// One page of an Index. `items` and `text` are both empty in a page past the end.
struct IndexPage {
  uint64_t digest = 0;
  /// The number of items in the whole index.
  uint64_t item_count = 0;
  std::vector<Item> items{};
  std::string text{};
  /// The holders from Start, for a worker that has restarted. Only page 0 has them.
  std::vector<ChunkHolder> holders{};
};

/// From a worker that lacks the index to another. ENOENT if that one has no index either.
struct GetIndex {
  static constexpr std::string_view kName = "dataset.get_index";
  using Reply = IndexPage;
  uint32_t volume = 0;
  uint64_t page = 0;
};

/// From a worker to a chunk's holder, for a range of the pack. The range lies within one chunk, and
/// has at most kMaxDataBytes. ESTALE if the holder does not serve the version `digest`.
struct Read {
  static constexpr std::string_view kName = "dataset.read";
  using Reply = fabric::BulkData;
  uint32_t volume = 0;
  uint64_t digest = 0;
  uint64_t offset = 0;
  uint32_t length = 0;
};

}  // namespace cistern::dataset
