// The namespace and file contents across shards and stores, over the fakes.
#include <sys/stat.h>

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::client {
namespace {

using fakes::must;
using fakes::pattern;
using metadata::kFilesRoot;

struct BufferFixture : fakes::FakeBuffer {
  BufferFixture() : FakeBuffer(4, "#BB buffer capacity=4MiB") {}

  InodeId mkdir(uint32_t on, const Dentry& dentry) {
    return must(run(node(on).names().make_directory(dentry, 0755))).inode;
  }
  InodeId create(const Dentry& dentry) {
    return must(run(node(0).names().create({dentry.directory, dentry.name, S_IFREG | 0644}))).inode;
  }
  int rename(const Dentry& from, const Dentry& to) {
    return run(node(3).names().rename(from, to, IfTaken::kReplace)).code();
  }
  int lookup(const Dentry& dentry) { return run(node(0).names().lookup(dentry)).code(); }
};

TEST_CASE_METHOD(BufferFixture, "A rename whose commit misses one shard is finished later") {
  const Dentry from{mkdir(1, {kFilesRoot, "from"}), "file"};
  const Dentry to{mkdir(2, {kFilesRoot, "to"}), "file"};
  create(from);
  network.loses = [](NodeId node, ByteView frame) {
    return node == NodeId{2} &&
           text_of(frame).find(metadata::Conclude::kName) != std::string_view::npos;
  };
  CHECK(rename(from, to) == EIO);
  network.loses = [](NodeId, ByteView) { return false; };
  CHECK(lookup(to) == 0);
  CHECK(lookup(from) == ENOENT);
}

TEST_CASE_METHOD(BufferFixture, "A shard reports no commit that its restart would undo") {
  const Dentry dentry{mkdir(2, {kFilesRoot, "d"}), "file"};
  const metadata::Steps removal{metadata::SwapEntry{dentry.directory, dentry.name, create(dentry)}};
  const auto transaction = issue_id<metadata::TransactionId>(NodeId{3}, 1000);
  const auto ask = [&](const auto& request) { return run(node(3).rpc().call(NodeId{2}, request)); };
  const metadata::Conclude commit{transaction, true};
  must(ask(metadata::Prepare{transaction, removal}));
  disk(2).write_error = ENOSPC;
  CHECK(ask(commit).code() == ENOSPC);
  CHECK(ask(commit).code() == ENOSPC);
  disk(2).write_error = 0;
  must(ask(commit));
  restart(2);
  CHECK(lookup(dentry) == ENOENT);
}

Task<> keep_code(Async<> task, int& code) {
  const Status status = co_await task;
  code = status.code();
}

TEST_CASE_METHOD(BufferFixture,
                 "Random writes and truncations from all nodes match a plain string") {
  std::mt19937 random(GENERATE(1U, 2U, 3U));
  const InodeId file = create({mkdir(2, {kFilesRoot, "d"}), "file"});
  std::string model;
  for (uint32_t step = 0; step < 300; ++step) {
    worker::Engine& writer = node(random() % 4);
    const size_t offset = random() % 300'000;
    const std::string bytes = pattern(1 + (random() % 50'000), step);
    if (step % 20 == 19) {
      must(run(writer.names().set_attributes({.inode = file, .size = offset})));
      model.resize(offset);
    } else if (step % 5 == 4) {
      must(run(writer.contents().write(file, std::nullopt, bytes_of(bytes))));
      model += bytes;
    } else {
      REQUIRE(must(run(writer.contents().write(file, offset, bytes_of(bytes)))) == bytes.size());
      model.resize(std::max(model.size(), offset + bytes.size()));
      model.replace(offset, bytes.size(), bytes);
    }
    if (step % 50 == 25) restart(random() % 4);
    REQUIRE((must(get(random() % 4, "$BB_JOB/d/file")) == model));
  }
  must(run(node(1).buffer().remove(Location::parse("$BB_JOB/d/file"))));
  CHECK(used_bytes() == 0);
}

TEST_CASE_METHOD(BufferFixture, "One writer can fill every node's share, and no more") {
  const InodeId file = create({kFilesRoot, "file"});
  const std::string bytes = pattern(5 * kMiB, 1);
  CHECK(must(run(node(2).contents().write(file, 0, bytes_of(bytes)))) == 4 * kMiB);
  CHECK(run(node(1).contents().write(file, 4 * kMiB, bytes_of("x"))).code() == ENOSPC);
  CHECK((must(get(3, "$BB_JOB/file")) == bytes.substr(0, 4 * kMiB)));
}

TEST_CASE_METHOD(BufferFixture,
                 "A directory is born on its creator's shard, and a file on its directory's") {
  const InodeId directory = mkdir(2, {kFilesRoot, "d"});
  CHECK(metadata::shard_of(directory) == NodeId{2});
  CHECK(metadata::shard_of(create({directory, "file"})) == NodeId{2});
}

TEST_CASE_METHOD(BufferFixture,
                 "Changes that span shards give POSIX's errors, and change nothing") {
  const InodeId a = mkdir(1, {kFilesRoot, "a"});
  const InodeId b = mkdir(2, {a, "b"});
  mkdir(3, {kFilesRoot, "empty"});
  create({b, "file"});
  CHECK(run(node(3).names().make_directory({kFilesRoot, "a"}, 0755)).code() == EEXIST);
  CHECK(run(node(3).names().make_directory({a, std::string(256, 'x')}, 0755)).code() ==
        ENAMETOOLONG);
  CHECK(run(node(0).names().remove({a, "b"}, Removing::kDirectory)).code() == ENOTEMPTY);
  CHECK(rename({kFilesRoot, "a"}, {b, "inside"}) == EINVAL);
  CHECK(rename({kFilesRoot, "empty"}, {a, "b"}) == ENOTEMPTY);
  CHECK(rename({b, "file"}, {kFilesRoot, "empty"}) == EISDIR);
  CHECK(rename({kFilesRoot, "empty"}, {b, "file"}) == ENOTDIR);
  CHECK(rename({a, "b"}, {kFilesRoot, "empty"}) == 0);
  CHECK(get(1, "$BB_JOB/empty/file"));
  CHECK(lookup({a, "b"}) == ENOENT);
}

TEST_CASE_METHOD(BufferFixture, "Two directories moved into each other at once make no cycle") {
  network.random.seed(GENERATE(range(0U, 20U)));
  const Dentry a{kFilesRoot, "a"};
  const Dentry b{kFilesRoot, "b"};
  const Dentry into_a{mkdir(3, {mkdir(1, a), "deep"}), "b"};
  const Dentry into_b{mkdir(0, {mkdir(2, b), "deep"}), "a"};
  int first = 0;
  int second = 0;
  Gate moves(clock);
  moves.spawn(keep_code(node(1).names().rename(a, into_b, IfTaken::kReplace), first));
  moves.spawn(keep_code(node(2).names().rename(b, into_a, IfTaken::kReplace), second));
  run(moves.join());
  CHECK(std::min(first, second) == 0);
  CHECK(std::max(first, second) == EINVAL);
  CHECK(must(run(node(0).names().list(kFilesRoot))).size() == 1);
}

TEST_CASE_METHOD(BufferFixture,
                 "A rename whose driver lost touch after deciding is completed from its log") {
  const Dentry from{mkdir(1, {kFilesRoot, "a"}), "file"};
  const Dentry to{mkdir(2, {kFilesRoot, "b"}), "file"};
  put(1, "$BB_JOB/a/file", "contents");
  network.loses = [](NodeId peer, ByteView frame) {
    return peer == NodeId{2} && text_of(frame).find(metadata::Conclude::kName) != std::string::npos;
  };
  CHECK(rename(from, to) == EIO);
  network.loses = [](NodeId, ByteView) { return false; };
  restart(3);
  CHECK(lookup(from) == ENOENT);
  CHECK(must(get(0, "$BB_JOB/b/file")) == "contents");
}

TEST_CASE_METHOD(BufferFixture,
                 "An open file outlives its name, and its space goes with its last close") {
  put(1, "$BB_JOB/file", "contents");
  const InodeId file = must(run(node(2).names().lookup({kFilesRoot, "file"}))).inode;
  must(run(node(2).client().files.open(file)));
  must(run(node(3).buffer().remove(Location::parse("$BB_JOB/file"))));
  Bytes bytes(20);
  CHECK(must(run(node(2).contents().read(file, 0, bytes))) == 8);
  must(run(node(2).client().files.close(file)));
  CHECK(used_bytes() == 0);
}

TEST_CASE_METHOD(BufferFixture, "A replaced file lingers for those who have just looked it up") {
  put(1, "$BB_JOB/file", pattern(3 * kMiB, 1));
  put(1, "$BB_JOB/draft", "");
  const InodeId old = must(run(node(2).names().lookup({kFilesRoot, "file"}))).inode;
  REQUIRE(rename({kFilesRoot, "draft"}, {kFilesRoot, "file"}) == 0);
  CHECK(run(node(2).names().get_attributes(old)));
  SECTION("for less than 2 s") {
    clock.pass(2s);
    CHECK(used_bytes() == 0);
  }
  SECTION("unless its space is needed") {
    put(2, "$BB_JOB/large", pattern(4 * kMiB, 2));
    CHECK(used_bytes() == 4 * kMiB);
  }
}

TEST_CASE_METHOD(BufferFixture, "A replaced file keeps its bytes until the rename is synced") {
  put(1, "$BB_JOB/file", "old");
  put(1, "$BB_JOB/draft", "next");
  disk(0).sync_error = EIO;
  REQUIRE(rename({kFilesRoot, "draft"}, {kFilesRoot, "file"}) == 0);
  clock.pass(10s);
  CHECK(used_bytes() == 7);
  disk(0).sync_error = 0;
  clock.pass(2s);
  CHECK(used_bytes() == 4);
}

TEST_CASE("A large write reuses a dead one's segment file, which never takes the capacity's room") {
  fakes::FakeBuffer buffer(1, "#BB buffer capacity=8MiB");
  buffer.put(0, "$BB_JOB/old", pattern(6 * kMiB, 1));
  const std::vector files = buffer.disk(0).segments();
  must(buffer.run(buffer.node(0).buffer().remove(Location::parse("$BB_JOB/old"))));
  CHECK(buffer.used_bytes() == 0);
  buffer.clock.pass(1ms);  // For the removal's sync.

  const size_t size = GENERATE(5 * kMiB, 3 * kMiB);
  buffer.put(0, "$BB_JOB/new", pattern(size, 2));
  REQUIRE(buffer.disk(0).segments().size() == 1);
  CHECK(buffer.disk(0).segments().front()->now.size() == size);
  CHECK(buffer.disk(0).named(store::kRecycledPrefix).empty());
  if (size == 5 * kMiB) CHECK(buffer.disk(0).segments() == files);
  buffer.disk(0).lose_power();
  buffer.restart(0);
  CHECK((must(buffer.get(0, "$BB_JOB/new")) == pattern(size, 2)));
}

TEST_CASE("A stream reuses the segment files of a dead one, in a small buffer too") {
  fakes::FakeBuffer buffer(1, fmt::format("#BB buffer capacity={}MiB", GENERATE(256, 400)));
  const Location path = Location::parse("$BB_JOB/file");
  const auto stream = [&](const std::string& bytes) {
    const auto file =
        must(buffer.run(buffer.node(0).buffer().open(path, stage::OpenMode::kCreate)));
    for (size_t at = 0; at < bytes.size(); at += kMiB)
      must(buffer.run(file->write(at, bytes_of(bytes).subspan(at, kMiB))));
    must(buffer.run(file->sync()));
  };
  stream(pattern(32 * kMiB, 1));
  must(buffer.run(buffer.node(0).buffer().remove(path)));
  buffer.clock.pass(5s);
  const size_t recycled = buffer.disk(0).named(store::kRecycledPrefix).size();
  REQUIRE(recycled > 0);

  const std::string bytes = pattern(32 * kMiB, 2);
  stream(bytes);
  CHECK(buffer.disk(0).named(store::kRecycledPrefix).empty());
  CHECK((must(buffer.get(0, "$BB_JOB/file")) == bytes));
}

TEST_CASE("A segment file that could not be written is not reused") {
  fakes::FakeBuffer buffer(1, "#BB buffer capacity=16MiB");
  const auto file = must(buffer.run(
      buffer.node(0).buffer().open(Location::parse("$BB_JOB/new"), stage::OpenMode::kCreate)));
  buffer.disk(0).write_error = EIO;
  const std::string bytes = pattern(6 * kMiB, 1);
  CHECK(buffer.run(file->write(0, bytes_of(bytes))).code() == EIO);
  CHECK(buffer.disk(0).named(store::kRecycledPrefix).empty());
}

TEST_CASE_METHOD(BufferFixture,
                 "A node passes descriptors for a file's segments that it holds, and no others") {
  const std::string bytes = pattern(3 * kMiB / 2, 1);
  put(2, "$BB_JOB/file", bytes);  // A third of it spills to the next node.
  const stage::SegmentHandle elsewhere =
      must(run(node(3).buffer().open_segment(Location::parse("$BB_JOB/file"), 5)));
  CHECK_FALSE(elsewhere.file);
  CHECK(elsewhere.length == kMiB - 5);
  const stage::SegmentHandle local =
      must(run(node(3).buffer().open_segment(Location::parse("$BB_JOB/file"), kMiB + 5)));
  Bytes stored(local.length);
  must(read_at(local.file.get(), local.offset, stored));
  CHECK((text_of(stored) == bytes.substr(kMiB + 5)));
}

TEST_CASE_METHOD(BufferFixture, "What was synced survives a loss of power on every node") {
  const std::string bytes = pattern(3 * kMiB / 2, 1);
  put(2, "$BB_JOB/a/b/file", bytes);
  for (uint32_t index = 0; index < 4; ++index) {
    disk(index).lose_power();
    restart(index);
  }
  CHECK((must(get(1, "$BB_JOB/a/b/file")) == bytes));
}

TEST_CASE_METHOD(BufferFixture, "Bytes that a store has lost read as EIO") {
  put(2, "$BB_JOB/file", "contents");
  std::erase_if(disk(2).files, [](const auto& file) { return file.first.starts_with("segment-"); });
  restart(2);
  CHECK(get(1, "$BB_JOB/file").code() == EIO);
}

}  // namespace
}  // namespace cistern::client
