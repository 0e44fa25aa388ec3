// Moves and computes the bytes of stripes.
//
// It serves this member's units to the others, encodes its parity units, and rebuilds its data
// units. Each computation reads the units that it needs from their holders, a MiB at a time.
#pragma once

#include "bbd/worker/replication/erasure.hpp"
#include "bbd/worker/replication/stripe_table.hpp"

namespace cistern::replication {

/// The DataServer owns one. It serves EncodeStripe and ReadUnit.
class StripeCodec {
 public:
  /// What scrubbing a range of parity has done.
  struct Scrubbed {
    /// On all members together.
    uint64_t read_bytes = 0;
    /// The blocks that were corrupt, and have been rewritten.
    std::vector<store::Extent> repaired{};
  };

  StripeCodec(const store::Device& device, fabric::Rpc& rpc, store::Store& store,
              StripeTable& stripes);

  /// Rebuilds whole blocks of a data unit, up to a MiB, and writes them back to the store. EIO if
  /// the segment is in no stripe, or too many of the other units cannot be read.
  Async<> rebuild(const store::Extent& blocks);

  /// This member's parity units in committed stripes. Each has its stripe's id as its segment.
  [[nodiscard]] std::vector<store::Extent> committed_parity() const;
  /// Computes up to a MiB of a parity unit again, in `scratch`, and rewrites it if it differs.
  Async<Scrubbed> scrub(const store::Extent& piece, ByteSpan scratch);

 private:
  /// By the number of the unit that could not be read.
  using Failures = std::map<uint32_t, Error>;

  Async<> encode(const EncodeStripe& request);
  /// Syncs what has been written to a parity unit, or deletes it if its stripe has gone meanwhile.
  Async<> sync_parity(SegmentId stripe, Status written);
  Async<fabric::BulkData> read(const ReadUnit& request);
  Async<std::optional<uint32_t>> read_own(const OwnUnit& own_unit, uint64_t offset, ByteSpan into);
  /// Computes a range of this member's unit from the same range of the units in `sources`.
  Task<Failures> solve(const OwnUnit& own_unit, const std::vector<uint32_t>& sources,
                       uint64_t offset, ByteSpan into);
  Async<> add_unit(NodeId holder, ReadUnit request, const Solver& solver, uint32_t unit,
                   ByteSpan into, Semaphore& adding);

  store::Device device_;
  fabric::Rpc& rpc_;
  store::Store& store_;
  const StripeTable& stripes_;
  store::SegmentFiles& parity_files_;
};

}  // namespace cistern::replication
