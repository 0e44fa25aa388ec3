// Carries out the coordinator's append commands, which add notices to jobs' output files.
//
// Root opens no path that a user named, and storage may hang. So each command gets a short-lived
// process of its own, `bbd --append-letter`, which first becomes the job's owner.
#pragma once

#include "common/async/sync.hpp"
#include "common/control/site_protocol.hpp"

namespace cistern::node {

/// A running bbd may start a newer program than itself with this option, so it must not change.
inline constexpr const char* kAppendOption = "--append-letter";

/// Runs `bbd --append-letter` for one command, and returns its result. ETIMEDOUT if it has not
/// finished within 10 s.
Async<> append_as_owner(Clock& clock, const AppendCommand& append);

/// The body of `bbd --append-letter`: reads the command from standard input, becomes the job's
/// owner, and appends the text.
Status append_output();

}  // namespace cistern::node
