// Reads a file ahead of a sequential reader, into a ring of memory. Several pieces are read at
// once, so the devices, the network and the checksums all work while the reader copies.
//
// The distance ahead doubles while the reader goes on in order, up to the size of the ring. It
// falls to nothing when the reader jumps.
#pragma once

#include <deque>

#include "common/async/sync.hpp"
#include "common/base/bytes.hpp"
#include "common/base/range.hpp"
#include "common/report/trace.hpp"

namespace cistern::fuse {

/// It serves one version of a file, to one reader at a time. Await finish() before destroying it.
class ReadAhead {
 public:
  /// Fills all of `into`, and raises `source` to where the bytes came from.
  using Reader = std::function<Async<>(uint64_t position, ByteSpan into, report::Source* source)>;

  /// `file` has the positions that `reader` can read. The byte at a position goes to that position
  /// modulo the size of `ring`, which must be 4 MiB or more, in whole MiB.
  ReadAhead(Clock& clock, ByteSpan ring, Range file, Reader reader)
      : ring_(ring), file_(file), reader_(std::move(reader)), next_(file.begin), arrived_(clock) {}

  /// Gives up the bytes before `wanted`, which must start in the file. Returns the bytes from there
  /// on that are in the ring, once those include its first MiB. They stay until the next call.
  Async<Range> advance(Range wanted, report::Source* source);
  /// Waits until nothing is being read into the ring.
  Task<> finish();

 private:
  struct Piece {
    Range range;
    std::optional<Status> outcome{};
    report::Source source = report::Source::kLocal;
  };

  void start_reads(Range wanted);
  Task<> read(Piece& piece);
  /// Waits for the pieces that end by `position`, and forgets them.
  Task<> drop_until(uint64_t position);

  ByteSpan ring_;
  Range file_;
  Reader reader_;
  /// Consecutive pieces, which end at `next_`.
  std::deque<Piece> pieces_;
  uint64_t next_;
  uint64_t distance_ = 0;
  Signal arrived_;
};

}  // namespace cistern::fuse
