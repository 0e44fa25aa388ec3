// What a job's workers ask of each other about its sealed volumes, each named by its place in the
// plan.
#pragma once

#include "bbd/worker/cache/dataset/index.hpp"
#include "bbd/worker/fabric/rpc.hpp"

namespace cistern::dataset {

struct BlockHolder {
  NodeId node{};
  /// The same for this machine in every job.
  uint64_t identity = 0;
  /// It had every block before the job.
  bool complete = false;
};

/// Has a worker get the index from the leader, and find out what its node has already.
struct Prepare {
  static constexpr std::string_view kName = "sealed.prepare";
  static constexpr bool kRepeatable = true;
  using Reply = BlockHolder;
  uint32_t volume = 0;
};

/// Has it serve the volume. The reply is whether it has room for its share.
struct Start {
  static constexpr std::string_view kName = "sealed.start";
  using Reply = bool;
  uint32_t volume = 0;
  std::vector<BlockHolder> holders;
};

/// Both parts are empty past the end.
struct IndexPage {
  uint64_t digest = 0;
  uint64_t item_count = 0;
  std::vector<Item> items{};
  std::string text{};
  /// In the first.
  std::vector<BlockHolder> holders{};
};

/// ENOENT if the worker has none.
struct GetIndex {
  static constexpr std::string_view kName = "sealed.get_index";
  using Reply = IndexPage;
  uint32_t volume = 0;
  uint64_t page = 0;
};

/// Within one block, and of at most kMaxDataBytes.
struct Read {
  static constexpr std::string_view kName = "sealed.read";
  using Reply = fabric::BulkData;
  uint32_t volume = 0;
  uint64_t digest = 0;
  uint64_t offset = 0;
  uint32_t length = 0;
};

}  // namespace cistern::dataset
