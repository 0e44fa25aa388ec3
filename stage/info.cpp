#include "stage/info.hpp"

#include <sys/stat.h>

namespace cistern::stage {

Kind kind_of(uint32_t mode) {
  if (S_ISREG(mode)) return Kind::kFile;
  if (S_ISDIR(mode)) return Kind::kDirectory;
  return S_ISLNK(mode) ? Kind::kSymlink : Kind::kOther;
}

Info made_under(uint32_t umask, Kind kind, int64_t now_ns) {
  const uint16_t requested = kind == Kind::kDirectory ? ACCESSPERMS : DEFFILEMODE;
  return {.kind = kind,
          .permissions = requested & ~umask,
          .mtime_ns = now_ns,
          .creation = {requested, static_cast<uint16_t>(umask)}};
}

}  // namespace cistern::stage
