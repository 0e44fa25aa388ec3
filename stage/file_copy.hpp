// Describes the copy of one file from one tree to another.
#pragma once

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"
#include "common/plan/location.hpp"
#include "stage/info.hpp"

namespace cistern::stage {

/// One file, directory or link that is to be copied.
struct Copy {
  Location source;
  Location destination;
  /// The source's attributes when it was found. The copy fails if its contents have changed since,
  /// and gets no drain tag if its permissions have.
  Info info;
  /// An exception to CopyOptions::keeps_newer: the copy may replace a file that was last written at
  /// or before this time, even if that file is newer than the source.
  int64_t replaces_ns = 0;
};

/// A small file that is read whole into memory, and copied in a batch with others.
struct Payload {
  Copy copy;
  Bytes contents{};
  /// The result so far. Each later step skips a payload that has failed.
  Status outcome = kDone;
};

/// Returns the error, ESTALE, for a source that is no longer as it was found.
inline Error changed(const Location& source) {
  return fail(ESTALE, "{} changed while it was read", quote(source));
}

}  // namespace cistern::stage
