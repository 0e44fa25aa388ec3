// Reads ahead for descriptors that have O_DIRECT, for which the kernel does not.
//
// What was read ahead is used only if the file's contents have not changed since.
#pragma once

#include <map>

#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/client/names.hpp"
#include "bbd/worker/fuse/read_ahead.hpp"
#include "common/system/huge_memory.hpp"

namespace cistern::fuse {

/// Each writable mount has one, in its Mounted.
class DirectReads {
 public:
  /// Is given a read's bytes, which are in two parts if they go round the end of the ring.
  using Reply = std::function<Task<>(std::array<ByteView, 2> parts, report::Source source)>;

  /// At most `max_streams` handles are read ahead for at once.
  DirectReads(Clock& clock, client::Names& names, client::Contents& contents, size_t max_streams)
      : clock_(clock), names_(names), contents_(contents), max_streams_(max_streams) {}

  /// Serves a read of up to a MiB and returns true, if it follows the handle's last. Otherwise, or
  /// if anything fails, the caller makes the read itself.
  Task<bool> serve(InodeId inode, uint64_t handle, Range wanted, const Reply& reply);
  Task<> close(uint64_t handle);

 private:
  struct Stream {
    /// Held while a read is served.
    Semaphore lock;
    uint64_t next = 0;
    /// The version of the file's contents that `ahead` reads.
    int64_t contents_ns = 0;
    std::unique_ptr<HugeMemory<8 * kMiB>> ring{};
    std::optional<ReadAhead> ahead{};
  };

  static Task<> stop(Stream& stream);

  Clock& clock_;
  client::Names& names_;
  client::Contents& contents_;
  size_t max_streams_;
  std::map<uint64_t, Stream> streams_;
  /// How many streams have a ring.
  size_t rings_ = 0;
};

}  // namespace cistern::fuse
