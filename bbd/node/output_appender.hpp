// Appends the coordinator's letters to jobs' output files.
//
// Root opens no path that a user named, and storage may hang. So each letter gets a short-lived
// process of its own, `bbd --append-letter`, which first becomes the job's owner.
#pragma once

#include "common/async/sync.hpp"
#include "common/control/site_protocol.hpp"

namespace cistern::node {

inline constexpr const char* kAppendOption = "--append-letter";

/// ETIMEDOUT if the storage does not answer.
Async<> append_as_owner(Clock& clock, const AppendCommand& append);

/// That process's work, on the letter in its standard input.
Status append_output();

}  // namespace cistern::node
