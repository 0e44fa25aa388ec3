// A tree that a job only reads, on one of its nodes: a dataset, or a persistent buffer with
// mode=ro.
#pragma once

#include "bbd/worker/cache/dataset/blocks.hpp"
#include "common/site/dataset_cache.hpp"

namespace cistern::dataset {

class Volume {
 public:
  using OpenDirectory =
      std::function<Async<std::pair<CacheDirectoryGrant, Fd>>(CacheDirectoryRequest)>;

  struct Setup {
    const stage::Context& staging;
    /// For the shelf.
    Pool& pool;
    fabric::Rpc& rpc;
    const Assignment& assignment;
    uint32_t volume = 0;
    /// Empty if nothing is kept, and every read goes to the source.
    OpenDirectory open_directory{};
  };

  explicit Volume(Setup setup) : setup_(std::move(setup)), changed_(setup_.staging.clock) {}

  /// The rest waits for this.
  void set_source(stage::ReadableTree& tree, Location top);

  /// For the leader, as the job starts: has every worker serve it.
  Task<Outcome> attach();
  /// For a worker that has been restarted under the job.
  Async<> resume();
  /// Returns when one of those two has got so far.
  Task<> await_start();
  void stop();

  // From then on.

  [[nodiscard]] const Index& index() const { return index_; }
  /// A stretch of the pack. See report::reach for `source`.
  Async<> read(uint64_t offset, ByteSpan into, report::Source* source = nullptr);
  /// What it has read of a dataset's source.
  [[nodiscard]] uint64_t bytes_staged() const { return bytes_staged_; }

  // For other workers.

  Async<BlockHolder> prepare();
  Async<bool> start(std::vector<BlockHolder> holders);
  [[nodiscard]] Result<IndexPage> index_page(uint64_t page) const;
  Async<fabric::BulkData> serve(const Read& request);

 private:
  [[nodiscard]] const cistern::Volume& planned() const {
    return setup_.assignment.plan.volumes.at(setup_.volume);
  }
  /// Stands in the job's buffer for the version that the job has seen.
  [[nodiscard]] std::string marker_name() const {
    return fmt::format("sealed-{}-{:016x}", setup_.volume, index_.digest);
  }
  Async<bool> attach_everywhere();
  Async<> find_index();
  Async<> fetch_index(NodeId from);
  Async<> open_pack();
  Async<> read_source(uint64_t offset, ByteSpan into);

  Setup setup_;
  stage::ReadableTree* source_ = nullptr;
  Location top_;
  /// Empty until it is known, and never changed after that.
  Index index_;
  std::vector<BlockHolder> holders_;
  std::unique_ptr<Blocks> blocks_;
  Semaphore preparing_{setup_.staging.clock, 1};
  bool started_ = false;
  Signal changed_;
  uint64_t bytes_staged_ = 0;
};

}  // namespace cistern::dataset
