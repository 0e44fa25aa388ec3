// The buffer by path, for staging and checkpoints. It checks no permissions: all of it is the
// user's.
#pragma once

#include "bbd/fs/contents.hpp"
#include "bbd/fs/names.hpp"
#include "bbd/fs/planter.hpp"
#include "common/job_environment.hpp"
#include "stage/tree.hpp"

namespace cistern::fs {

/// Paths under this word are checkpoints; those under kBufferRoot are the job's files.
inline constexpr std::string_view kCheckpointsPath = "$CHECKPOINTS";
/// The name, never listed, by which the checkpoints can be reached from the root of the mount.
inline constexpr std::string_view kCheckpointsName = ".cistern-checkpoints";

/// That name and $BB_LOCAL's stand for roots, and cannot be made, removed or renamed.
inline bool is_reserved(const Place& place) {
  return place.directory == meta::kFilesRoot &&
         (place.name == kCheckpointsName || place.name == kLocalName);
}

stage::Info info_of(const meta::Attributes& found);
meta::Source source_of(const std::string& path, const stage::Info& info, bool cached);
/// As it was when it was found, for stage::Info::has_contents_of.
stage::Info info_of(const meta::Source& source);
/// By which a snapshot can be read. The file's own path is in it for the sake of messages.
std::string path_of(const meta::Snapshot& snapshot, const std::string& file);

/// `mount_point` is where the job sees the buffer, so that its absolute symbolic links resolve.
/// A scan leaves out what `reader` may not read, if there is one.
std::unique_ptr<stage::Tree> make_buffer_tree(Names& names, Contents& contents, Planter& planter,
                                              std::string mount_point, Owner owner,
                                              std::optional<Credentials> reader = {});

}  // namespace cistern::fs
