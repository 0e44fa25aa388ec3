// Keeps a descriptor from the children that an application forks.
#pragma once

namespace cistern {

/// While it lives, a child finds /dev/null in the descriptor's place. A lock that belongs to an
/// open file would otherwise outlast its holder for as long as any child does.
class Unforked {
 public:
  explicit Unforked(int fd);
  Unforked(const Unforked&) = delete;
  Unforked& operator=(const Unforked&) = delete;
  ~Unforked();

 private:
  int fd_;
};

}  // namespace cistern
