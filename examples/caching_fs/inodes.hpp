// The files that the kernel has looked up, each held by an O_PATH descriptor.
//
// So a name that the kernel has cached goes on meaning the same file, wherever another node moves
// that file, as it does with an NFS file handle.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace cistern::sandbox {

class Inodes {
 public:
  /// Counts one lookup of the file, and returns the descriptor that stands for it. It takes `fd`.
  int remember(int fd, const struct stat& attributes) {
    const std::scoped_lock lock(mutex_);
    const Identity identity{attributes.st_dev, attributes.st_ino};
    const auto [known, is_new] = descriptors_.try_emplace(identity, fd);
    if (!is_new) ::close(fd);
    Inode& inode = inodes_[known->second];
    inode = {identity, inode.lookups + 1};
    return known->second;
  }

  void forget(int fd, uint64_t lookups) {
    const std::scoped_lock lock(mutex_);
    const auto inode = inodes_.find(fd);
    if (inode == inodes_.end() || (inode->second.lookups -= lookups) > 0) return;
    descriptors_.erase(inode->second.identity);
    inodes_.erase(inode);
    ::close(fd);
  }

 private:
  using Identity = std::pair<dev_t, ino_t>;
  struct Inode {
    Identity identity;
    uint64_t lookups = 0;
  };

  std::mutex mutex_;
  std::map<Identity, int> descriptors_;
  std::map<int, Inode> inodes_;
};

}  // namespace cistern::sandbox
