// Copies a file or a tree between the buffer and backing storage, on all of a crew's workers.
#pragma once

#include "common/async/clock.hpp"
#include "common/control/buffer_protocol.hpp"
#include "common/units.hpp"
#include "stage/piece.hpp"

namespace cistern::stage {

struct Context {
  Clock& clock;
  Trees trees;
  Crew& crew;
  /// Sets this buffer's temporary names apart from any other's at the same destination.
  std::string tag;
  /// Files are spread over the workers in pieces of this size.
  uint64_t piece_bytes = 32 * kMiB;
};

/// Copies a file to `destination`, or a directory's contents into it. Missing parents are made,
/// each file appears whole or not at all, and nothing else at the destination is touched.
///
/// A copy into the buffer stops at its first failure. A copy out of it saves all that it can.
Task<Outcome> transfer(const Context& context, const std::string& source,
                       const std::string& destination);

}  // namespace cistern::stage
