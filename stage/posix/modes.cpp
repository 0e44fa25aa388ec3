#include "stage/posix/modes.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>

#include "common/base/text.hpp"

namespace cistern::stage {
namespace {

constexpr const char* kDefaultAcl = "system.posix_acl_default";
constexpr const char* kNfs4Acl = "system.nfs4_acl";

/// True if the job made `like` with no chmod, and the directory of `path` has the ACL `acl`.
bool inherits(const char* acl, const std::string& path, const Info& like) {
  return like.creation.requested != 0 && ::getxattr(parent_of(path).c_str(), acl, nullptr, 0) > 0;
}

}  // namespace

mode_t mode_to_create(const std::string& path, const Info& like) {
  const mode_t mode =
      inherits(kDefaultAcl, path, like) ? like.creation.requested : like.permissions;
  return (mode & ACCESSPERMS) | (like.kind == Kind::kDirectory ? S_IRWXU : S_IRUSR | S_IWUSR);
}

Status set_final_mode(const std::string& path, const Info& like) {
  mode_t wanted = like.permissions;
  const bool has_default_acl = inherits(kDefaultAcl, path, like);
  const bool has_acl = has_default_acl || inherits(kNfs4Acl, path, like);
  if (has_acl || like.kind == Kind::kDirectory) {
    struct stat found{};
    if (::stat(path.c_str(), &found) != 0) return fail(errno);
    const mode_t present = found.st_mode & ALLPERMS;
    // A chmod would cut the mask of a POSIX ACL, and may discard an NFSv4 one.
    if (has_acl) wanted = (wanted & ~mode_t{ACCESSPERMS}) | (present & ~mode_t{S_IRWXU});
    if (has_acl) wanted |= like.permissions & (has_default_acl ? S_IRWXU : ACCESSPERMS);
    // A directory in a project space inherits the bit that keeps its files in the project's group.
    if (like.kind == Kind::kDirectory) wanted |= present & S_ISGID;
    if (wanted == present) return kDone;
  }
  if (::chmod(path.c_str(), wanted) != 0) return fail(errno);
  return kDone;
}

}  // namespace cistern::stage
