// The unit of staging work that is handed to one worker.
#pragma once

#include "stage/receiver.hpp"
#include "stage/trees.hpp"

namespace cistern::stage {

/// Files up to this size are read whole, and handled many at a time.
inline constexpr uint64_t kSmallFileBytes = kMiB;

inline bool is_small(const Info& info) { return info.size <= kSmallFileBytes && !info.sparse; }

/// Why a stream to backing storage is wanted. Each may have to wait for the next: a stage-in for a
/// full cache to be written back, and that for bytes which the cache has yet to fetch.
enum class Purpose : uint8_t {
  kStageIn,
  kDrain,
  kFetch,  // A read for lazy input, a cache or a dataset.
};

struct WorkItem {
  static constexpr std::string_view kName = "stage.piece";

  struct Reply {
    /// For each of the copies.
    std::vector<Status> outcomes{};
    /// The directory is new.
    bool made = false;
    /// For the part.
    std::string part_record{};
  };

  enum class Work : uint8_t {
    kDirectory,  // Makes one copy's destination. In the buffer it is born on this worker's shard.
    kFiles,      // Copies small files into one directory, or else one file of any size.
    kPart,       // Fills a part of one copy.
    kNames,      // Makes files in one directory of the buffer, and leaves their bytes for later.
    kLook,       // Finds one copy's destination, which another worker has made.
  };

  Work work = Work::kFiles;
  std::vector<Copy> copies;
  CopyOptions options{};
  FilePart part{};

  [[nodiscard]] bool is_for_files() const {
    return work != Work::kDirectory && work != Work::kLook;
  }
  [[nodiscard]] Purpose purpose() const {
    const bool drains = !copies.empty() && copies.front().source.in_buffer();
    return drains ? Purpose::kDrain : Purpose::kStageIn;
  }
  /// How much it moves, at most.
  [[nodiscard]] uint64_t bytes() const;
};

Task<WorkItem::Reply> carry_out(const Trees& trees, const WorkItem& work_item);

/// Publishes a draft that has all of its parts, unless its source has changed.
Async<> complete(const Trees& trees, const Copy& copy, const TempFile& temp_file,
                 const CopyOptions& options);

/// What a resumable transfer leaves on a file that has reached `destination`, and on a directory
/// for which it has made that.
uint64_t drain_tag_for(const Location& destination);

/// Counts toward the limits on streams for as long as it lives.
using StreamSlot = std::shared_ptr<void>;

/// The workers over which a transfer is spread.
class CopyPool {
 public:
  virtual ~CopyPool() = default;

  [[nodiscard]] virtual uint32_t size() const = 0;
  /// Has `worker` carry the piece out. An error means that the worker was not heard from.
  virtual Async<WorkItem::Reply> assign(NodeId worker, const WorkItem& work_item) = 0;
  /// Comes before paths on backing storage lose what they hold, which the buffer may have yet to
  /// read.
  virtual Async<> before_replacing(std::vector<Location> /*paths*/) { co_return kDone; }
  /// For bytes that move outside any piece: waits until the site's rate has room for them. Those
  /// that are read `ahead`, with nobody waiting, give way to all others.
  virtual Async<> throttle(uint64_t /*bytes*/, bool /*ahead*/) { co_return kDone; }
  /// For the same bytes: waits until the limits on streams have room for one more.
  virtual Task<StreamSlot> take_stream(Purpose /*purpose*/) { co_return nullptr; }
};

}  // namespace cistern::stage
