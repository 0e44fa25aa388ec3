// Serves libckpt's checkpoint requests on one node, and stores its ranks' saves in the buffer.
//
// A rank copies its *part* of a save into an *arena* of shared memory, and passes the worker the
// arena's descriptor. Ingest checksums the bytes, writes them as ordinary files in the save's
// pending directory, syncs them, and reports the part to the leader. The leader commits the save
// once it has every part (set_committer.hpp). None of that needs the rank to stay alive.
#pragma once

#include <map>

#include "bbd/worker/checkpoint/protocol.hpp"
#include "bbd/worker/report/meter.hpp"
#include "stage/checkpoint/pending_version.hpp"

namespace cistern::checkpoint {

/// Each worker::Engine owns one.
class Ingest {
 public:
  Ingest(Clock& clock, ThreadPool& pool, fabric::Rpc& rpc, stage::BufferFileSystem& buffer,
         const Assignment& assignment);

  /// Adds the handlers of libckpt's requests. `meter` is told of the ranks' waits, and may be null.
  void serve(Service& applications, report::Meter* meter);
  /// How many bytes this node's ranks have handed over in arenas since the process started.
  [[nodiscard]] uint64_t saved_bytes() const { return saved_bytes_; }

  /// Refuses new parts, and returns when those already captured have been stored and reported.
  Task<> close();

 private:
  /// The name of the set's directory, the save's sequence number, and the rank.
  using PartKey = std::tuple<std::string, uint64_t, uint32_t>;

  /// A part that is being stored. One that is larger than the arena comes in several captures.
  struct PartState {
    stage::PendingVersion pending;
    /// The epoch of the first capture. The part fails if any member loses unsynced data after that.
    Epoch begun{};
    uint64_t bytes = 0;
    /// The first failure to store the part or, once it is reported, the leader's reply.
    Status stored = kDone;
    /// True while a capture is being stored, during which the rank must not touch its arena.
    bool busy = false;
    /// True once the PartStored call to the leader has returned.
    bool reported = false;
  };

  // The handlers of libckpt's requests, which common/control/checkpoint_protocol.hpp describes.
  Result<BufferFacts> describe(const DescribeBuffer& request);
  Async<OpenedSet> open(const OpenSet& request);
  Status capture(const CapturePart& request, Caller& caller);
  Async<bool> await_part(const AwaitPart& request);
  Async<DrainStatus> await_drain(const AwaitDrain& request);
  Async<SegmentLocation> open_segment(const OpenSegment& request, Caller& caller);
  Status check_for_outage(const CheckForOutage& request);

  // The handlers of other members' requests.
  Async<> settle(const Settle& request);
  Async<std::vector<uint32_t>> digest(const stage::Digest& range);

  /// Stores one capture. After the part's last, it also syncs the part and reports it to the
  /// leader.
  Task<> ingest_capture(PartState& part, CapturePart captured, Fd arena);
  /// For file mode, in which the application writes into the pending directory itself. Checksums
  /// the files there, and syncs every member.
  Async<> adopt_files(PartState& part);
  /// Syncs the part's files, which also replicates them if they are protected, and returns their
  /// entries for the manifest.
  Async<std::vector<ManifestFile>> finish(PartState& part, const PartId& id);
  /// Writes a capture's ranges to the part's files. If the buffer is full, it waits for a
  /// superseded version to be removed and tries once more.
  Async<> store(PartState& part, const CapturePart& captured, int arena);
  /// Has a range checksummed by the member that stores its first byte.
  Async<std::vector<uint32_t>> digest_at_primary(const stage::Digest& range);

  Clock& clock_;
  ThreadPool& pool_;
  fabric::Rpc& rpc_;
  stage::BufferFileSystem& buffer_;
  const Assignment& assignment_;
  report::Meter* meter_ = nullptr;
  uint64_t saved_bytes_ = 0;
  bool closed_ = false;
  /// A part is here from its first capture until its rank has asked for the outcome of its last.
  std::map<PartKey, PartState> parts_;
  /// Notified each time a part stops being busy.
  Signal part_done_;
  Gate ingesting_;
  /// Limits how many parts are written at once.
  Semaphore store_permits_;
};

}  // namespace cistern::checkpoint
