// Files and directories that several nodes use at once.
#include <dirent.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include <filesystem>
#include <set>

#include "tests/cluster/posix/support.hpp"

namespace cistern::posix {
namespace {

std::string record(size_t number, size_t length, int round) {
  std::string text(length, static_cast<char>('A' + ((number + static_cast<size_t>(round)) % 53)));
  return text;
}

TEST_CASE_METHOD(InBuffer,
                 "Unaligned interleaved writes are read by all after a barrier, with no sync") {
  const size_t length = GENERATE(47'008U, 1001U);
  constexpr size_t kRecords = 100;
  const Fd file = open_at(at("shared"), O_RDWR | O_CREAT);
  // Later rounds meet the pages that earlier ones cached.
  for (int round = 0; round < 3; ++round) {
    std::string whole;
    for (size_t number = 0; number < kRecords; ++number) {
      whole += record(number, length, round);
      if (static_cast<int>(number % kRanks) != (my_rank() + round) % kRanks) continue;
      CHECK(write_at(file.get(), number * length, bytes_of(record(number, length, round))));
    }
    barrier();
    CHECK((get(file.get(), whole.size() + 1) == whole));
    barrier();
  }
}

TEST_CASE_METHOD(InBuffer,
                 "A directory renamed on one node is at once gone and complete on the others") {
  for (int round = 0; round < 8; ++round) {
    const std::string old_name = at("tree" + std::to_string(round) + "/draft");
    const std::string new_name = at("tree" + std::to_string(round) + "/final");
    on((round + 1) % kRanks, [&] {
      CHECK(make_directories(old_name + "/deep"));
      put(old_name + "/deep/file", "contents");
    });
    for (int look = 0; look < 20; ++look) {
      CHECK(::access((old_name + "/deep/file").c_str(), R_OK) == 0);
      CHECK(error_of(::access(new_name.c_str(), F_OK)) == ENOENT);
    }
    barrier();
    on(round % kRanks, [&] { CHECK(::rename(old_name.c_str(), new_name.c_str()) == 0); });
    CHECK(error_of(::access((old_name + "/deep/file").c_str(), F_OK)) == ENOENT);
    CHECK(get(open_at(new_name + "/deep/file", O_RDONLY).get()) == "contents");
  }
}

TEST_CASE_METHOD(InBuffer,
                 "A name that a node's own rename made is gone there once another removes it") {
  on(2, [&] {
    put(at("draft"), "x");
    CHECK(::access(at("draft").c_str(), F_OK) == 0);
    CHECK(::rename(at("draft").c_str(), at("final").c_str()) == 0);
    CHECK(::link(at("final").c_str(), at("other").c_str()) == 0);
  });
  on(3, [&] { CHECK(::unlink(at("final").c_str()) == 0); });
  CHECK(error_of(::access(at("final").c_str(), F_OK)) == ENOENT);
}

TEST_CASE_METHOD(
    InBuffer, "Exactly one node wins each exclusive create and each rename that may not replace") {
  int won = 0;
  for (int round = 0; round < 50; ++round) {
    const std::string mine = at("mine" + std::to_string(my_rank()));
    put(mine, "");
    barrier();
    if (open_at(at("made" + std::to_string(round)), O_WRONLY | O_CREAT | O_EXCL)) ++won;
    if (::renameat2(AT_FDCWD, mine.c_str(), AT_FDCWD, at("moved" + std::to_string(round)).c_str(),
                    RENAME_NOREPLACE) == 0)
      ++won;
  }
  CHECK(sum_over_ranks(won) == 100);
}

TEST_CASE_METHOD(InBuffer, "Appends from all nodes each land whole") {
  constexpr size_t kLength = 5000;
  const Fd file = open_at(at("log"), O_WRONLY | O_CREAT | O_APPEND);
  const std::string line(kLength, static_cast<char>('a' + my_rank()));
  for (int count = 0; count < 300; ++count)
    CHECK(::write(file.get(), line.data(), kLength) == std::ssize(line));
  barrier();
  const std::string whole = get(open_at(at("log"), O_RDONLY).get(), 1 << 23);
  CHECK(whole.size() == kLength * 300 * kRanks);
  int mine = 0;
  for (size_t offset = 0; offset < whole.size(); offset += kLength)
    mine += whole.compare(offset, kLength, line) == 0 ? 1 : 0;
  CHECK(mine == 300);
}

TEST_CASE_METHOD(InBuffer, "Nodes that recall each other's names and pages at once all finish") {
  for (int round = 0; round < 12; ++round) {
    // In a new directory each time, since a node soon stops caching in one that others change.
    const std::string place = at(std::to_string(round) + "/");
    const auto name_of_rank = [&](int rank) { return place + std::to_string(rank % kRanks); };
    on(round % kRanks, [&] {
      CHECK(make_directories(place));
      for (int rank = 0; rank < kRanks; ++rank) put(name_of_rank(rank), std::string(20'000, '.'));
    });
    const Fd mine = open_at(name_of_rank(my_rank()), O_RDWR);
    const Fd next = open_at(name_of_rank(my_rank() + 1), O_RDWR);
    barrier();
    std::jthread writer([&] {
      for (off_t offset = 0; offset < 20'000; offset += 1000) {
        std::ignore = ::pwrite(next.get(), "x", 1, offset);
        get(mine.get());
      }
    });
    CHECK(::rename(name_of_rank(my_rank()).c_str(), (name_of_rank(my_rank()) + "-moved").c_str()) ==
          0);
    writer.join();
    barrier();
    CHECK(error_of(::access(name_of_rank(my_rank() + 1).c_str(), F_OK)) == ENOENT);
    CHECK(std::ranges::count(get(mine.get()), 'x') == 20);
  }
}

TEST_CASE_METHOD(InBuffer,
                 "Directories that all nodes move into each other at once stay one tree") {
  const auto name = [](int rank) { return "d" + std::to_string(rank % kRanks); };
  CHECK(make_directories(at(name(my_rank()))));
  barrier();
  const Fd top = open_at(directory, O_RDONLY);
  const Fd next = open_at(at(name(my_rank() + 1)), O_RDONLY);
  barrier();
  const std::string mine = name(my_rank());
  int moved = 0;
  for (int round = 0; round < 20; ++round) {
    const int error = error_of(::renameat(top.get(), mine.c_str(), next.get(), mine.c_str()));
    CHECK((error == 0 || error == EINVAL));
    const int movers = sum_over_ranks(error == 0 ? 1 : 0);
    CHECK(movers == kRanks - 1);
    moved += movers;
    if (error == 0) CHECK(::renameat(next.get(), mine.c_str(), top.get(), mine.c_str()) == 0);
    barrier();
    for (int rank = 0; rank < kRanks; ++rank) CHECK(::access(at(name(rank)).c_str(), F_OK) == 0);
    barrier();
  }
  CHECK(moved > 0);
}

TEST_CASE_METHOD(InBuffer,
                 "A listing has each lasting name once, while other nodes add and remove more") {
  constexpr int kLasting = 3000;
  on(1, [&] {
    for (int number = 0; number < kLasting; ++number)
      put(at(std::to_string(number) + "-lasting"), "");
  });
  for (int round = 0; round < (my_rank() < 2 ? 5 : 300); ++round) {
    if (my_rank() >= 2) {
      put(at(std::to_string(round * 7) + "-" + std::to_string(my_rank())), "");
      if (round > 0)
        CHECK(::unlink(
                  at(std::to_string((round - 1) * 7) + "-" + std::to_string(my_rank())).c_str()) ==
              0);
      continue;
    }
    std::multiset<std::string> lasting;
    for (const auto& entry : std::filesystem::directory_iterator(directory)) {
      if (entry.path().native().ends_with("-lasting")) lasting.insert(entry.path());
    }
    CHECK(lasting.size() == kLasting);
    CHECK(std::ranges::adjacent_find(lasting) == lasting.end());
  }
}

TEST_CASE_METHOD(InBuffer, "A node renames a directory that it knew before another node moved it") {
  const auto place = [&](int turn) { return at(std::to_string(turn % 3) + "/moving"); };
  on(0, [&] {
    for (int turn = 0; turn < 3; ++turn) CHECK(make_directories(at(std::to_string(turn))));
    CHECK(make_directories(place(0)));
  });
  for (int turn = 0; turn < 16; ++turn) {
    on(turn % kRanks,
       [&] { CHECK(error_of(::rename(place(turn).c_str(), place(turn + 1).c_str())) == 0); });
  }
  for (int turn = 16; turn < 28; ++turn) {
    on(turn % 2,
       [&] { CHECK(error_of(::rename(place(turn).c_str(), place(turn + 1).c_str())) == 0); });
  }
}

TEST_CASE_METHOD(InBuffer,
                 "A file stays whole for a node that has it open when another removes it") {
  on(0, [&] { put(at("file"), "contents"); });
  const Fd file = my_rank() == 3 ? Fd() : open_at(at("file"), O_RDWR);
  barrier();
  on(3, [&] { CHECK(::unlink(at("file").c_str()) == 0); });
  on(2, [&] { CHECK(write_at(file.get(), 8, bytes_of(" and more"))); });
  if (file) CHECK(get(file.get()) == "contents and more");
}

TEST_CASE_METHOD(InBuffer,
                 "A change is seen through an open file even if its size and mtime are put back") {
  const std::array<timespec, 2> times{{{5, 0}, {5, 0}}};
  const Fd file = open_at(at("file"), O_RDWR | O_CREAT);
  for (const std::string_view text : {"first", "again", "third"}) {
    on(0, [&] {
      CHECK(write_at(file.get(), 0, bytes_of(text)));
      CHECK(::futimens(file.get(), times.data()) == 0);
    });
    CHECK(get(file.get()) == text);
    barrier();
  }
}

TEST_CASE_METHOD(InBuffer, "A node's own fchmod does not hide another's write from it") {
  const Fd file = open_at(at("file"), O_RDWR | O_CREAT);
  for (const std::string_view text : {"first", "again"}) {
    on(0, [&] { CHECK(write_at(file.get(), 0, bytes_of(text))); });
    on(2, [&] {
      CHECK(::fchmod(file.get(), 0600) == 0);
      CHECK(get(file.get()) == text);
    });
  }
}

TEST_CASE_METHOD(InBuffer, "A file that grows while it is being opened is read to its new end") {
  for (int round = 0; round < 200; ++round) {
    const std::string path = at(std::to_string(round));
    on(1, [&] { put(path, ""); });
    if (my_rank() != 1) std::this_thread::sleep_for(std::chrono::microseconds(round));
    const Fd file = open_at(path, O_RDWR);
    on(1, [&] { CHECK(write_at(file.get(), 0, bytes_of("a"))); });
    on(1, [&] { CHECK(write_at(file.get(), 0, bytes_of("b"))); });
    CHECK(get(file.get()) == "b");
  }
}

TEST_CASE_METHOD(InBuffer, "A reader sees another node's writes beside a writer on its own") {
  const Fd file = open_at(at("file"), O_RDWR | O_CREAT);
  constexpr size_t kStart = 8192;
  const std::jthread writer([&](const std::stop_token& stop) {
    while (my_rank() == 2 && !stop.stop_requested()) std::ignore = ::pwrite(file.get(), "x", 1, 0);
  });
  for (size_t round = 1; round <= 300; ++round) {
    const std::string text = record(round, round, 0);
    on(0, [&] { CHECK(write_at(file.get(), kStart, bytes_of(text))); });
    on(2, [&] {
      std::string seen(round + 1, '\0');
      seen.resize(*read_at(file.get(), kStart, std::as_writable_bytes(std::span(seen))));
      CHECK(seen == text);
    });
  }
}

TEST_CASE_METHOD(InBuffer, "What one node writes through a mapping is seen by all after msync") {
  constexpr size_t kLength = 100'000;
  const Fd file = open_at(at("file"), O_RDWR | O_CREAT);
  on(0, [&] { CHECK(::ftruncate(file.get(), kLength) == 0); });
  for (int writer = 0; writer < kRanks; ++writer) {
    const std::string text(kLength, static_cast<char>('a' + writer));
    on(writer, [&] {
      void* memory = ::mmap(nullptr, kLength, PROT_WRITE, MAP_SHARED, file.get(), 0);
      std::ranges::copy(text, static_cast<char*>(memory));
      CHECK(::msync(memory, kLength, MS_SYNC) == 0);
      ::munmap(memory, kLength);
    });
    void* memory =
        ::mmap(nullptr, kLength, PROT_READ, MAP_SHARED, open_at(at("file"), O_RDONLY).get(), 0);
    CHECK((std::string_view(static_cast<char*>(memory), kLength) == text));
    ::munmap(memory, kLength);
    barrier();
  }
}

/// A file of four pages, which every rank has mapped for writing and read.
struct InMapping : InBuffer {
  InMapping() {
    on(0, [&] { CHECK(::ftruncate(file.get(), static_cast<off_t>(kRanks * page)) == 0); });
    CHECK(get(file.get(), 1).size() == 1);
    memory = static_cast<char*>(
        ::mmap(nullptr, kRanks * page, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
    CHECK(memory[0] == 0);
    barrier();
  }
  InMapping(const InMapping&) = delete;
  InMapping& operator=(const InMapping&) = delete;
  ~InMapping() { ::munmap(memory, kRanks * page); }

  [[nodiscard]] int sync() const { return error_of(::msync(memory, kRanks * page, MS_SYNC)); }

  size_t page = static_cast<size_t>(::getpagesize());
  size_t rank = static_cast<size_t>(my_rank());
  Fd file = open_at(at("file"), O_RDWR | O_CREAT);
  char* memory = nullptr;
};

TEST_CASE_METHOD(InMapping, "All nodes can store to one file at once, each in pages of its own") {
  memory[rank * page] = 'x';
  CHECK(sync() == 0);
  barrier();
  CHECK(std::ranges::count(get(file.get(), kRanks * page), 'x') == kRanks);
}

TEST_CASE_METHOD(InMapping, "Nodes that take turns under a lock see each other's stores") {
  for (int round = 0; round < 10; ++round) {
    CHECK(::flock(file.get(), LOCK_EX) == 0);
    ++memory[0];
    CHECK(sync() == 0);
    CHECK(::flock(file.get(), LOCK_UN) == 0);
  }
  barrier();
  CHECK(get(file.get(), 1).at(0) == 10 * kRanks);
}

TEST_CASE_METHOD(InMapping, "Nodes that take turns at a barrier see each other's stores") {
  for (int turn = 0; turn < 20 * kRanks; ++turn) {
    on(turn % kRanks, [&] {
      ++memory[0];
      CHECK(sync() == 0);
    });
    CHECK(memory[0] == turn + 1);
    barrier();
  }
}

TEST_CASE_METHOD(InMapping, "A mapping and a splice show what all nodes have just written") {
  const size_t length = GENERATE(1001U, 4096U);
  const bool splices = GENERATE(false, true);
  std::array<int, 2> ends{};
  CHECK(::pipe(ends.data()) == 0);
  const Fd out(ends[0]);
  const Fd in(ends[1]);
  for (int round = 0; round < 50; ++round) {
    CHECK(write_at(file.get(), rank * length, bytes_of(record(rank, length, round))));
    barrier();
    std::string seen(memory, splices ? 0 : kRanks * length);
    if (splices) {
      seen.resize(kRanks * length);
      off_t offset = 0;
      CHECK(::sendfile(in.get(), file.get(), &offset, seen.size()) == std::ssize(seen));
      CHECK(::read(out.get(), seen.data(), seen.size()) == std::ssize(seen));
    }
    for (size_t writer = 0; writer < kRanks; ++writer)
      CHECK((seen.substr(writer * length, length) == record(writer, length, round)));
    barrier();
  }
}

TEST_CASE_METHOD(InBuffer, "A splice comes to see that another node has made the file longer") {
  const Fd file = open_at(at("file"), O_RDWR | O_CREAT);
  const Fd null = open_at("/dev/null", O_WRONLY);
  barrier();
  for (off_t size = 1; size < 4; ++size) {
    on(0, [&] { CHECK(::pwrite(file.get(), "x", 1, size - 1) == 1); });
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
    off_t offset = size - 1;
    while (::sendfile(null.get(), file.get(), &offset, 1) == 0 &&
           std::chrono::steady_clock::now() < deadline)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    CHECK(offset == size);
    barrier();
  }
}

TEST_CASE_METHOD(InBuffer, "A reader sees another node's cut beside a writer on its own") {
  const Fd file = open_at(at("file"), O_RDWR | O_CREAT);
  constexpr off_t kStart = 8192;
  const std::jthread writer([&](const std::stop_token& stop) {
    while (my_rank() == 2 && !stop.stop_requested()) std::ignore = ::pwrite(file.get(), "x", 1, 0);
  });
  std::array<char, 3> seen{};
  const auto read = [&] { return ::pread(file.get(), seen.data(), seen.size(), kStart); };
  for (int round = 0; round < 40; ++round) {
    on(0, [&] { CHECK(write_at(file.get(), kStart, bytes_of("old"))); });
    on(2, [&] { CHECK(read() == 3); });
    std::this_thread::sleep_for(std::chrono::milliseconds(round % 4 * 50));  // Writes go on.
    on(0, [&] { CHECK(::ftruncate(file.get(), kStart + (round % 2)) == 0); });
    on(2, [&] { CHECK(read() == round % 2); });
  }
}

TEST_CASE_METHOD(InBuffer, "Holes, and space set aside, are found by SEEK_HOLE and read as zeros") {
  const Fd file = open_at(at("sparse"), O_RDWR | O_CREAT);
  constexpr off_t kFar = off_t{1} << 40;
  on(0, [&] {
    CHECK(::fallocate(file.get(), 0, 0, 1 << 20) == 0);
    CHECK(write_at(file.get(), 4096, bytes_of(std::string(12'288, 'x'))));
    CHECK(write_at(file.get(), kFar, bytes_of("end")));
  });
  on(2, [&] { CHECK(::fallocate(file.get(), FALLOC_FL_ZERO_RANGE, 8192, 4096) == 0); });
  CHECK(::lseek(file.get(), 0, SEEK_DATA) == 4096);
  CHECK(::lseek(file.get(), 4096, SEEK_HOLE) == 8192);
  CHECK(::lseek(file.get(), 16'384, SEEK_DATA) == kFar);
  CHECK(::lseek(file.get(), kFar, SEEK_HOLE) == kFar + 3);
  CHECK(error_of(::lseek(file.get(), kFar + 3, SEEK_DATA)) == ENXIO);
  CHECK(std::ranges::count(get(file.get()), 'x') == 8192);
  struct stat found{};
  CHECK(::fstat(file.get(), &found) == 0);
  CHECK(found.st_blocks == 2049);
}

TEST_CASE_METHOD(InBuffer, "A FIFO and a directory that are in use outlive their names") {
  on(0, [&] { CHECK(::mkfifo(at("fifo").c_str(), 0600) == 0); });
  const Fd fifo = open_at(at("fifo"), O_RDWR);
  barrier();
  on(3, [&] { CHECK(::unlink(at("fifo").c_str()) == 0); });
  struct stat found{};
  CHECK((fifo && ::fstat(fifo.get(), &found) == 0));
  char byte = 0;
  CHECK(::write(fifo.get(), "x", 1) == 1);
  CHECK(::read(fifo.get(), &byte, 1) == 1);

  const std::string mine = at(std::to_string(my_rank()));
  CHECK(make_directories(mine));
  const Fd removed = open_at(mine, O_RDONLY);
  CHECK(::rmdir(mine.c_str()) == 0);
  CHECK(::fstat(removed.get(), &found) == 0);
  CHECK(found.st_nlink == 0);
}

}  // namespace
}  // namespace cistern::posix
