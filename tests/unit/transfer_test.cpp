// What a transfer keeps of a tree, what it does with files in its way, and how it resumes.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::stage::transfers {
namespace {

using Catch::Contains;
using fakes::must;
namespace files = std::filesystem;

struct StagedJob : fakes::FakeBuffer {
  explicit StagedJob(const std::string& directives, const char* capacity = "16MiB")
      : FakeBuffer(2, fmt::format("#BB buffer capacity={}\n{}", capacity, directives)) {}

  std::string stage_in() { return run(node(0).staging().stage_in()).failure; }
  std::string drain() { return run(node(0).drain({})).failure; }
  Usage usage() {
    Usage total = node(0).usage();
    total.add(node(1).usage());
    return total;
  }
  struct stat found(const char* name) const {
    struct stat status{};
    REQUIRE(::lstat((pfs / name).c_str(), &status) == 0);
    return status;
  }
};

constexpr const char* kOut = "#BB stage_out source=$BB_JOB destination=out ";
constexpr const char* kInAndOut =
    "#BB stage_in source=in destination=$BB_JOB/d\n"
    "#BB stage_out source=$BB_JOB/d destination=out\n";

TEST_CASE("Hard links take room once, and stay links both ways") {
  StagedJob job(kInAndOut);
  job.pfs.put("in/a/one", "shared");
  job.pfs.put("in/b/alone", "");
  for (const char* name : {"in/a/two", "in/b/three", "outside"})
    files::create_hard_link(job.pfs / "in/a/one", job.pfs / name);
  REQUIRE(job.stage_in().empty());
  CHECK(job.used_bytes() == 6);

  const bool has_links = GENERATE(true, false);
  job.make_backing_mortal().has_links = has_links;
  REQUIRE(job.drain().empty());
  CHECK(job.pfs.get("out/b/three") == "shared");
  CHECK(job.found("out/b/three").st_nlink == (has_links ? 3U : 1U));
  CHECK(job.pfs.list("out/a") == "one two");
}

TEST_CASE("A linked file is not mistaken for another of its size and time") {
  StagedJob job(
      "#BB stage_in source=in destination=$BB_JOB\n"
      "#BB stage_out source=$BB_JOB destination=in\n");
  for (const std::string name : {"a", "b"}) {
    job.pfs.put("in/" + name, name);
    files::last_write_time(job.pfs / ("in/" + name), {});
    files::create_hard_link(job.pfs / ("in/" + name), job.pfs / name);
  }
  REQUIRE(job.stage_in().empty());
  must(job.run(job.node(0).buffer().remove(Location::parse("$BB_JOB/b"))));
  must(job.run(
      job.node(0).buffer().link(Location::parse("$BB_JOB/a"), Location::parse("$BB_JOB/b"))));
  REQUIRE(job.drain().empty());
  CHECK(job.pfs.get("in/b") == "a");
}

TEST_CASE("A name is never linked to what a failed copy has left in place") {
  StagedJob job(kOut + std::string("existing=fail"));
  job.put(0, "$BB_JOB/a", "new");
  must(job.run(
      job.node(0).buffer().link(Location::parse("$BB_JOB/a"), Location::parse("$BB_JOB/b"))));
  job.pfs.put("out/a", "old");
  CHECK_THAT(job.drain(), Contains("existing=fail keeps it"));
  CHECK(job.pfs.get("out/a") == "old");
  CHECK(job.pfs.get("out/b") == "new");
}

TEST_CASE("Holes take no room in the buffer, nor after it") {
  const uint64_t size = GENERATE(900 * kKiB, 20 * kMiB, 64 * kGiB);
  StagedJob job(kInAndOut);
  job.pfs.put("in/empty", "");
  job.pfs.put("in/holey", "start");
  files::resize_file(job.pfs / "in/empty", size);
  files::resize_file(job.pfs / "in/holey", size);
  must(write_at(must(open_file(job.pfs / "in/holey", O_WRONLY)).get(), size / 2, bytes_of("half")));
  REQUIRE(job.stage_in().empty());
  CHECK(job.used_bytes() <= 128 * kKiB);
  REQUIRE(job.drain().empty());

  for (const char* name : {"out/empty", "out/holey"}) {
    CHECK(std::cmp_equal(job.found(name).st_size, size));
    CHECK(job.found(name).st_blocks <= 256);
  }
  Bytes half(6);
  must(read_at(must(open_file(job.pfs / "out/holey", O_RDONLY)).get(), (size / 2) - 1, half));
  CHECK(text_of(half) == std::string("\0half\0", 6));
}

TEST_CASE("Small files go in together, and one that is there is replaced") {
  StagedJob job(
      "#BB stage_in source=in destination=$BB_JOB\n"
      "#BB stage_in source=patch destination=$BB_JOB");
  for (int i = 0; i < 1500; ++i) job.pfs.put(fmt::format("in/{}", i), std::to_string(i));
  job.pfs.put("patch/7", "patched");
  job.pfs.put("patch/new", "");
  REQUIRE(job.stage_in().empty());
  CHECK(job.usage().metadata_requests < 100);
  CHECK(job.usage().staged_in.files == 1502);
  job.restart(0);
  CHECK(must(job.get(1, "$BB_JOB/1499")) == "1499");
  CHECK(must(job.get(1, "$BB_JOB/7")) == "patched");
  CHECK(must(job.run(job.node(1).buffer().list(Location::parse("$BB_JOB")))).size() == 1501);
}

TEST_CASE("A stage-in of small files that do not fit says so") {
  StagedJob job("#BB stage_in source=in destination=$BB_JOB", "2MiB");
  for (uint32_t i = 0; i < 30; ++i)
    job.pfs.put(fmt::format("in/{}", i), fakes::pattern(100 * kKiB, i));
  CHECK_THAT(job.stage_in(), Contains("No space left in the buffer"));
}

TEST_CASE("A stage-in that is run again reads only what is missing") {
  StagedJob job(kInAndOut);
  job.pfs.put("in/a", "1");
  job.pfs.put("in/b", "2");
  REQUIRE(job.stage_in().empty());
  must(job.run(job.node(0).buffer().remove(Location::parse("$BB_JOB/d/b"))));
  job.restart(0);
  job.restart(1);
  REQUIRE(job.stage_in().empty());
  CHECK(job.usage().staged_in.files == 1);
  CHECK(must(job.get(0, "$BB_JOB/d/b")) == "2");
}

TEST_CASE("existing=backup numbers what it replaces, unless that is the same") {
  StagedJob job(kOut + std::string("existing=backup"));
  job.make_backing_mortal().has_links = GENERATE(true, false);
  for (const char* name : {"fresh", "same", "taken"}) job.put(1, join_path("$BB_JOB", name), "new");
  job.pfs.put("out/same", "new");
  job.pfs.put("out/taken", "old");
  job.pfs.put("out/taken.~1~", "older");
  REQUIRE(job.drain().empty());
  CHECK(job.pfs.list("out") == "fresh same taken taken.~1~ taken.~2~");
  CHECK(job.pfs.get("out/taken") == "new");
  CHECK(job.pfs.get("out/taken.~1~") == "older");
  CHECK(job.pfs.get("out/taken.~2~") == "old");
}

TEST_CASE("A retry copies what is missing, and leaves alone what has been changed since") {
  StagedJob job(kOut + std::string("existing=fail"));
  for (const char* name : {"blocked", "deleted", "edited"})
    job.put(1, join_path("$BB_JOB/d", name), "new");
  const Info closed{.kind = Kind::kDirectory, .permissions = 0550};
  must(job.run(job.node(0).buffer().set_attributes(Location::parse("$BB_JOB/d"), closed)));
  job.put(0, "$BB_JOB/taken", "new");
  job.pfs.put("out/taken", "old");
  REQUIRE_THAT(job.drain(), Contains("out/taken' exists, and existing=fail keeps it"));
  CHECK(job.pfs.get("out/taken") == "old");

  job.pfs.put("out/d/edited", "a later job's");
  files::remove(job.pfs / "out/d/deleted");
  files::remove(job.pfs / "out/taken");
  job.restart(0);
  job.restart(1);
  REQUIRE(job.drain().empty());
  CHECK(job.usage().drained.files == 2);
  CHECK(job.pfs.get("out/d/edited") == "a later job's");
  CHECK(job.pfs.get("out/d/deleted") == "new");
  CHECK((job.found("out/d").st_mode & ALLPERMS) == 0550);
  files::permissions(job.pfs / "out/d", files::perms::owner_all);
}

TEST_CASE("Wherever a stage-out dies, the old file is kept and the next attempt finishes") {
  for (int step = 0;; ++step) {
    CAPTURE(step);
    StagedJob job(kOut + std::string("existing=backup"));
    job.put(1, "$BB_JOB/file", "new");
    job.pfs.put("out/file", "old");
    fakes::DyingTree& storage = job.make_backing_mortal();
    storage.changes_left = step;
    const bool finished = job.drain().empty();
    storage.changes_left = INT_MAX;
    REQUIRE(job.drain().empty());
    CHECK(job.pfs.get("out/file") == "new");
    std::string backups;
    for (const auto& entry : files::directory_iterator(job.pfs / "out"))
      backups += job.pfs.get("out/" + entry.path().filename().string());
    CHECK_THAT(backups, Contains("old"));
    CHECK_THAT(job.pfs.list("out"), !Contains(".cistern"));
    CHECK(std::set(storage.created.begin(), storage.created.end()).size() ==
          storage.created.size());
    if (finished) break;
  }
}

TEST_CASE("A write that fails only at close replaces nothing") {
  StagedJob job(kOut);
  job.put(1, "$BB_JOB/file", fakes::pattern(GENERATE(4 * kKiB, 2 * kMiB), 1));
  job.pfs.put("out/file", "old");
  job.make_backing_mortal().at_close = fail(EDQUOT);
  CHECK_THAT(job.drain(), Contains("quota"));
  CHECK(job.pfs.list("out") == "file");
  CHECK(job.pfs.get("out/file") == "old");
}

TEST_CASE("A file that was left open is closed by the pool, and not by the loop") {
  StagedJob job("");
  const auto descriptors = [] {
    return std::distance(files::directory_iterator("/proc/self/fd"), {});
  };
  job.pfs.put("in/file", "");
  const auto before = descriptors();
  auto file =
      must(job.run(job.backing->open(Location::parse(job.pfs / "in/file"), OpenMode::kRead)));
  auto listing = must(job.run(job.backing->scan(Location::parse(job.pfs / "in"))));
  file.reset();
  listing.reset();
  CHECK(descriptors() == before + 2);
  job.clock.pass(1ms);
  CHECK(descriptors() == before);
}

/// Loses its worker after a number of parts.
struct ShrinkingCopyPool final : CopyPool {
  explicit ShrinkingCopyPool(Trees both) : trees(both) {}

