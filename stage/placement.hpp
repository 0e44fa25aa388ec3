// Decides what happens when a file is copied to a name that another file already has.
//
// Two rules hold whatever existing= says. An unfinished file (see Info::unfinished) never replaces
// a good copy, and an older file never replaces a newer one. In both cases the existing file stays,
// and the copy gets another name in the same directory.
#pragma once

#include "stage/receiver.hpp"
#include "stage/trees.hpp"

namespace cistern::stage {

/// Compares two files byte by byte, or two symbolic links by their targets.
Async<bool> have_same_contents(ReadableTree& tree, const Location& one, ReadableTree& other_tree,
                               const Location& other);

/// True if the copy's source is unfinished, and replacing the destination with it would lose data.
/// Nothing is lost if the destination does not exist, or if the source is the same file with more
/// at its end.
Task<bool> would_lose_data(const Trees& trees, const Copy& copy);
/// Returns the copy of an unfinished source to "DESTINATION.partial", and a warning that says so.
std::pair<Copy, std::string> as_partial(const Copy& copy);

/// Returns the later of a file's mtime and the time at which a job wrote it.
int64_t last_written_ns(const Info& info);
/// True if `there`, the file at a destination, was written after the last change to `ours`, the
/// job's file. False for a directory.
bool is_newer(const Info& there, const Info& ours);
/// As above, but false if `there` is dated a minute or more after `now_ns`. A date in the future
/// says nothing of a file's age.
bool is_newer(const Info& there, const Info& ours, int64_t now_ns);
/// True if CopyOptions::keeps_newer forbids `copy` to replace `there`.
bool supersedes(const Info& there, const Copy& copy);
/// Returns the error, EALREADY, that a receiver gives instead of replacing a newer file. See
/// CopyOptions::keeps_newer.
Error superseded(const Location& path);

/// The name under which a file is kept when its destination holds a newer one.
struct BackupTarget {
  Location name;
  /// True if `name` already has the source's contents, so that nothing need be copied. It may then
  /// be the destination itself.
  bool has_contents = false;
};
/// Finds a name for a copy that must not replace its destination. Tries the destination and then
/// each backup name, and returns the first that is free or already has the source's contents.
Async<BackupTarget> find_backup_target(const Trees& trees, const Copy& copy);

/// Returns the warning that the destination was newer, and that the job's file went to `beside`.
std::string kept_both_warning(const Copy& copy, const Location& beside);

/// Renames a file to its first free backup name, and returns that name.
Async<Location> back_up(FileSystem& tree, const Location& path);

/// Renames a finished temporary file to `copy.destination`. The temporary file is gone on success.
///
/// Unless `options.existing` says to replace, no existing file is lost, even one that another job
/// puts there at the same moment. A file that has the same contents is then no conflict, and is
/// left as it is. With `options.keeps_newer` no newer file is lost either, and the call fails with
/// EALREADY instead.
Async<> rename_into_place(FileSystem& tree, const Location& temp_file, const Copy& copy,
                          const CopyOptions& options);

}  // namespace cistern::stage
