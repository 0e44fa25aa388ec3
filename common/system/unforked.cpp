#include "common/system/unforked.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <set>

#include "common/system/posix.hpp"

namespace cistern {
namespace {

struct Withheld {
  std::mutex mutex;
  std::set<int> descriptors;
};

/// The set is never destroyed, since a program may fork or close a handle as it exits.
Withheld& withheld() {
  static auto* const all = new Withheld;
  return *all;
}

void replace_in_child() {
  const Fd nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int fd : withheld().descriptors) ::dup3(nothing.get(), fd, O_CLOEXEC);
  withheld().mutex.unlock();
}

}  // namespace

Unforked::Unforked(int fd) : fd_(fd) {
  Withheld& all = withheld();
  [[maybe_unused]] static const int registered = ::pthread_atfork(
      [] { withheld().mutex.lock(); }, [] { withheld().mutex.unlock(); }, replace_in_child);
  const std::scoped_lock lock(all.mutex);
  all.descriptors.insert(fd_);
}

Unforked::~Unforked() {
  const std::scoped_lock lock(withheld().mutex);
  withheld().descriptors.erase(fd_);
}

}  // namespace cistern