  [[nodiscard]] uint32_t size() const override { return 1; }
  Async<WorkItem::Reply> assign(NodeId /*worker*/, const WorkItem& work_item) override {
    if (--parts_left < 0) co_return fail(EIO, "the worker is gone");
    co_return co_await carry_out(trees, work_item);
  }

  Trees trees;
  int parts_left = 0;
};

TEST_CASE("A large file goes on from the parts that were done, unless it has changed") {
  StagedJob job("");
  std::string contents = fakes::pattern((5 * kMiB) + 1, 1);
  job.put(1, "$BB_JOB/large", contents);
  ShrinkingCopyPool copy_pool({job.node(0).buffer(), {*job.backing}});
  Context context{
      job.clock, copy_pool.trees, copy_pool, {.tag = "tag", .resumable = true, .part_bytes = kMiB}};
  const Staging staging{.source = Location::parse("$BB_JOB/large"),
                        .destination = Location::parse(job.pfs / "out/large")};
  copy_pool.parts_left = 4;
  REQUIRE_THAT(job.run(transfer(context, staging)).failure, Contains("gone"));
  CHECK_THAT(job.pfs.list("out"), Catch::StartsWith(".cistern-tag") && !Contains("large"));

  const bool changed = GENERATE(false, true);
  if (changed) {
    const auto file = must(job.run(
        copy_pool.trees.buffer().open(Location::parse("$BB_JOB/large"), OpenMode::kUpdate)));
    must(job.run(file->write(0, bytes_of("edit"))));
    contents.replace(0, 4, "edit");
  }
  copy_pool.parts_left = changed ? 6 : 2;
  context.options.is_retry = true;
  REQUIRE(job.run(transfer(context, staging)).failure.empty());
  CHECK(copy_pool.parts_left == 0);
  CHECK(job.pfs.list("out") == "large");
  CHECK((job.pfs.get("out/large") == contents));
}

TEST_CASE("A large file whose parts the storage has not kept does not get its name") {
  StagedJob job("");
  job.put(1, "$BB_JOB/large", fakes::pattern(3 * kMiB, 1));
  fakes::DyingTree& storage = job.make_backing_mortal();
  storage.forgets_from = 2 * kMiB;
  ShrinkingCopyPool copy_pool({job.node(0).buffer(), {storage}});
  copy_pool.parts_left = 3;
  const CopyOptions options{.tag = "tag", .resumable = GENERATE(false, true), .part_bytes = kMiB};
  const Context context{job.clock, copy_pool.trees, copy_pool, options};
  const Staging staging{.source = Location::parse("$BB_JOB/large"),
                        .destination = Location::parse(job.pfs / "out/large")};
  CHECK_THAT(job.run(transfer(context, staging)).failure, Contains("has not kept all"));
  CHECK(job.pfs.list("out").empty());
}

TEST_CASE("include= makes only the directories that it needs, and says if it finds nothing") {
  StagedJob job(fmt::format("{0} include=*.h5 exclude=tmp/\n{0} include=*.hd5 missing=fail", kOut));
  for (const char* name : {"a/b/c.h5", "a/b/d.log", "a/e/f.log", "tmp/g.h5"})
    job.put(0, join_path("$BB_JOB", name), "");
  CHECK(job.drain() == "line 3: stage_out: nothing in '$BB_JOB' matches include=");
  CHECK(job.pfs.list("out") + "/" + job.pfs.list("out/a") + "/" + job.pfs.list("out/a/b") ==
        "a/b/c.h5");
}

TEST_CASE("A site's limits hold for all of a buffer's workers together") {
  StagedJob job(kOut);
  for (uint32_t i = 0; i < 6; ++i)
    job.put(i % 2, fmt::format("$BB_JOB/{}", i), fakes::pattern(2 * kMiB, i));

  SECTION("on the rate") {
    job.staging_limits.bytes_per_second = kMiB;
    job.make_backing_mortal();
    const Instant begun = job.clock.now();
    REQUIRE(job.drain().empty());
    CHECK(job.clock.now() - begun >= 10s);
    CHECK(job.clock.now() - begun < 12s);
  }
  SECTION("on the streams") {
    job.staging_limits.streams = 3;
    fakes::DyingTree& storage = job.make_backing_mortal();
    Signal stall(job.clock);
    storage.stall = &stall;
    job.clock.after(5s, [&] {
      CHECK(storage.stalled == 3);
      std::exchange(storage.stall, nullptr)->notify_all();
    });
    REQUIRE(job.drain().empty());
  }
  CHECK(job.pfs.list("out") == "0 1 2 3 4 5");
}

}  // namespace
}  // namespace cistern::stage::transfers
