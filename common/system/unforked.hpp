// Keeps a descriptor from being inherited by the children that an application forks.
#pragma once

namespace cistern {

/// While this object lives, a forked child finds /dev/null in place of `fd`. A lock that belongs to
/// an open file would otherwise outlast its holder for as long as any child does. The object does
/// not own `fd`, which must stay open meanwhile.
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
