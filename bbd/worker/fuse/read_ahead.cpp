#include "bbd/worker/fuse/read_ahead.hpp"

#include "bbd/worker/store/segment.hpp"

namespace cistern::fuse {
namespace {

constexpr uint64_t kPieceBytes = kMiB;

uint64_t round_to_piece(uint64_t position) { return position / kPieceBytes * kPieceBytes; }

}  // namespace

Async<Range> ReadAhead::advance(Range wanted, report::Source* source) {
  wanted.end = std::min(wanted.end, file_.end);
  const uint64_t first = pieces_.empty() ? next_ : pieces_.front().range.begin;
  if (first <= wanted.begin && wanted.begin <= next_) {
    distance_ = std::min(2 * std::max({distance_, wanted.size(), kPieceBytes / 8}), ring_.size());
    co_await drop_until(wanted.begin);
  } else {
    co_await finish();
    next_ = std::max(file_.begin, store::round_down(wanted.begin));
    distance_ = 0;
  }
  start_reads(wanted);

  const uint64_t needed = std::min(wanted.end, wanted.begin + kPieceBytes);
  Range ready{wanted.begin, wanted.begin};
  for (const Piece& piece : pieces_) {
    while (!piece.outcome && ready.end < needed) co_await arrived_.wait();
    if (!piece.outcome) break;
    const Status outcome = piece.outcome.value_or(kDone);
    if (!outcome && ready.end >= needed) break;
    CO_TRY(outcome);
    report::reach(source, piece.source);
    ready.end = piece.range.end;
  }
  co_return ready;
}

Task<> ReadAhead::finish() { return drop_until(UINT64_MAX); }

void ReadAhead::start_reads(Range wanted) {
  const uint64_t first = pieces_.empty() ? next_ : pieces_.front().range.begin;
  if (file_.size() <= kPieceBytes) wanted.end = file_.end;  // One read of the device takes it all.
  const uint64_t end =
      std::min({std::max(store::round_up(wanted.end), round_to_piece(wanted.end + distance_)),
                round_to_piece(first + ring_.size()), file_.end});
  while (next_ < end) {
    const Range range{next_, std::min(end, round_to_piece(next_) + kPieceBytes)};
    next_ = range.end;
    detach(read(pieces_.emplace_back(Piece{range})));
  }
}

Task<> ReadAhead::read(Piece& piece) {
  const ByteSpan into = ring_.subspan(piece.range.begin % ring_.size(), piece.range.size());
  piece.outcome = co_await reader_(piece.range.begin, into, &piece.source);
  arrived_.notify_all();
}

Task<> ReadAhead::drop_until(uint64_t position) {
  while (!pieces_.empty() && pieces_.front().range.end <= position) {
    while (!pieces_.front().outcome) co_await arrived_.wait();
    pieces_.pop_front();
  }
}

}  // namespace cistern::fuse
