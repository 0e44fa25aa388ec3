// A buffer's life cycle, as a pure function from what its nodes report to their desired state.
//
//   starting -> staging in -> running -> draining -> released, or held after a failed drain
//
// Nothing in this folder does I/O or reads a clock, so the simulator runs the same decisions.
#pragma once

#include "bbd/coordinator/lifecycle/record.hpp"

namespace cistern::coordinator {

/// Returns the first record of a job's buffer. If the job's directives cannot be honoured, the
/// record starts out released, with the reason as its failure.
Record new_record(Job job, Bytes key);

/// Takes every step that is now due: failovers, changes of membership, attachments and changes of
/// phase. Raises the revision if the desired state has changed. It may be called at any time.
void advance(Record& record, const Observations& observed);

/// Sets the time of each point in Record::timestamps that the buffer has newly reached.
void update_timestamps(Record& record, bool job_ended, int64_t now_ns);

/// Starts another drain of a held buffer: under `redirect`, or to the plan's destinations if that
/// is empty.
void retry(Record& record, const Location& redirect);
/// Releases a held buffer without draining it.
void discard(Record& record);

/// Returns what users are shown of a buffer. The caller fills in which nodes are silent.
BufferStatus status_of(const Record& record);

}  // namespace cistern::coordinator
