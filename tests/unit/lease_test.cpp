// Leases, open files and locks between the mounts of a buffer, over the fakes.
#include <sys/stat.h>

#include <random>

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::client {
namespace {

using fakes::must;
using metadata::FileLock;

/// The file's shard is node 0.
struct LeaseFixture : fakes::FakeBuffer {
  LeaseFixture() : FakeBuffer(4, "#BB buffer capacity=64MiB") {}

  void open(uint32_t on) { must(run(node(on).client().files.open(file))); }
  void close(uint32_t on) { must(run(node(on).client().files.close(file))); }
  void write(uint32_t on, std::optional<uint64_t> offset, std::string_view text) {
    REQUIRE(must(run(node(on).contents().write(file, offset, bytes_of(text)))) == text.size());
  }
  std::string read(uint32_t on) { return must(run(read_whole(node(on), file))); }
  uint64_t calls(uint32_t from) { return node(from).rpc().remote_calls(); }
  void cut_off(uint32_t deaf) {
    network.loses = [deaf](NodeId to, ByteView) { return raw(to) == deaf; };
  }
  int lock(uint32_t on) {
    const FileLock whole{{NodeId{on}, 1}, FileLock::Type::kExclusive};
    return run(node(on).client().locks.set(file, Handle{1}, whole)).code();
  }

  static Async<std::string> read_whole(worker::Engine& reader, InodeId inode) {
    std::string text(4096, '\0');
    CO_TRY_LET(length,
               co_await reader.contents().read(inode, 0, std::as_writable_bytes(std::span(text))));
    co_return text.substr(0, length);
  }

  Dentry dentry{metadata::kFilesRoot, "file"};
  InodeId file =
      must(run(node(0).names().create({dentry.directory, dentry.name, S_IFREG | 0644}))).inode;
};

TEST_CASE_METHOD(LeaseFixture, "A file that one node uses alone costs it no calls for each use") {
  const uint64_t before = calls(2);
  open(2);
  for (int count = 0; count < 1000; ++count) write(2, std::nullopt, "x");
  close(2);
  for (int count = 0; count < 1000; ++count) {
    REQUIRE(must(run(node(2).names().lookup(dentry))).size == 1000);
    REQUIRE(run(node(2).names().lookup({dentry.directory, "missing"})).code() == ENOENT);
    open(2);
    REQUIRE(read(2) == std::string(1000, 'x'));
    close(2);
  }
  CHECK(calls(2) - before < 10);
}

/// A kernel's cached pages of one file.
struct FakePages final : PageCache {
  static constexpr uint64_t kPage = 4096;

  Task<bool> drop(const metadata::DropPages& request) override {
    ++drops;
    if (!is_stuck) {
      std::erase_if(pages, [&](uint64_t page) {
        return overlap({page * kPage, (page + 1) * kPage}, request.range);
      });
      if (request.range == metadata::kWholeFile) size = request.file.size;
    }
    co_return !is_stuck;
  }

  std::set<uint64_t> pages;
  uint64_t size = 0;
  int drops = 0;
  /// As while it writes a changed page back.
  bool is_stuck = false;
};

TEST_CASE_METHOD(LeaseFixture,
                 "No sweep takes the bytes of a write that still waits at its shard") {
  open(1);
  REQUIRE(read(1).empty());
  open(2);
  cut_off(1);  // The write waits for its lease to run out.
  detach(metadata::ignore_result([](LeaseFixture& self) -> Async<> {
    co_return status_of(co_await self.node(2).contents().write(self.file, 0, bytes_of("late")));
  }(*this)));
  clock.pass(1s);
  const metadata::FindUses request{node(2).data().store().segments().begin()->first, {file}};
  CHECK(must(run(node(3).rpc().call(NodeId{0}, request))).retained.size() == 1);
  cut_off(9);
  clock.pass(2min);
  CHECK(read(3) == "late");
}

struct MappingFixture : LeaseFixture {
  static constexpr uint64_t kPage = FakePages::kPage;

  void map(uint32_t on) {
    open(on);
    node(on).client().set_mount(nullptr, &kernels.at(on), nullptr);
    read_page(on, 0);
  }
  void read_page(uint32_t on, uint64_t page) {
    Bytes bytes(kPage);
    must(run(node(on).contents().read(file, page * kPage, bytes)));
    kernels.at(on).pages.insert(page);
  }
  int write_page(uint32_t on, uint64_t page, char fill) {
    const std::string bytes(kPage, fill);
    kernels.at(on).pages.insert(page);
    return run(node(on).contents().write(file, page * kPage, bytes_of(bytes), true)).code();
  }
  void resize(uint32_t on, uint64_t size) {
    must(run(node(on).names().set_attributes({.inode = file, .size = size})));
  }

  std::array<FakePages, 4> kernels{};
};

TEST_CASE_METHOD(MappingFixture, "When a change returns, no other node has the pages that it hit") {
  resize(0, 8 * kPage);
  for (uint32_t on = 0; on < 4; ++on) map(on);
  std::minstd_rand random(GENERATE(1U, 2U, 3U));
  for (uint32_t on = 0, step = 0; step < 3000; ++step) {
    if (random() % 12 == 0) on = random() % 4;  // Long enough at times to earn a lease.
    if (random() % 50 == 0) clock.pass(300ms);
    const uint64_t page = random() % 8;
    const uint64_t action = random() % 4;
    if (action == 0) read_page(on, page);
    if (action == 1) REQUIRE(write_page(on, page, 'a') == 0);
    if (action == 2) write(on, (page * kPage) + 9, "x");
    if (action == 3 && step % 7 == 0)
      must(run(node(on).contents().allocate(file, page * kPage, 5, {.punch = true})));
    if (action == 0 || (action == 3 && step % 7 != 0)) continue;
    for (uint32_t other = 0; other < 4; ++other)
      REQUIRE((other == on || !kernels.at(other).pages.contains(page)));
  }
}

TEST_CASE_METHOD(MappingFixture, "A node that has a file open learns its size without asking") {
  map(1);
  open(2);
  for (int count = 0; count < 100; ++count) write(2, std::nullopt, "x");
  clock.pass(2s);
  CHECK(kernels[1].size == 100);
}

TEST_CASE_METHOD(MappingFixture, "A page of a mapping never undoes what another node wrote in it") {
  map(1);
  map(2);
  kernels[1].is_stuck = true;
  write(2, 7, "theirs");
  if (GENERATE(false, true)) {  // It has the file to itself again, and would get a write lease.
    close(2);
    for (uint64_t page = 1; page < 40; ++page) REQUIRE(write_page(1, page, 'a') == 0);
    map(2);
  }
  CHECK(write_page(1, 0, 'a') == EBUSY);
  CHECK(read(3).substr(7, 6) == "theirs");
  kernels[1].is_stuck = false;
  clock.pass(1s);
  read_page(2, 0);
  kernels[2].is_stuck = true;
  CHECK(write_page(1, 0, 'b') == 0);
  CHECK(write_page(2, 0, 'c') == EBUSY);
  CHECK(read(3) == std::string(kPage, 'b'));
}

TEST_CASE_METHOD(MappingFixture, "A page of a mapping brings back nothing that was cut off") {
  write(0, 0, "old");
  map(1);
  kernels[1].is_stuck = true;
  resize(2, 1);
  CHECK(write_page(1, 0, 'a') == EBUSY);
}

TEST_CASE_METHOD(MappingFixture, "Nodes can store to pages of their own, at no call for each") {
  map(1);
  map(2);
  resize(3, kMiB);
  const uint64_t before = calls(1);
  for (int count = 0; count < 500; ++count) REQUIRE(write_page(1, 0, 'a') == 0);
  CHECK(calls(1) - before < 30);
  for (uint32_t page = 0; page < 200; ++page) CHECK(write_page(1 + (page % 2), page, 'b') == 0);
  CHECK(kernels[1].drops + kernels[2].drops < 10);
}

TEST_CASE_METHOD(MappingFixture, "A silent node that has a file open delays one change to it") {
  map(1);
  open(2);
  clock.pass(1min);
  cut_off(1);
  const Instant began = clock.now();
  for (int count = 0; count < 20; ++count) write(2, 0, "x");
  CHECK(clock.now() - began < 11s);
  cut_off(9);
  clock.pass(1min);
  CHECK(kernels[1].pages.empty());
}

TEST_CASE_METHOD(LeaseFixture, "A file that one node has mapped and locked is locked by no other") {
  const auto set = [&](uint32_t on, FileLock::Type type, uint64_t byte, bool mapped) {
    const FileLock one{{NodeId{on}, 1}, type, byte, byte + 1, 0, mapped};
    return run(node(on).client().locks.set(file, Handle{1}, one)).code();
  };
  REQUIRE(set(1, FileLock::Type::kShared, 0, false) == 0);
  REQUIRE(set(2, FileLock::Type::kShared, 0, false) == 0);
  REQUIRE(set(1, FileLock::Type::kExclusive, 5, true) == 0);
  CHECK(set(2, FileLock::Type::kExclusive, 5, false) == EAGAIN);
  REQUIRE(set(1, FileLock::Type::kNone, 5, false) == 0);
  if (GENERATE(false, true)) restart(0);
  CHECK(set(2, FileLock::Type::kExclusive, 5, true) == EBUSY);
  REQUIRE(set(1, FileLock::Type::kNone, 0, false) == 0);
  CHECK(set(2, FileLock::Type::kExclusive, 5, true) == 0);
}

TEST_CASE_METHOD(LeaseFixture, "A file that was shared is leased again once it is left alone") {
  const uint64_t of_shard = calls(0);
  for (const uint32_t on : {1U, 2U}) open(on);
  for (uint32_t count = 0; count < 100; ++count) write(1 + (count % 2), std::nullopt, "x");
  CHECK(calls(0) - of_shard < 5);  // It is written through, and not recalled each time.
  const uint64_t before = calls(1);
  for (int count = 0; count < 1000; ++count) write(1, std::nullopt, "y");
  CHECK(calls(1) - before < 30);
  CHECK(read(3).size() == 1100);
}

TEST_CASE_METHOD(LeaseFixture, "Writes that a node has not sent reach the shard within seconds") {
  open(2);
  for (const char* word : {"one ", "two ", "three"}) write(2, std::nullopt, word);
  clock.pass(2s);
  restart(2);
  CHECK(read(1) == "one two three");
}

TEST_CASE_METHOD(LeaseFixture,
                 "A batch of writes whose answer is lost is sent again, and harms nothing") {
  open(2);
  for (const char* word : {"first", "again", "third"}) write(2, 0, word);
  cut_off(2);
  CHECK(run(node(2).contents().sync(file)).code() == EIO);
  cut_off(9);
  CHECK(run(node(2).contents().sync(file)));
  CHECK(read(1) == "third");
  clock.pass(1min);
  CHECK(used_bytes() == 5);
}

TEST_CASE_METHOD(
    LeaseFixture,
    "A silent reader delays a change by one lease TTL, and does not read stale bytes") {
  open(1);
  write(1, 0, "old");
  close(1);
  REQUIRE(read(2) == "old");
  cut_off(2);
  const Instant start = clock.now();
  write(1, 0, "new");
  CHECK(clock.now() - start <= 30s + 200us);  // And one round trip.
  cut_off(9);
  CHECK(read(2) == "new");
}

TEST_CASE_METHOD(LeaseFixture,
                 "A silent writer's file gives an error, and its writes when it is back") {
  open(2);
  for (const char* word : {"one ", "two"}) write(2, std::nullopt, word);
  network.loses = [](NodeId to, ByteView frame) {
    return raw(to) == 2 || text_of(frame).find(metadata::Flush::kName) != std::string::npos;
  };
  CHECK(run(node(1).names().get_attributes(file)).code() == EIO);
  cut_off(9);
  CHECK(read(1) == "one two");
}

TEST_CASE_METHOD(LeaseFixture,
                 "A file that was opened under a lease outlives its name, however late") {
  put(1, "$BB_JOB/other", "contents");
  file = must(run(node(2).names().lookup({dentry.directory, "other"}))).inode;
  const uint64_t before = calls(2);
  open(2);
  REQUIRE(calls(2) == before);
  clock.pass(1s * GENERATE(0, 100));
  must(run(node(3).buffer().remove(Location::parse("$BB_JOB/other"))));
  CHECK(read(2) == "contents");
  close(2);
  CHECK(used_bytes() == 0);
}

TEST_CASE_METHOD(LeaseFixture, "A file whose creator never heard of it goes with its name") {
  open(2);
  write(2, 0, "kept");
  cut_off(2);
  const metadata::Create request{
      .directory = metadata::kFilesRoot, .name = "unheard", .mode = S_IFREG | 0644, .open = true};
  REQUIRE(run(node(2).names().create(request)).code() == EIO);
  network.loses = [](NodeId, ByteView) { return false; };
  const Dentry unheard{request.directory, request.name};
  const InodeId inode = must(run(node(1).names().lookup(unheard))).inode;
  for (const Dentry& victim : {unheard, dentry})
    must(run(node(1).names().remove(victim, Removing::kFile)));
  clock.pass(3min);
  CHECK(run(node(3).names().get_attributes(inode)).code() == ENOENT);
  CHECK(read(2) == "kept");
}

TEST_CASE_METHOD(LeaseFixture,
                 "A shard that restarts learns again of writes, open files and locks") {
  open(2);
  REQUIRE(lock(2) == 0);
  must(run(node(3).buffer().remove(Location::parse("$BB_JOB/file"))));
  for (int count = 0; count < 50; ++count) write(2, std::nullopt, "x");
  restart(0);
  CHECK(read(1) == std::string(50, 'x'));
  CHECK(lock(1) == EAGAIN);
  clock.pass(2s);
  restart(2);
  CHECK(lock(1) == 0);
  clock.pass(1s);
  CHECK(used_bytes() == 0);
}

/// Each node owns one letter of the file, and writes it in the order of the alphabet. `returned`
/// has the writes that have returned, and so the least that any later read may see.
Task<> write_and_watch(fakes::FakeBuffer& buffer, uint32_t self, InodeId file,
                       std::string& returned, int& faults) {
  worker::Engine& engine = buffer.node(self);
  std::mt19937& random = buffer.network.random;
  Status fine = co_await engine.client().files.open(file);
  while (fine && returned[self] < 'z') {
    if (random() % 16 == 0) co_await sleep_for(buffer.clock, 1ms * (random() % 3000));
    if (random() % 16 == 0) {
      fine = co_await engine.client().files.close(file);
      if (fine) fine = co_await engine.client().files.open(file);
    }
    const std::string next(1, static_cast<char>(returned[self] + (random() % 8 == 0 ? 1 : 0)));
    const bool writing = random() % 2 == 0;
    for (auto count = random() % 24; fine && count > 0; --count) {
      if (writing) {
        fine = status_of(co_await engine.contents().write(file, self, bytes_of(next)));
        returned[self] = next[0];
        continue;
      }
      const std::string least = returned;
      const auto seen = co_await LeaseFixture::read_whole(engine, file);
      fine = status_of(seen);
      if (seen && !std::ranges::equal(*seen, least, std::greater_equal())) ++faults;
    }
  }
  if (fine) fine = co_await engine.client().files.close(file);
  if (!fine) ++faults;
}

TEST_CASE_METHOD(LeaseFixture,
                 "Under racing grants and recalls, a write that has returned is always seen") {
  network.random.seed(GENERATE(range(0U, 8U)));
  std::string returned = "aaaa";
  write(0, 0, returned);
  int faults = 0;
  Gate nodes(clock);
  for (uint32_t self = 0; self < 4; ++self)
    nodes.spawn(write_and_watch(*this, self, file, returned, faults));
  run(nodes.join());
  CHECK(faults == 0);
  CHECK(read(3) == "zzzz");
  CHECK(used_bytes() == 4);
}

}  // namespace
}  // namespace cistern::client
