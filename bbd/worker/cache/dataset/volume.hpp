// One node's side of a read-only volume, which is a dataset or a persistent buffer with mode=ro.
//
// As the job starts, the leader scans the source and every worker fetches the resulting index, so
// all nodes see the same version of the tree. A dataset's bytes are cached on the nodes (see
// chunks.hpp). A persistent buffer's bytes are fetched from that buffer at each read.
#pragma once

#include "bbd/worker/cache/dataset/chunks.hpp"
#include "common/site/dataset_cache.hpp"

namespace cistern::dataset {

/// Each worker's VolumeRegistry owns one for each read-only volume of the job.
class Volume {
 public:
  /// Opens the dataset's directory in the node's dataset cache, and says how much it may hold.
  using OpenDirectory =
      std::function<Async<std::pair<CacheDirectoryGrant, Fd>>(CacheDirectoryRequest)>;

  struct Setup {
    const stage::Context& staging;
    /// Runs the blocking calls on the cache directory.
    ThreadPool& pool;
    fabric::Rpc& rpc;
    const Assignment& assignment;
    /// The volume's position in the plan's list.
    uint32_t volume = 0;
    /// Empty for a persistent buffer: nothing is cached, and every read goes to the source.
    OpenDirectory open_directory{};
  };

  explicit Volume(Setup setup) : setup_(std::move(setup)), changed_(setup_.staging.clock) {}

  /// Says where the volume's files are. attach(), resume() and prepare() wait for this call.
  void set_source(stage::ReadableTree& tree, Location top);

  /// Makes the index, and has every worker start to serve the volume. Call it on the leader, as the
  /// job starts. The outcome has a warning if the dataset does not fit on the nodes.
  Task<Outcome> attach();
  /// Starts to serve the volume on a worker that has restarted while the job runs, and does nothing
  /// on any other. ESTALE if no worker has the index any more and the source has changed.
  Async<> resume();
  /// Returns once attach() or resume() has made the volume readable on this node.
  Task<> await_start();
  /// Stops the loading of chunks in the background.
  void stop();

  // For readers, once await_start() has returned.

  [[nodiscard]] const Index& index() const { return index_; }
  /// Reads a range of the pack. `source`, if not null, is updated to the farthest place that the
  /// read had to go to (see report::reach).
  Async<> read(uint64_t offset, ByteSpan into, report::Source* source = nullptr);
  /// How many bytes this worker has read from a dataset's source.
  [[nodiscard]] uint64_t bytes_staged() const { return bytes_staged_; }

  // The handlers of Prepare, Start, GetIndex and Read. See protocol.hpp.

  Async<ChunkHolder> prepare();
  Async<bool> start(std::vector<ChunkHolder> holders);
  [[nodiscard]] Result<IndexPage> index_page(uint64_t page) const;
  Async<fabric::BulkData> serve(const Read& request);

 private:
  [[nodiscard]] const cistern::Volume& planned() const {
    return setup_.assignment.plan.volumes.at(setup_.volume);
  }
  /// The name of the marker in the job's buffer that records which version of the volume the job
  /// has seen. The name is stored in buffers, so its prefix "sealed-" must not change.
  [[nodiscard]] std::string marker_name() const {
    return fmt::format("sealed-{}-{:016x}", setup_.volume, index_.digest);
  }
  /// Returns true if every node has room for its share.
  Async<bool> attach_everywhere();
  Async<> find_index();
  Async<> fetch_index(NodeId from);
  Async<> open_pack();
  Async<> read_source(uint64_t offset, ByteSpan into);

  Setup setup_;
  stage::ReadableTree* source_ = nullptr;
  Location top_;
  /// Empty until it has been scanned or fetched, and never changed after that.
  Index index_;
  /// This process made the index itself, and did not fetch it from another worker.
  bool scanned_here_ = false;
  std::vector<ChunkHolder> holders_;
  /// Null for a persistent buffer, and until prepare() has opened the pack file.
  std::unique_ptr<Chunks> chunks_;
  Semaphore prepare_lock_{setup_.staging.clock, 1};
  bool started_ = false;
  /// Notified when the source is set, and when the volume starts.
  Signal changed_;
  uint64_t bytes_staged_ = 0;
};

}  // namespace cistern::dataset
