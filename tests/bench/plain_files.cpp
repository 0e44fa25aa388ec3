#include <fcntl.h>
#include <unistd.h>

#include "tests/bench/subject.hpp"

namespace bench {
namespace {

template <class Byte, class Call>
void move_all(int fd, std::span<Byte> bytes, Call call) {
  while (!bytes.empty()) {
    const ssize_t count = call(fd, bytes.data(), bytes.size());
    require(count > 0, "a plain read or write failed; is there room?");
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

}  // namespace

void write_file(const std::string& path, std::span<const char> bytes, bool sync) {
  const int fd = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  move_all(fd, bytes, ::write);
  require(fd >= 0 && (!sync || ::fsync(fd) == 0) && ::close(fd) == 0, "cannot write " + path);
}

void read_file(const std::string& path, std::span<char> bytes) {
  const int fd = ::open(path.c_str(), O_RDONLY);
  move_all(fd, bytes, ::read);
  require(fd >= 0 && ::close(fd) == 0, "cannot read " + path);
}

}  // namespace bench
