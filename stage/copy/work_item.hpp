// The unit of staging work that is handed to one worker, and the interface of the pool of workers
// that carry such items out.
#pragma once

#include "stage/receiver.hpp"
#include "stage/trees.hpp"

namespace cistern::stage {

/// Files up to this size are read whole, and handled many at a time.
inline constexpr uint64_t kSmallFileBytes = kMiB;

inline bool is_small(const Info& info) { return info.size <= kSmallFileBytes && !info.sparse; }

/// Why a stream, which is one concurrent transfer to or from backing storage, is wanted. Each
/// purpose may have to wait for the next: a stage-in for a full cache to be written back, and a
/// write-back for bytes that the cache has yet to fetch.
enum class Purpose : uint8_t {
  kStageIn,
  kDrain,
  kFetch,  // A read for lazy input, a cache or a dataset.
};

/// A transfer's Dispatcher sends this to a worker, which replies when it has done the work.
struct WorkItem {
  static constexpr std::string_view kName = "stage.work_item";

  struct Reply {
    /// The result for each of `copies`, in order.
    std::vector<Status> outcomes{};
    /// For kDirectory: true if the directory is new.
    bool made = false;
    /// For kPart: the record that Receiver::fill returned.
    std::string part_record{};
  };

  enum class Work : uint8_t {
    kDirectory,  // Makes one copy's destination. In the buffer it goes on this worker's shard.
    kFiles,      // Copies small files into one directory, or else one file of any size.
    kPart,       // Copies `part` of one file into its temporary file.
    kStubs,      // Creates stubs in one directory of the buffer. Their bytes are read later.
    kStat,       // Checks that this worker sees one copy's destination, which another has made.
  };

  Work work = Work::kFiles;
  std::vector<Copy> copies;
  CopyOptions options{};
  FilePart part{};

  [[nodiscard]] bool is_for_files() const {
    return work != Work::kDirectory && work != Work::kStat;
  }
  [[nodiscard]] Purpose purpose() const {
    const bool drains = !copies.empty() && copies.front().source.in_buffer();
    return drains ? Purpose::kDrain : Purpose::kStageIn;
  }
  /// The most bytes that the item moves.
  [[nodiscard]] uint64_t bytes() const;
};

/// Does a work item in this process. Errors are in the reply's outcomes.
Task<WorkItem::Reply> carry_out(const Trees& trees, const WorkItem& work_item);

/// Publishes a temporary file that has all of its parts. ESTALE if its source has changed.
Async<> complete(const Trees& trees, const Copy& copy, const TempFile& temp_file,
                 const CopyOptions& options);

/// Returns the drain tag that a resumable transfer leaves in the buffer, on a file that it has
/// copied to `destination` or on a directory for which it has made `destination`.
uint64_t drain_tag_for(const Location& destination);

/// Counts as one stream toward the site's limits for as long as it lives.
using StreamSlot = std::shared_ptr<void>;

/// The workers over which a transfer is spread, numbered from 0. A buffer's pool is in
/// bbd/worker/staging/copy_pool.hpp. libckpt and `bbctl cp` have pools of one, which do the work in
/// the calling process.
class CopyPool {
 public:
  static constexpr size_t kMinDepth = 4;

  virtual ~CopyPool() = default;

  [[nodiscard]] virtual uint32_t size() const = 0;
  /// How many items each worker carries out at once.
  [[nodiscard]] virtual size_t depth() const { return kMinDepth; }
  /// Has `worker` carry the item out. An error means that the worker did not reply.
  virtual Async<WorkItem::Reply> assign(NodeId worker, const WorkItem& work_item) = 0;
  /// Call it before replacing or removing these paths on backing storage. It has the buffer first
  /// read in whatever its stubs still need from them.
  virtual Async<> before_replacing(std::vector<Location> /*paths*/) { co_return kDone; }
  /// Waits until the site's rate limit allows `bytes` more. It is for bytes that move outside any
  /// work item. `ahead` marks a read-ahead, which has the lowest priority since nobody waits.
  virtual Async<> throttle(uint64_t /*bytes*/, bool /*ahead*/) { co_return kDone; }
  /// Waits until the site's limits on streams allow one more. It too is for bytes that move outside
  /// any work item.
  virtual Task<StreamSlot> take_stream(Purpose /*purpose*/) { co_return nullptr; }
};

}  // namespace cistern::stage
