// Decides what happens when a file is copied to a name that another file has.
//
// Two rules hold whatever existing= says. An unfinished file never replaces a good copy, and an
// older file never replaces a newer one. In both cases the copy goes beside the file that is there.
#pragma once

#include "stage/receiver.hpp"
#include "stage/trees.hpp"

namespace cistern::stage {

Async<bool> have_same_contents(ReadableTree& tree, const Location& one, ReadableTree& other_tree,
                               const Location& other);

/// True if the copy's source is unfinished, and replacing the destination would lose something. It
/// would not if there is no such file, or the source is that file with more at its end.
Task<bool> would_spoil(const Trees& trees, const Copy& copy);
/// Where such a source goes instead, and the warning that says so.
std::pair<Copy, std::string> as_partial(const Copy& copy);

int64_t last_written_ns(const Info& info);
/// True if `there` was written after the job last touched `ours`.
bool is_newer(const Info& there, const Info& ours);
/// The same, unless `there` is dated in the future. Such a date says nothing of a file's age.
bool is_newer(const Info& there, const Info& ours, int64_t now_ns);
/// True if `there` must stay under CopyOptions::keeps_newer.
bool supersedes(const Info& there, const Copy& copy);
/// EALREADY: what a receiver answers instead of replacing a newer file. See
/// CopyOptions::keeps_newer.
Error superseded(const Location& path);

struct Beside {
  Location name;
  /// That name has the copy's contents already. It may then be the destination itself.
  bool has_contents = false;
};
/// Where an older copy goes: the first backup name that is free.
Async<Beside> name_beside(const Trees& trees, const Copy& copy);

/// The warning for a copy that has gone there.
std::string kept_beside(const Copy& copy, const Location& beside);

/// Moves a file to its first free backup name, and returns that.
Async<Location> back_up(FileSystem& tree, const Location& path);

/// Gives a finished draft the name `copy.destination`. Unless it replaces, it loses nothing that
/// another job puts there at the same moment, and if it keeps newer files it loses none of those. A
/// file with the draft's own contents is never in the way, and is left as it is. The draft is gone
/// after a success.
Async<> place(FileSystem& tree, const Location& temp_file, const Copy& copy,
              const CopyOptions& options);

}  // namespace cistern::stage
