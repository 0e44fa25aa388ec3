// The buffer by path, for staging and checkpoints. It checks no permissions: all of it is the
// user's.
#pragma once

#include "bbd/worker/client/batch_creator.hpp"
#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/client/names.hpp"
#include "common/plan/job_environment.hpp"
#include "stage/buffer.hpp"

namespace cistern::client {

/// The name, never listed, by which the checkpoints can be reached from the root of the mount.
inline constexpr std::string_view kCheckpointsName = ".cistern-checkpoints";

/// That name and $BB_LOCAL's stand for roots, and cannot be made, removed or renamed.
inline bool is_reserved(const Dentry& place) {
  return place.directory == metadata::kFilesRoot &&
         (place.name == kCheckpointsName || place.name == kLocalName);
}

stage::Info info_of(const metadata::Attributes& found);
metadata::Source source_of(const Location& path, const stage::Info& info, bool cached);
/// As it was when it was found, for stage::Info::has_contents_of.
stage::Info info_of(const metadata::Source& source);
/// Returns where a source is on backing storage, whose path the shards keep as text.
inline Location location_of(const metadata::Source& source) { return Location::parse(source.path); }

/// `mount_point` is where the job sees the buffer, so that its absolute symbolic links resolve.
/// A scan leaves out what `reader` may not read, if there is one.
std::unique_ptr<stage::BufferFileSystem> make_buffer_tree(Names& names, Contents& contents,
                                                          BatchCreator& batch_creator,
                                                          std::string mount_point, Owner owner,
                                                          std::optional<Credentials> reader = {});

}  // namespace cistern::client
