// What a job's output is told about its buffer. All of it is pure.
//
// A notice waits in the record until a node has appended it to the output (courier.cpp), so it
// needs neither the job nor any of its workers. Slurm may empty that file when a run starts. What
// is known by then, the losses of earlier runs included, is therefore printed by the run's first
// task, as its opening.
#pragma once

#include <span>

#include "bbd/coordinator/lifecycle/lifecycle.hpp"

namespace cistern::coordinator {

/// Queues `text` for the output, each line after "cistern: KIND: ".
void tell(Record& record, std::string_view kind, std::string_view text);
/// Adds a warning to the buffer's status and to the job's output, unless they have it already.
void warn(Record& record, const std::string& warning);
/// Whether notices are on their way, and worth waiting for.
bool is_telling(const Record& record, const Observations& observed);

/// `earlier_runs` are the job's, oldest first.
std::string opening_of(const Record& record, std::span<const Record* const> earlier_runs);

/// Must come before the membership takes up the workers' new addresses.
void warn_of_restarts(Record& record, const Observations& observed);
void warn_of_failed_nodes(Record& record);
/// The job starts although the one that submitted it still runs.
void warn_of_submitter(Record& record);

/// Tells how a drain attempt ended, once. A first attempt that succeeds needs no word.
void announce_drain(Record& record, const std::string& failure, bool awaits_node);
/// The same for one that has left only a failed job's leftovers.
void announce_leftovers(Record& record);
void announce_reprieve(Record& record);
void announce_expiry(Record& record);

}  // namespace cistern::coordinator
