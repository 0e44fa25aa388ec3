// Presents the buffer by path, as a stage::BufferFileSystem, for staging and checkpoints. It
// resolves paths itself and makes the same Names and Contents calls as FUSE does, so the kernel is
// not involved. It checks no permissions, since all of a job's buffer is its user's.
#pragma once

#include "bbd/worker/client/batch_creator.hpp"
#include "bbd/worker/client/contents.hpp"
#include "bbd/worker/client/names.hpp"
#include "common/plan/job_environment.hpp"
#include "stage/buffer.hpp"

namespace cistern::client {

/// The name by which the checkpoints can be reached from the root of the mount. It is never listed.
inline constexpr std::string_view kCheckpointsName = ".cistern-checkpoints";

/// True for kCheckpointsName and for the name of $BB_LOCAL, in the root of the mount. Each leads to
/// another root directory, and cannot be made, removed or renamed.
inline bool is_reserved(const Dentry& dentry) {
  return dentry.directory == metadata::kFilesRoot &&
         (dentry.name == kCheckpointsName || dentry.name == kLocalName);
}

/// Converts an inode's attributes to the form that staging uses.
stage::Info info_of(const metadata::Attributes& found);
/// Makes the record by which a shard remembers a file's source, which is at `path` on backing
/// storage. `cached` says that the file belongs to a cache.
metadata::Source source_of(const Location& path, const stage::Info& info, bool cached);
/// Describes a source as it was when it was recorded. stage::Info::has_contents_of then tells
/// whether it has changed since.
stage::Info info_of(const metadata::Source& source);
/// Returns where a source is on backing storage. The shards keep that path as text.
inline Location location_of(const metadata::Source& source) { return Location::parse(source.path); }

/// Returns the buffer by path. `mount_point` is where the job sees the buffer, so that absolute
/// symbolic links into it can be resolved. `owner` owns what the tree creates. If there is a
/// `reader`, scan() leaves out what that user may not read. `names`, `contents` and `batch_creator`
/// must outlive the tree.
std::unique_ptr<stage::BufferFileSystem> make_buffer_tree(Names& names, Contents& contents,
                                                          BatchCreator& batch_creator,
                                                          std::string mount_point, Owner owner,
                                                          std::optional<Credentials> reader = {});

}  // namespace cistern::client
