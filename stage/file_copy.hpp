// Describes the copy of one file from one tree to another.
#pragma once

#include "common/base/bytes.hpp"
#include "common/base/result.hpp"
#include "common/plan/location.hpp"
#include "stage/info.hpp"

namespace cistern::stage {

/// A file on its way from one tree to another.
struct Copy {
  Location source;
  Location destination;
  /// The source's, when it was found.
  Info info;
  /// It may replace a file that was last written by then, even if that is newer than its source.
  int64_t replaces_ns = 0;
};

/// A file that is small enough to be moved whole, together with others.
struct Payload {
  Copy copy;
  Bytes contents{};
  /// Nothing more is done for one that has failed.
  Status outcome = kDone;
};

/// Returns the error, ESTALE, for a source that is no longer as it was found.
inline Error changed(const Location& source) {
  return fail(ESTALE, "{} changed while it was read", quote(source));
}

}  // namespace cistern::stage
