// Decides which jobs are attached to a persistent buffer, and what the desired state of each side
// says of the other. All the functions are pure.
//
// A persistent buffer has one writing job, or any number of reading jobs. The workers of an
// attached job are its external clients, each with an id and a credential of its own.
#pragma once

#include <span>

#include "bbd/coordinator/lifecycle/record.hpp"

namespace cistern::coordinator {

/// A job's use of one persistent buffer.
struct PersistentUse {
  BufferId buffer;
  bool writes = false;
  /// The index of the volume in the job's plan.
  size_t volume = 0;
};

/// Returns the uses that a job has or waits for. A use outlasts the job only if it has a stage-out.
std::vector<PersistentUse> uses_of(const Record& record);
/// True if two jobs use the same persistent buffer, and at least one of them writes to it.
bool conflict(std::span<const PersistentUse> ours, std::span<const PersistentUse> theirs);

/// For a job's buffer, attaches the job once it has no predecessor and no attached job conflicts
/// with it, and passes on the credentials. For a persistent buffer, updates its list of external
/// clients, and destroys it if it has gone unused for too long.
void advance_attachments(Record& record, const Observations& observed);
/// True if the job is attached, its persistent buffers are running, and all its workers have their
/// credentials. EIO if one of those buffers has been released, so that this will never be so.
Result<bool> are_persistent_buffers_ready(const Record& record, const Observations& observed);

/// True if the buffer is persistent, and has not been destroyed.
bool is_live_persistent(const Record& record);
/// Releases a persistent buffer, with `reason` as its failure.
void destroy(Record& record, const std::string& reason);

}  // namespace cistern::coordinator
