// The checks that end a simulated scenario. They compare the buffer and backing storage with what
// the job may expect (model.hpp).
//
// Call them once the faults have stopped and the buffer has recovered. They run the clock, so do
// not call them from a task. A check that fails throws std::runtime_error.
#pragma once

#include "tests/sim/workload.hpp"

namespace cistern::sim {

/// Syncs each expected file that cannot be read. If the sync reports lost writes, the file need no
/// longer have its newest contents. This is not a check: call it before check_files().
void collect_write_errors(Cluster& cluster, Expectations& expected);
/// Checks that the namespace is a tree that holds every inode, and that each synced file is there
/// with contents that its model accepts. Any other file must hold a prefix of its own bytes, or
/// read as EIO.
void check_files(Cluster& cluster, const Expectations& expected);
/// Checks that the directory `out` on backing storage has the expected files, unless the buffer is
/// a cache. It also checks that the newest committed save has drained, and that every drained
/// version is whole. Call it after the drain.
void check_drain(Cluster& cluster, const Expectations& expected);
/// Checks that each readable file of a `type=cache` buffer has the same contents in the cached
/// directory. Call it after the drain.
void check_write_back(Cluster& cluster);
/// Checks the directory `out` after two jobs have drained files of the same names to it. `written`
/// has each name's contents, the newest last, and the name must hold the newest. If the older job
/// drained `late`, after the newer, its file must be there too, as NAME.~1~.
void check_competing_drains(const fakes::Scratch& storage,
                            const std::map<std::string, std::vector<std::string>>& written,
                            bool late);
/// Removes every file and checkpoint, and checks that no inode, used byte or segment file is left.
void check_for_leaks(Cluster& cluster);

}  // namespace cistern::sim
