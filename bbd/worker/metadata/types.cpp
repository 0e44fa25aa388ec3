#include "bbd/worker/metadata/types.hpp"

#include <sys/stat.h>

#include <algorithm>

namespace cistern::metadata {

Attributes initial_attributes(InodeId inode, uint32_t mode, Owner owner, int64_t now_ns,
                              std::optional<uint16_t> umask) {
  return {.inode = inode,
          .mode = mode & ~uint32_t{umask.value_or(0)},
          .links = 1,
          .owner = owner,
          .atime_ns = now_ns,
          .mtime_ns = now_ns,
          .ctime_ns = now_ns,
          .contents_ns = now_ns,
          .creation = {static_cast<uint16_t>(umask ? mode & ALLPERMS : 0), umask}};
}

Attributes changed(Attributes attributes, int64_t now_ns) {
  attributes.ctime_ns = std::max(now_ns, attributes.ctime_ns + 1);
  return attributes;
}

Attributes modified(Attributes attributes, int64_t now_ns) {
  attributes = changed(attributes, now_ns);
  attributes.mtime_ns = attributes.contents_ns = attributes.ctime_ns;
  attributes.origin = attributes.drain_tag = 0;
  return attributes;
}

Attributes written(Attributes attributes, uint64_t end, int64_t now_ns) {
  attributes.size = std::max(attributes.size, end);
  // The kernel clears the set-id bits only for writes that pass through its cache.
  attributes.mode &=
      ~static_cast<uint32_t>((attributes.mode & S_IXGRP) != 0 ? S_ISUID | S_ISGID : S_ISUID);
  return modified(attributes, now_ns);
}

Mapping unstaged(const Attributes& file, uint64_t begin, uint64_t end) {
  const uint64_t serial =
      static_cast<uint64_t>(file.contents_ns) % (uint64_t{1} << kProtectionShift);
  return {begin, {issue_id<SegmentId>(kBackingStorage, serial), begin, end - begin}};
}

}  // namespace cistern::metadata
