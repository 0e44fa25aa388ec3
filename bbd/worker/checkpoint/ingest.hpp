// Takes the parts that this node's ranks have captured, and stores them as ordinary files.
#pragma once

#include <map>

#include "bbd/worker/checkpoint/protocol.hpp"
#include "bbd/worker/report/meter.hpp"
#include "stage/checkpoint/pending_version.hpp"

namespace cistern::checkpoint {

class Ingest {
 public:
  Ingest(Clock& clock, Pool& pool, fabric::Rpc& rpc, stage::BufferFileSystem& buffer,
         const Assignment& assignment);

  /// Serves libckpt's requests about checkpoints. `meter` may be null.
  void serve(Service& applications, report::Meter* meter);
  [[nodiscard]] uint64_t saved_bytes() const { return saved_bytes_; }

  /// Refuses new parts, and returns when those already captured have been stored and reported.
  Task<> close();

 private:
  /// The stream's directory, the sequence and the rank.
  using PartKey = std::tuple<std::string, uint64_t, uint32_t>;

  struct PartState {
    stage::PendingVersion arrival;
    Epoch begun{};
    uint64_t bytes = 0;
    Status stored = kDone;
    bool busy = false;
    /// The leader has been told of it.
    bool reported = false;
  };

  Result<BufferFacts> describe(const DescribeBuffer& request);
  Async<OpenedSet> open(const OpenSet& request);
  Status capture(const CapturePart& request, Caller& caller);
  Async<bool> await_part(const AwaitPart& request);
  Async<DrainNews> await_drain(const AwaitDrain& request);
  Async<SegmentLocation> open_segment(const OpenSegment& request, Caller& caller);
  Status check_for_outage(const CheckForOutage& request);
  Async<> settle(const Settle& request);
  Async<std::vector<uint32_t>> digest(const stage::Digest& range);

  Task<> take(PartState& part, CapturePart captured, Fd arena);
  Async<> adopt_files(PartState& part);
  Async<std::vector<ManifestFile>> finish(PartState& part, const PartId& id);
  Async<> store(PartState& part, const CapturePart& captured, int arena);
  Async<std::vector<uint32_t>> digest_at_holder(const stage::Digest& range);

  Clock& clock_;
  Pool& pool_;
  fabric::Rpc& rpc_;
  stage::BufferFileSystem& buffer_;
  const Assignment& assignment_;
  report::Meter* meter_ = nullptr;
  uint64_t saved_bytes_ = 0;
  bool closed_ = false;
  /// From a part's first range until its rank has asked how its last one fared.
  std::map<PartKey, PartState> parts_;
  Signal part_done_;
  Gate taking_;
  Semaphore storers_;
};

}  // namespace cistern::checkpoint
