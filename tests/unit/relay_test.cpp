// A file that many nodes read is passed down a tree, over the fakes.

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::client {
namespace {

struct BroadcastFixture : fakes::FakeBuffer {
  static constexpr uint32_t kNodes = 32;
  static constexpr uint64_t kFileBytes = 3 * kMiB;

  BroadcastFixture() : FakeBuffer(kNodes, "#BB buffer capacity_per_node=64MiB") {
    put(0, "$BB_JOB/file", contents);
    const Dentry dentry{metadata::kFilesRoot, "file"};
    file = fakes::must(run(node(0).names().lookup(dentry))).inode;
  }

  Task<> read_through(uint32_t reader, size_t step, Duration delay) {
    co_await sleep_for(clock, delay);
    Bytes bytes(contents.size());
    for (size_t at = 0; at < bytes.size(); at += step) {
      const ByteSpan into = ByteSpan(bytes).subspan(at, std::min(step, bytes.size() - at));
      fakes::must(co_await node(reader).contents().read(file, at, into));
    }
    if (text_of(bytes) == contents) ++right;
  }

  /// Every node but the primary reads it, each `stagger` after the one before.
  void read_everywhere(const std::function<size_t(uint32_t)>& step, Duration stagger = 0s) {
    right = 0;
    Gate readers(clock);
    for (uint32_t reader = 1; reader < kNodes; ++reader)
      readers.spawn(read_through(reader, step(reader), stagger * reader));
    run(readers.join());
    CHECK(right == kNodes - 1);
  }

  uint64_t most_served() {
    uint64_t most = 0;
    for (uint32_t index = 0; index < kNodes; ++index)
      most = std::max(most, transport(index).traffic.bytes_served);
    return most;
  }

  std::string contents = fakes::pattern(kFileBytes, 1);
  InodeId file{};
  uint32_t right = 0;
};

TEST_CASE_METHOD(BroadcastFixture, "No node serves a file that all read more than three times") {
  const size_t step = GENERATE(128 * kKiB, kMiB);
  const Duration stagger = GENERATE(Duration(0s), Duration(1ms), Duration(1s));
  read_everywhere([&](uint32_t) { return step; }, stagger);
  CHECK(transport(0).traffic.bytes_served == 3 * kFileBytes);
  CHECK(most_served() == 3 * kFileBytes);
}

TEST_CASE_METHOD(BroadcastFixture, "Readers that cut a file differently still share it") {
  read_everywhere([](uint32_t reader) { return (128 * kKiB) + (size_t{reader} * 20'011); });
  CHECK(most_served() < 8 * kFileBytes);
}

TEST_CASE_METHOD(BroadcastFixture, "A reader whose parent does not answer goes to the primary") {
  network.loses = [](NodeId, ByteView frame) {
    return text_of(frame).find(ReadRelayed::kName) != std::string_view::npos;
  };
  read_everywhere([](uint32_t) { return kMiB; });
  CHECK(transport(0).traffic.bytes_served == (kNodes - 1) * kFileBytes);
}

TEST_CASE_METHOD(BroadcastFixture,
                 "What has been passed on is not read in place of a later write") {
  read_everywhere([](uint32_t) { return kMiB; });
  const std::string change = fakes::pattern(100'000, 2);
  fakes::must(run(node(5).contents().write(file, kMiB - 5000, bytes_of(change))));
  contents.replace(kMiB - 5000, change.size(), change);
  read_everywhere([](uint32_t) { return kMiB; });
}

TEST_CASE_METHOD(BroadcastFixture,
                 "Nodes that read different parts of a file fetch only their own") {
  Bytes bytes(64 * kKiB);
  for (uint32_t reader = 1; reader < kNodes; ++reader) {
    fakes::must(run(node(reader).contents().read(file, reader * bytes.size(), bytes)));
    CHECK(node(reader).rpc().fetched_bytes() == bytes.size());
  }
}

}  // namespace
}  // namespace cistern::client
