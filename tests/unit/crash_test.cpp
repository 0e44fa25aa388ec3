// What a file has after a crash, or a bad block, that comes before its new bytes are safe.
#include <sys/stat.h>

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::metadata::crashes {
namespace {

using fakes::must;
using fakes::pattern;

constexpr const char* kPath = "$BB_JOB/file";

/// Node 0 has the file's name, and node 1 writes it.
struct SyncedFile : fakes::FakeBuffer {
  explicit SyncedFile(const std::string& settings = "capacity_per_node=16MiB protection=mirror")
      : FakeBuffer(4, "#BB buffer " + settings + "\n#BB stage_out source=$BB_JOB destination=out") {
    put(1, kPath, old);
    inode = must(run(node(1).names().lookup({kFilesRoot, "file"}))).inode;
    must(run(node(1).client().files.open(inode)));
  }

  void write(uint64_t offset, std::string_view bytes) {
    REQUIRE(must(run(node(1).contents().write(inode, offset, bytes_of(bytes)))) == bytes.size());
    must(run(node(1).client().files.flush(inode)));
  }
  void truncate() { must(run(node(1).names().set_attributes({.inode = inode, .size = 0}))); }
  Status sync() { return run(node(1).contents().sync(inode)); }
  void close() { must(run(node(1).client().files.close(inode))); }
  /// A new file that is closed and not synced.
  void put_unsynced(const std::string& path, std::string_view bytes) {
    const auto file =
        must(run(node(1).buffer().open(Location::parse(path), stage::OpenMode::kCreate)));
    must(run(file->write(0, bytes_of(bytes))));
  }
  /// The next bytes that node 1 stores reach its device damaged.
  void rot() {
    disk(1).on_growth = [done = false](const std::string& name, ByteSpan added) mutable {
      if (name.starts_with("segment-") && !std::exchange(done, true)) added.back() ^= std::byte{1};
    };
  }
  uint64_t stored_bytes() {
    uint64_t bytes = 0;
    for (uint32_t index = 0; index < 4; ++index) bytes += node(index).usage().used_bytes;
    return bytes;
  }

  std::string old = pattern(200'000, 1);
  InodeId inode{};
};

TEST_CASE("A synced file that is changed and not synced has its old bytes after a crash") {
  const std::string crash = GENERATE("writer", "shard", "both", "writer is lost", "shard is lost");
  const std::string change = GENERATE("overwrite", "twice", "append", "rewrite");
  const bool is_loss = crash.ends_with("lost");
  const std::string protection = is_loss ? "mirror" : GENERATE("mirror", "none");
  CAPTURE(crash, change, protection);
  SyncedFile buffer("capacity_per_node=16MiB protection=" + protection);
  if (change == "rewrite") buffer.truncate();
  if (change == "twice") buffer.write(50'000, pattern(20'000, 3));
  buffer.write(change == "append" ? buffer.old.size() : 0, pattern(100'000, 2));
  buffer.close();

  if (crash == "writer" || crash == "both") buffer.disk(1).lose_power();
  if (crash == "shard" || crash == "both") buffer.disk(0).lose_power();
  if (crash == "shard" || crash == "both") buffer.cut_power(0);
  if (crash == "writer" || crash == "both") buffer.cut_power(1);
  if (is_loss) buffer.fail_over(crash == "writer is lost" ? 1 : 0);
  CHECK((must(buffer.get(3, kPath)) == buffer.old));
  CHECK(buffer.run(buffer.node(0).drain({})).failure.empty());
  CHECK((buffer.pfs.get("out/file") == buffer.old));
}

TEST_CASE_METHOD(SyncedFile, "New bytes that have been synced, or a few seconds old, are kept") {
  const std::string fresh = pattern(old.size(), 2);
  write(0, fresh);
  CHECK(used_bytes() <= 2 * old.size());
  if (GENERATE(true, false)) {
    must(sync());
  } else {
    clock.pass(4s);
  }
  cut_power(1);
  cut_power(0);
  CHECK((must(get(3, kPath)) == fresh));
  clock.pass(5s);
  CHECK(stored_bytes() == 2 * old.size());
}

TEST_CASE_METHOD(SyncedFile, "Only the bytes that a crash has taken are rolled back") {
  must(run(node(2).contents().write(inode, 0, bytes_of("from node 2"))));
  write(1000, "from node 1");
  cut_power(1);
  CHECK((must(get(3, kPath)) == old.replace(0, 11, "from node 2")));
}

TEST_CASE("A file that is being rewritten keeps its old bytes for as long as it is open") {
  SyncedFile buffer("capacity_per_node=16MiB");
  buffer.truncate();
  buffer.write(0, "the start");
  const client::SweepSoon sweep;
  must(buffer.run(buffer.node(1).rpc().call(NodeId{1}, sweep)));
  buffer.clock.pass(30s);
  buffer.cut_power(1);
  CHECK((must(buffer.get(3, kPath)) == buffer.old));
}

TEST_CASE_METHOD(SyncedFile, "A writer is told when its truncation has been lost") {
  truncate();
  cut_power(0);
  CHECK(run(node(1).contents().write(inode, 0, bytes_of("new"))).code() == EIO);
  CHECK(sync().code() == EIO);
  CHECK((must(get(3, kPath)) == old));
}

TEST_CASE_METHOD(SyncedFile, "A synced file whose removal is undone by a crash has its bytes") {
  close();
  must(run(node(1).buffer().remove(Location::parse(kPath))));
  cut_power(0);
  CHECK((must(get(3, kPath)) == old));
}

TEST_CASE_METHOD(SyncedFile, "A file that is renamed over a synced one is as safe as that was") {
  close();
  put_unsynced("$BB_JOB/draft", "new contents");
  must(run(node(1).buffer().rename(Location::parse("$BB_JOB/draft"), Location::parse(kPath))));
  GENERATE(true, false) ? cut_power(1) : fail_over(1);
  CHECK(must(get(3, kPath)) == "new contents");
}

TEST_CASE("Files that were never synced are overwritten, replaced and freed without a sync") {
  SyncedFile buffer("capacity_per_node=16MiB");
  buffer.disk(0).sync_error = buffer.disk(1).sync_error = EIO;
  stage::FileSystem& tree = buffer.node(1).buffer();
  buffer.put_unsynced("$BB_JOB/scratch", "1234");
  must(buffer.run(
      must(buffer.run(tree.open(Location::parse("$BB_JOB/scratch"), stage::OpenMode::kUpdate)))
          ->resize(2)));
  CHECK(buffer.stored_bytes() == buffer.old.size() + 2);
  buffer.put_unsynced("$BB_JOB/draft", "123");
  must(buffer.run(
      tree.rename(Location::parse("$BB_JOB/draft"), Location::parse("$BB_JOB/scratch"))));
  must(buffer.run(tree.remove(Location::parse("$BB_JOB/scratch"))));
  CHECK(buffer.stored_bytes() == buffer.old.size() + 2);  // Which linger.
}

TEST_CASE("A full buffer takes overwrites of a synced file, and a crash among them costs no byte") {
  fakes::FakeBuffer buffer(1, "#BB buffer capacity=4MiB");
  const std::string old = pattern(4 * kMiB, 1);
  const std::string fresh = pattern(4 * kMiB, 2);
  buffer.put(0, kPath, old);
  const auto file = must(
      buffer.run(buffer.node(0).buffer().open(Location::parse(kPath), stage::OpenMode::kUpdate)));
  constexpr size_t kPiece = 10'000;
  const size_t end = GENERATE(30U, 400U) * kPiece;
  for (size_t at = 0; at < end; at += kPiece)
    must(buffer.run(file->write(at, bytes_of(fresh).subspan(at, kPiece))));
  buffer.cut_power(0);
  const std::string found = must(buffer.get(0, kPath));
  const auto kept = static_cast<size_t>(std::ranges::mismatch(found, fresh).in1 - found.begin());
  CHECK(kept + (256 * kKiB) + kPiece > end);
  CHECK((found.substr(kept) == old.substr(kept)));
}

TEST_CASE_METHOD(SyncedFile,
                 "A block that goes bad before it is replicated fails its file's sync") {
  rot();
  CHECK(run(stage::write_new(node(1).buffer(), Location::parse("$BB_JOB/bad"),
                             bytes_of(pattern(40'000, 2))))
            .code() == EIO);
  CHECK(run(node(1).buffer().sync_directory(Location::parse("$BB_JOB"))).code() == EIO);
  CHECK(node(1).usage().exposed_bytes > 0);

  put(1, "$BB_JOB/other", "Other files are not held up.");
  must(run(node(1).buffer().remove(Location::parse("$BB_JOB/bad"))));
  must(run(node(1).buffer().sync_directory(Location::parse("$BB_JOB"))));
  clock.pass(1s);
  CHECK(node(1).usage().exposed_bytes == 0);
  fail_over(1);
  CHECK(must(get(3, "$BB_JOB/other")) == "Other files are not held up.");
  CHECK((must(get(3, kPath)) == old));
}

TEST_CASE_METHOD(SyncedFile, "New bytes that go bad are rolled back, and the sync says so") {
  rot();
  write(0, "new");  // Into the block in which the old bytes end.
  clock.pass(GENERATE(0s, 5s));
  CHECK(get(3, kPath).code() == EIO);
  CHECK(sync().code() == EIO);
  CHECK((must(get(3, kPath)) == old));
}

TEST_CASE_METHOD(SyncedFile,
                 "A block that is damaged and then grows is repaired from its replica") {
  disk(1).segments().at(0)->now.back() ^= std::byte{1};
  put(1, "$BB_JOB/next", "next");
  CHECK(node(1).usage().repaired_blocks == 1);
  fail_over(1);
  CHECK(must(get(3, "$BB_JOB/next")) == "next");
  CHECK((must(get(3, kPath)) == old));
}

TEST_CASE_METHOD(SyncedFile, "The synced start of a block whose end has gone bad stays protected") {
  rot();
  put_unsynced("$BB_JOB/bad", "bad");
  clock.pass(1s);
  SECTION("it is repaired") {
    disk(1).segments().at(0)->now.at(old.size() - 1) ^= std::byte{1};
    CHECK((must(get(3, kPath)) == old));
    const std::string start(text_of(disk(1).segments().at(0)->now).substr(0, old.size()));
    CHECK((start == old));
  }
  SECTION("it is sent to a new replica holder") {
    fail_over(raw(membership().members.at(1).replica_set.at(0)));
    clock.pass(5s);
    fail_over(1);
    CHECK((must(get(3, kPath)) == old));
  }
}

TEST_CASE_METHOD(SyncedFile, "A block that could not be read for a while is replicated after all") {
  put_unsynced("$BB_JOB/late", "late");
  const Bytes sound = disk(1).segments().at(0)->now;
  disk(1).segments().at(0)->now.back() ^= std::byte{1};
  clock.pass(1s);
  CHECK(node(1).usage().exposed_bytes > 0);
  disk(1).segments().at(0)->now = sound;
  clock.pass(15s);
  CHECK(node(1).usage().exposed_bytes == 0);
  fail_over(1);
  CHECK(must(get(3, "$BB_JOB/late")) == "late");
}

}  // namespace
}  // namespace cistern::metadata::crashes
