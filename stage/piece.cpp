#include "stage/piece.hpp"

#include <algorithm>

#include "common/checksum.hpp"
#include "common/text.hpp"
#include "common/units.hpp"

namespace cistern::stage {
namespace {

constexpr uint64_t kCopyBytes = kMiB;

Async<> copy_range(const Trees& trees, const Piece& piece, Access access) {
  CO_TRY_LET(from, co_await trees.of(piece.source).open(piece.source, Access::kRead));
  CO_TRY_LET(to, co_await trees.of(piece.draft).open(piece.draft, access));
  Bytes buffer(std::min(piece.length, kCopyBytes));
  for (uint64_t done = 0; done < piece.length;) {
    const ByteSpan part = ByteSpan(buffer).first(std::min(piece.length - done, kCopyBytes));
    CO_TRY_LET(length, co_await from->read(piece.offset + done, part));
    if (length != part.size())
      co_return fail(EIO, "{} shrank while it was read", quote(piece.source));
    CO_TRY(co_await to->write(piece.offset + done, part));
    done += length;
  }
  // What is staged in can be staged in again; what is drained may soon be the only copy.
  if (Trees::in_buffer(piece.draft)) co_return kDone;
  co_return co_await to->sync();
}

}  // namespace

Async<bool> carry_out(const Trees& trees, const Piece& piece) {
  switch (piece.work) {
    case Piece::Work::kDirectory:
      co_return co_await make_directories(trees.of(piece.destination), piece.destination);
    case Piece::Work::kWholeFile:
      CO_TRY(co_await copy_range(trees, piece, Access::kCreate));
      CO_TRY(co_await publish_draft(trees, piece));
      co_return false;
    case Piece::Work::kRange:
      CO_TRY(co_await copy_range(trees, piece, Access::kUpdate));
      co_return false;
  }
  co_return fail(EBADMSG);
}

Async<> publish_draft(const Trees& trees, const Piece& piece) {
  CO_TRY_LET(now, co_await trees.of(piece.source).stat(piece.source, Links::kFollow));
  if (now.size != piece.info.size || now.mtime_ns != piece.info.mtime_ns) {
    co_return fail(EIO, "{} changed while it was read", quote(piece.source));
  }
  Info info = piece.info;
  info.origin = fingerprint(piece.source);
  Tree& tree = trees.of(piece.draft);
  CO_TRY(co_await tree.stamp(piece.draft, info));
  co_return co_await tree.rename(piece.draft, piece.destination);
}

}  // namespace cistern::stage
