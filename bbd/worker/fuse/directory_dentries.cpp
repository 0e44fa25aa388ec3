#include "bbd/worker/fuse/directory_dentries.hpp"

#include <sys/stat.h>

namespace cistern::fuse {

std::optional<client::Dentry> DirectoryPlaces::left_behind(InodeId inode,
                                                           const client::Dentry& now) const {
  const auto known = places_.find(inode);
  if (known == places_.end() || known->second.directory == now.directory) return std::nullopt;
  return known->second;
}

void DirectoryPlaces::note(const client::Dentry& place, const metadata::Attributes& attributes) {
  if (S_ISDIR(attributes.mode)) ++lookups_[attributes.inode];
  put(place, S_ISDIR(attributes.mode) ? attributes.inode : metadata::kNoInode);
}

void DirectoryPlaces::swap(const client::Dentry& one, const client::Dentry& other) {
  const InodeId first = at(one);
  put(one, at(other));
  put(other, first);
}

void DirectoryPlaces::vacate(const client::Dentry& place) { drop(at(place)); }

void DirectoryPlaces::forget(InodeId inode, uint64_t lookups) {
  const auto known = lookups_.find(inode);
  if (known == lookups_.end()) return;
  known->second -= std::min(known->second, lookups);
  if (known->second > 0) return;
  lookups_.erase(known);
  drop(inode);
}

void DirectoryPlaces::drop(InodeId inode) {
  if (const auto known = places_.extract(inode)) directories_.erase(known.mapped());
}

void DirectoryPlaces::put(const client::Dentry& place, InodeId inode) {
  if (at(place) == inode) return;
  vacate(place);
  if (inode == metadata::kNoInode) return;
  drop(inode);
  places_[inode] = place;
  directories_[place] = inode;
}

InodeId DirectoryPlaces::at(const client::Dentry& place) const {
  const auto known = directories_.find(place);
  return known == directories_.end() ? metadata::kNoInode : known->second;
}

}  // namespace cistern::fuse
