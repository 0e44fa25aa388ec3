// Composes the notices that a job's output gets about its buffer. All the functions are pure.
//
// A notice waits in the record until a node has appended it to the output
// (services/notice_delivery.hpp), so it needs neither the job nor any of its workers. Slurm may
// empty that file when a run starts. What is known by then, the losses of earlier runs included, is
// therefore printed by the run's first task, as its opening notices.
#pragma once

#include <span>

#include "bbd/coordinator/lifecycle/record.hpp"

namespace cistern::coordinator {

/// Queues `text` for the job's output, each line after "cistern: KIND: ". The text is dropped if
/// 256 KiB are queued already.
void queue_notice(Record& record, std::string_view kind, std::string_view text);
/// Adds a warning to the buffer's status and to the job's output, unless they have it already or
/// have 200 others. A warning from before the job runs goes out with the opening notices.
void add_warning(Record& record, const std::string& warning);
/// True if notices are queued for an output file that can be reached, and so are worth waiting for.
bool awaits_notice_delivery(const Record& record, const Observations& observed);

/// Returns the lines with which a run's output begins: what earlier runs have lost, and this run's
/// warnings so far. `earlier_runs` are the job's, oldest first.
std::string opening_notices(const Record& record, std::span<const Record* const> earlier_runs);

/// Warns of each worker that has restarted while the job runs. A restart shows as a new address, so
/// call this before update_membership() takes that address up.
void warn_of_restarts(Record& record, const Observations& observed);
/// Warns of each node that reports a failure, unless the buffer is persistent.
void warn_of_failed_nodes(Record& record);
/// Warns that the job starts although the job that submitted it still runs.
void warn_of_submitter(Record& record);

/// Says how a drain attempt ended, once. A first attempt that succeeds gets no notice.
void announce_drain(Record& record, const std::string& failure, bool awaits_node);
/// Says, once, what the owner can do about a failed job's leftovers.
void announce_leftovers(Record& record);
/// Says that held data is kept for longer, because the coordinator has been away.
void announce_extension(Record& record);
/// Says that held data has expired.
void announce_expiry(Record& record);

}  // namespace cistern::coordinator
