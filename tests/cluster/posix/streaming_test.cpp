// What a process may do around a file that it streams. These are the cases that interception has to
// get right by itself, and the kernel otherwise does.
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <map>
#include <random>

#include "common/base/checksum.hpp"
#include "common/base/units.hpp"
#include "tests/cluster/posix/support.hpp"

namespace cistern::posix {
namespace {

/// More than a ring, and not a multiple of anything.
constexpr size_t kLong = (9 * kMiB) + 4321;

std::string noise(size_t length, uint32_t seed = 1) {
  std::minstd_rand random(seed);
  std::string text(length, '\0');
  for (size_t at = 0; at < length; at += 61) text[at] = static_cast<char>(random() | 1U);
  return text;
}

bool send_all(int fd, std::string_view text) {
  return ::write(fd, text.data(), text.size()) == std::ssize(text);
}

/// Returns the length and the checksum, which are shorter to print than the text.
std::pair<size_t, uint32_t> summary(std::string_view text) {
  return {text.size(), crc32c(bytes_of(text))};
}

std::pair<size_t, uint32_t> summary_at(const std::string& path) {
  return summary(get(open_at(path, O_RDONLY).get(), 4 * kLong));
}

/// Runs `action` in a child process, and returns its wait status.
int in_child(const std::function<bool()>& action) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(action() ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

/// Rank 2 has written `text` to a file that it still has open.
struct Streamed : InBuffer {
  Streamed() {
    on(2, [&] {
      file = open_at(path, O_RDWR | O_CREAT);
      CHECK(send_all(file.get(), text));
    });
  }

  /// Adds some bytes, which are then only in the ring.
  void add(std::string_view more) {
    text += more;
    on(2, [&] { CHECK(send_all(file.get(), more)); });
  }

  std::string path = at("stream");
  std::string text = noise(kLong);
  Fd file;
};

TEST_CASE_METHOD(Streamed, "A second opener on any node sees each write that has returned") {
  for (int reader = 0; reader < kRanks; ++reader) {
    add(noise(300'000, static_cast<uint32_t>(reader) + 2));
    on(reader, [&] { CHECK(summary_at(path) == summary(text)); });
  }
}

TEST_CASE_METHOD(Streamed, "The size of a file that is being streamed is exact on every node") {
  for (int asker = 0; asker < kRanks; ++asker) {
    add("more");
    on((asker + 2) % kRanks, [&] {
      struct stat found{};
      CHECK(::stat(path.c_str(), &found) == 0);
      CHECK(found.st_size == std::ssize(text));
    });
  }
  on(2, [&] { CHECK(::lseek(file.get(), 0, SEEK_END) == std::ssize(text)); });
}

TEST_CASE_METHOD(Streamed, "A dup, a child and a program that it runs all share the offset") {
  on(2, [&] {
    const Fd copy(::dup(file.get()));
    CHECK(send_all(copy.get(), "dup "));
    CHECK(in_child([&] { return send_all(file.get(), text); }) == 0);
    CHECK(send_all(file.get(), "parent "));
    CHECK(in_child([&] {
            return ::dup2(file.get(), STDOUT_FILENO) >= 0 &&
                   ::execlp("printf", "printf", "exec ", nullptr) == 0;
          }) == 0);
    CHECK(send_all(file.get(), "library "));
    CHECK(::syscall(SYS_write, file.get(), "kernel", 6) == 6);
  });
  on(0, [&] {
    CHECK(summary_at(path) == summary(text + "dup " + text + "parent exec library kernel"));
  });
}

TEST_CASE_METHOD(InBuffer,
                 "A process that is killed, or runs another, keeps every write that returned") {
  const std::string text = noise(kLong);
  const bool is_killed = GENERATE(true, false);
  on(2, [&] {
    const int status = in_child([&] {
      const Fd file = open_at(at("last"), O_WRONLY | O_CREAT);
      if (!send_all(file.get(), text) || !send_all(file.get(), "end")) return false;
      return (is_killed ? ::raise(SIGKILL) : ::execlp("true", "true", nullptr)) == 0;
    });
    CHECK(status == (is_killed ? SIGKILL : 0));
  });
  on(3, [&] { CHECK(summary_at(at("last")) == summary(text + "end")); });
}

TEST_CASE_METHOD(InBuffer, "A child that is killed in a write leaves no gap before its parent's") {
  on(2, [&] {
    const Fd file = open_at(at("log"), O_WRONLY | O_CREAT);
    const std::string lines(kLong, 'x');
    const int status = in_child([&] {
      std::signal(SIGALRM, SIG_DFL);  // Another case may have left a handler.
      const itimerval soon{{}, {0, 15'000}};
      ::setitimer(ITIMER_REAL, &soon, nullptr);
      for (int count = 0; count < 3; ++count) send_all(file.get(), lines);
      return ::pause() == 0;
    });
    CHECK(status == SIGALRM);
    CHECK(send_all(file.get(), "done"));
    CHECK(get(open_at(at("log"), O_RDONLY).get(), 4 * kLong).find('\0') == std::string::npos);
  });
}

TEST_CASE_METHOD(Streamed, "A descriptor's number can go to another file behind libc's back") {
  on(2, [&] {
    const Fd other = open_at(at("other"), O_WRONLY | O_CREAT);
    CHECK(::syscall(SYS_dup3, other.get(), file.get(), 0) == file.get());
    CHECK(send_all(file.get(), "other"));
    const Fd read_only = open_at(path, O_RDONLY);
    CHECK(::syscall(SYS_dup3, read_only.get(), file.get(), 0) == file.get());
    CHECK(error_of(::write(file.get(), text.data(), text.size())) == EBADF);
    CHECK(summary_at(at("other")) == summary("other"));
    CHECK(summary_at(path) == summary(text));
  });
}

TEST_CASE_METHOD(Streamed, "A mapping and sendfile have what was just written") {
  const bool maps = GENERATE(true, false);
  add("last");
  on(2, [&] {
    if (maps) {
      void* view = ::mmap(nullptr, text.size(), PROT_READ, MAP_SHARED, file.get(), 0);
      const std::string_view mapped(static_cast<const char*>(view), text.size());
      CHECK(summary(mapped) == summary(text));
      const std::string newer = noise(text.size(), 7);
      CHECK(write_at(file.get(), 0, bytes_of(newer)));
      CHECK(summary(mapped) == summary(newer));
      ::munmap(view, text.size());
    } else {
      off_t from = std::ssize(text) - 4;
      CHECK(::sendfile(open_at(at("copy"), O_WRONLY | O_CREAT).get(), file.get(), &from, 9) == 4);
      CHECK(summary_at(at("copy")) == summary("last"));
    }
  });
}

TEST_CASE_METHOD(Streamed, "Setting O_APPEND takes effect on a file that is being streamed") {
  on(2, [&] {
    CHECK(::fcntl(file.get(), F_SETFL, O_APPEND) == 0);
    CHECK(::lseek(file.get(), 0, SEEK_SET) == 0);
    CHECK(send_all(file.get(), text));
    CHECK(summary_at(path) == summary(text + text));
  });
}

TEST_CASE_METHOD(Streamed,
                 "A streaming reader sees each change from any node, and the end of the file") {
  on(2, [&] { file.close(); });
  const Fd reader = open_at(path, O_RDONLY);
  std::string piece(kMiB, '\0');
  for (size_t at = 0; at < text.size(); at += piece.size()) {
    text[at + 5] = '!';
    const auto writer = static_cast<int>(at / kMiB % kRanks);
    on(writer, [&] { CHECK(write_at(open_at(path, O_WRONLY).get(), at + 5, bytes_of("!"))); });
    on(0, [&] {
      const auto length = static_cast<size_t>(::read(reader.get(), piece.data(), piece.size()));
      CHECK(summary(piece.substr(0, length)) == summary(text.substr(at, piece.size())));
    });
  }
  on(0, [&] {
    CHECK(::read(reader.get(), piece.data(), piece.size()) == 0);
    CHECK(::lseek(reader.get(), 0, SEEK_CUR) == std::ssize(text));
  });
}

TEST_CASE_METHOD(Streamed, "A reader with O_DIRECT sees a change to what has been read ahead") {
  const Fd reader = open_at(path, O_RDONLY | O_DIRECT);
  std::string piece(200'000, '\0');
  for (size_t at = 0; at < text.size(); at += piece.size()) {
    if (at % (10 * piece.size()) == 0) {
      text[at + 5] = '!';
      on(2, [&] { CHECK(write_at(file.get(), at + 5, bytes_of("!"))); });
    }
    const auto length = static_cast<size_t>(::read(reader.get(), piece.data(), piece.size()));
    CHECK(summary(piece.substr(0, length)) == summary(text.substr(at, piece.size())));
    barrier();
  }
}

constexpr size_t kRecordBytes = 3001;
std::atomic<int> signalled_fd;
std::atomic<size_t> signalled_records;

void write_record_on_signal(int /*signal*/) {
  std::array<char, kRecordBytes> record{};
  record.fill('s');
  if (send_all(signalled_fd, {record.data(), record.size()})) ++signalled_records;
}

TEST_CASE_METHOD(InBuffer,
                 "Threads and a signal handler that share a descriptor each write whole records") {
  constexpr size_t kEach = 2000;
  on(2, [&] {
    const Fd file = open_at(at("records"), O_RDWR | O_CREAT);
    signalled_fd = file.get();
    signalled_records = 0;
    const auto before = std::signal(SIGALRM, write_record_on_signal);
    itimerval timer{{0, 2000}, {0, 2000}};
    ::setitimer(ITIMER_REAL, &timer, nullptr);
    const auto write_records = [&](char letter) {
      for (size_t count = 0; count < kEach; ++count)
        send_all(file.get(), std::string(kRecordBytes, letter));
    };
    write_records('a');
    std::thread other(write_records, 'b');
    write_records('c');
    other.join();
    timer = {};
    ::setitimer(ITIMER_REAL, &timer, nullptr);
    std::signal(SIGALRM, before);

    std::map<std::string, size_t> counts;
    const std::string all = get(file.get(), 64 * kMiB);
    for (size_t at = 0; at < all.size(); at += kRecordBytes) ++counts[all.substr(at, kRecordBytes)];
    CHECK(counts.size() == 4);
    for (const char letter : {'a', 'b', 'c'})
      CHECK(counts[std::string(kRecordBytes, letter)] == kEach);
    CHECK(counts[std::string(kRecordBytes, 's')] == signalled_records);
  });
}

TEST_CASE_METHOD(InBuffer, "A C stream keeps its place through prints, seeks and reads") {
  on(2, [&] {
    std::FILE* stream = std::fopen(at("lines").c_str(), "w+");
    if (stream == nullptr) throw std::system_error(errno, std::generic_category());
    std::string text;
    CHECK(std::fseek(stream, 0, SEEK_SET) == 0);  // The stream now keeps an offset of its own.
    for (int line = 0; line < 900'000; ++line) {
      std::fprintf(stream, "%d\n", line);
      text += std::to_string(line) + "\n";
    }
    CHECK(std::ftell(stream) == std::ssize(text));
    CHECK(std::fseek(stream, -7, SEEK_CUR) == 0);
    std::fputs("the end\n", stream);
    text.replace(text.size() - 7, 7, "the end\n");
    CHECK(std::fseek(stream, 0, SEEK_SET) == 0);
    std::string found;
    for (std::array<char, 16> line{}; std::fgets(line.data(), line.size(), stream) != nullptr;)
      found += line.data();
    CHECK(summary(found) == summary(text));
    CHECK(std::fclose(stream) == 0);
  });
}

TEST_CASE_METHOD(InBuffer, "Every byte that a full buffer has accepted is there") {
  const std::string piece = noise(777'777);
  on(2, [&] {
    Fd file = open_at(at("full"), O_RDWR | O_CREAT);
    off_t accepted = 0;
    ssize_t last = 0;
    while ((last = ::write(file.get(), piece.data(), piece.size())) > 0) accepted += last;
    CHECK(error_of(last) == ENOSPC);
    CHECK(accepted > 250 * static_cast<off_t>(kMiB));
    CHECK(::lseek(file.get(), 0, SEEK_CUR) == accepted);
    CHECK(::lseek(file.get(), 0, SEEK_END) == accepted);
    CHECK(::lseek(file.get(), 0, SEEK_HOLE) == accepted);
    CHECK(::close(file.release()) == 0);
  });
}

TEST_CASE_METHOD(InBuffer, "Runs of random calls on a file's only descriptor match a model") {
  std::minstd_rand random(static_cast<uint32_t>(my_rank()) + 1);
  const Fd file = open_at(at(std::to_string(my_rank())), O_RDWR | O_CREAT);
  const std::string source = noise(4 * kMiB);
  std::string model;
  std::string found;
  for (int run = 0; run < 60; ++run) {
    const auto kind = random() % 5;
    const size_t longest = std::array<size_t, 3>{100, 20'000, 3 * kMiB}.at(random() % 3);
    size_t offset = random() % (12 * kMiB);
    if (kind == 0) {
      CHECK(::ftruncate(file.get(), static_cast<off_t>(offset)) == 0);
      model.resize(offset);
    }
    for (size_t call = 0; kind > 0 && call < std::min<size_t>(300, 8 * kMiB / longest); ++call) {
      const size_t length = 2 + (random() % longest);
      if (kind % 2 == 0) offset = random() % (12 * kMiB);
      found = kind <= 2 ? source.substr(random() % kMiB, length) : std::string(length, '?');
      const std::array<iovec, 2> parts{
          {{found.data(), length / 2}, {&found[length / 2], length - (length / 2)}}};
      const auto moved = static_cast<size_t>((kind <= 2 ? ::pwritev : ::preadv)(
          file.get(), parts.data(), 2, static_cast<off_t>(offset)));
      if (kind <= 2) {
        model.resize(std::max(model.size(), offset + length));
        model.replace(offset, length, found);
      }
      CHECK(summary(found.substr(0, moved)) ==
            summary(model.substr(std::min(offset, model.size()), length)));
      offset += length;
    }
  }
  CHECK(summary(get(file.get(), 4 * kLong)) == summary(model));
}

}  // namespace
}  // namespace cistern::posix
