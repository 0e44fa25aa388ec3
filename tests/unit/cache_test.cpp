// type=cache.
#include <filesystem>
#include <random>

#include "tests/catch.hpp"
#include "tests/fakes/lazy_job.hpp"

namespace cistern::lazy::caches {
namespace {

using Catch::Contains;
using fakes::must;
using fakes::pattern;
namespace files = std::filesystem;

struct CachedJob : fakes::LazyJob {
  explicit CachedJob(const std::string& keys = "capacity=6MiB")
      : LazyJob("#BB buffer type=cache pfs=dir " + keys) {}

  void begin() {
    REQUIRE(stage_in().empty());
    start();
  }
  /// Every file in the directory, with its contents.
  std::map<std::string, std::string> stored() const {
    std::map<std::string, std::string> found;
    for (const auto& entry : files::recursive_directory_iterator(pfs / "dir")) {
      const std::string name = entry.path().lexically_relative(pfs / "dir");
      if (entry.is_regular_file()) found[name] = pfs.get("dir/" + name);
    }
    return found;
  }
};

using Files = std::map<std::string, std::string>;

TEST_CASE("A cache reads and writes more than it holds") {
  CachedJob job(GENERATE("capacity=6MiB", "capacity=12MiB protection=mirror"));
  const std::string large = pattern(20 * kMiB, 1);
  job.pfs.put("dir/large", large);
  job.begin();
  CHECK((must(job.read(1, "large")) == large));
  CHECK(job.bytes_staged_in() == large.size());
  for (uint32_t index = 0; index < 12; ++index)
    must(job.write(index % 3, fmt::format("out/{}", index), pattern(2 * kMiB, index)));
  for (uint32_t index = 0; index < 12; ++index)
    CHECK((must(job.read(2, fmt::format("out/{}", index))) == pattern(2 * kMiB, index)));
  REQUIRE(job.drain().failure.empty());
  CHECK(job.stored().size() == 13);
  CHECK((job.pfs.get("dir/out/11") == pattern(2 * kMiB, 11)));
}

TEST_CASE("A cache evicts nothing that it could not write back") {
  CachedJob job;
  fakes::DyingTree& storage = job.make_backing_mortal();
  job.pfs.put("dir/seed", "");
  job.begin();
  storage.changes_left = 0;
  const std::string bytes = pattern(4 * kMiB, 2);
  must(job.write(0, "kept", bytes));
  CHECK(job.write(1, "more", bytes).code() == ENOSPC);
  job.remove("more");
  CHECK_THAT(job.drain().failure, Contains("type=cache: ") && Contains("dead"));
  storage.changes_left = INT_MAX;
  SECTION("a retry") {
    CHECK(job.drain().failure.empty());
    CHECK((job.pfs.get("dir/kept") == bytes));
  }
  SECTION("a rescue") {
    CHECK(job.drain(job.pfs / "rescue").failure.empty());
    CHECK(job.pfs.list("rescue" + job.pfs / "dir") == "kept");
    CHECK(job.pfs.list("dir") == "seed");
  }
}

TEST_CASE("The directory follows a cache's renames and removals while the job runs") {
  CachedJob job;
  for (const std::string name : {"a", "b", "d/e/f", "gone/x", "file", "sub/y"})
    job.pfs.put("dir/" + name, name);
  files::create_symlink("a", job.pfs / "dir/link");
  job.begin();
  job.rename("a", "swap");
  job.rename("b", "a");
  job.rename("swap", "b");
  job.rename("d", "moved");
  for (const char* name : {"gone", "link", "file", "sub"}) job.remove(name);
  must(job.write(1, "file/inner", "1"));
  must(job.write(2, "sub", "2"));
  job.clock.pass(60s);
  CHECK(job.stored() ==
        Files{{"a", "b"}, {"b", "a"}, {"moved/e/f", "d/e/f"}, {"file/inner", "1"}, {"sub", "2"}});
  CHECK(job.pfs.list("dir") == "a b file moved sub");
}

TEST_CASE("A cache removes nothing that others have made or changed, and writes through no link") {
  CachedJob job;
  job.pfs.put("dir/d/changed", "former");
  job.pfs.put("elsewhere/file", "theirs");
  files::create_symlink("../elsewhere", job.pfs / "dir/link");
  job.begin();
  job.pfs.rewrite_in_secret("dir/d/changed", "theirs");
  job.pfs.put("dir/d/new", "theirs");
  job.remove("d");
  job.remove("link");
  must(job.write(0, "link/file", "ours"));
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK_THAT(outcome.warnings.at(0), Contains("changed' is gone from the cache, but stays"));
  CHECK(job.stored() == Files{{"d/changed", "theirs"}, {"d/new", "theirs"}, {"link/file", "ours"}});
  CHECK(job.pfs.get("elsewhere/file") == "theirs");
}

TEST_CASE("A file that is changed in a cache and outside it is kept in both forms") {
  CachedJob job;
  job.pfs.put("dir/file", "old");
  job.begin();
  must(job.read(1, "file"));
  job.clock.pass(1s);
  const bool ours_is_newer = GENERATE(true, false);
  const std::string name = GENERATE("file", "new");
  if (ours_is_newer) job.put_outside("dir/" + name, "theirs");
  job.clock.pass(10ms);
  must(job.write(1, name, "ours"));
  job.clock.pass(10ms);
  if (!ours_is_newer) job.put_outside("dir/" + name, "theirs");
  job.clock.pass(GENERATE(0s, 30s));
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK(job.pfs.get("dir/" + name) == (ours_is_newer ? "ours" : "theirs"));
  CHECK(job.pfs.get("dir/" + name + ".~1~") == (ours_is_newer ? "theirs" : "ours"));
  CHECK(job.stored().size() == (name == "file" ? 2 : 3));
  REQUIRE(outcome.warnings.size() == 1);
  CHECK_THAT(outcome.warnings.front(), Contains(name + ".~1~"));
}

TEST_CASE("A newer file that arrives while a cache's is on its way stays") {
  CachedJob job;
  fakes::DyingTree& storage = job.make_backing_mortal();
  job.pfs.put("dir/file", "old");
  job.begin();
  must(job.read(1, "file"));
  const std::string name = GENERATE("file", "new");
  Signal resumed(job.clock);
  storage.stall = &resumed;
  must(job.write(1, name, "ours"));
  job.clock.pass(10s);
  REQUIRE(storage.stalled > 0);
  job.put_outside("dir/" + name, "theirs");
  storage.stall = nullptr;
  resumed.notify_all();
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK(job.pfs.get("dir/" + name) == "theirs");
  CHECK(job.pfs.get("dir/" + name + ".~1~") == "ours");
  CHECK(job.stored().size() == (name == "file" ? 2 : 3));
  REQUIRE(outcome.warnings.size() == 1);
  CHECK_THAT(outcome.warnings.front(), Contains(name + ".~1~"));
}

TEST_CASE("A cache replaces the file that it found, though the storage's clock is ahead") {
  CachedJob job;
  job.pfs.put("dir/file", "");
  job.put_outside("dir/file", "old", 30s);
  job.begin();
  must(job.write(1, "file", "ours"));
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK(outcome.warnings.empty());
  CHECK(job.stored() == Files{{"file", "ours"}});
}

TEST_CASE("A synced file keeps its old bytes though unsafe new ones have been written back") {
  CachedJob job;
  job.pfs.put("dir/seed", "");
  job.begin();
  job.put(0, "$BB_JOB/file", "synced");
  job.clock.pass(30s);
  job.disk(2).sync_error = EIO;
  must(job.write(2, "file", ", unsafe", 6));
  job.clock.pass(30s);
  REQUIRE(job.pfs.get("dir/file") == "synced, unsafe");
  must(job.write(0, "file", ", last", 14));
  job.disk(2).sync_error = 0;
  job.cut_power(2);
  CHECK(must(job.read(1, "file")) == "synced");
}

TEST_CASE("A cache never writes half a file over a good one") {
  CachedJob job;
  job.pfs.put("dir/restart", "a good state");
  job.begin();
  writeback::ChangeNotifier& change_notifier = *job.node(1).staging().change_notifier();
  must(job.run(change_notifier.open(1, job.inode_of("restart"), false)));
  job.truncate("restart", 0);
  must(job.write(1, "restart", "half"));
  job.clock.pass(30s);
  CHECK(job.stored() == Files{{"restart", "a good state"}});
  const bool killed = GENERATE(true, false);
  job.run(
      change_notifier.flush(1, killed ? writeback::Closer::kKilled : writeback::Closer::kProgram));
  job.run(change_notifier.release(1));
  if (!killed) job.clock.pass(30s);
  if (!killed) CHECK(job.stored() == Files{{"restart", "half"}});
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK(outcome.warnings.size() == (killed ? 1 : 0));
  if (killed)
    CHECK(job.stored() == Files{{"restart", "a good state"}, {"restart.partial", "half"}});
}

TEST_CASE("A cache can read a file after it has removed another name of it") {
  CachedJob job;
  job.pfs.put("dir/one", "shared");
  files::create_hard_link(job.pfs / "dir/one", job.pfs / "dir/two");
  job.begin();
  job.remove("one");
  job.clock.pass(30s);
  REQUIRE(job.pfs.list("dir") == "two");
  CHECK(must(job.read(1, "two")) == "shared");
}

TEST_CASE("An old file is not removed while the one that follows it cannot be written back") {
  CachedJob job;
  fakes::DyingTree& storage = job.make_backing_mortal();
  job.pfs.put("dir/1", "old");
  job.begin();
  storage.largest_file = 3;
  must(job.write(1, "2", "newer"));
  job.remove("1");
  job.clock.pass(30s);
  CHECK(job.stored() == Files{{"1", "old"}});
  storage.largest_file = UINT64_MAX;
  job.clock.pass(30s);
  CHECK(job.stored() == Files{{"2", "newer"}});
}

TEST_CASE("A job that outruns its storage leaves one checkpoint there, and no strays") {
  CachedJob job;
  fakes::DyingTree& storage = job.make_backing_mortal();
  job.pfs.put("dir/1", "1");
  job.begin();
  Signal stall(job.clock);
  storage.stall = &stall;
  must(job.write(1, "2", "2"));
  job.remove("1");
  job.clock.pass(5s);
  must(job.write(1, "3", "3"));
  job.remove("2");
  storage.after_change = [&] { CHECK_FALSE(job.stored().empty()); };
  storage.stall = nullptr;
  stall.notify_all();
  job.clock.pass(30s);
  CHECK(job.stored() == Files{{"3", "3"}});
}

TEST_CASE("A moved file reaches its new place before another takes its old one") {
  CachedJob job;
  fakes::DyingTree& storage = job.make_backing_mortal();
  job.pfs.put("dir/data", "old");
  job.begin();
  job.rename("data", "data.old");
  must(job.write(1, "data", "new"));
  storage.after_change = [&] {
    CHECK((job.pfs.get("dir/data") == "old" || files::exists(job.pfs / "dir/data.old")));
  };
  REQUIRE(job.drain().failure.empty());
  CHECK(job.stored() == Files{{"data", "new"}, {"data.old", "old"}});
}

TEST_CASE("A link can take the place of the directory that it leads to") {
  CachedJob job;
  job.pfs.put("dir/out/x", "x");
  job.begin();
  job.rename("out", "v1");
  must(job.run(job.tree().make_symlink("v1", Location::parse("$BB_JOB/out"))));
  REQUIRE(job.drain().failure.empty());
  CHECK(files::read_symlink(job.pfs / "dir/out") == "v1");
  CHECK(job.stored() == Files{{"v1/x", "x"}});
}

TEST_CASE("New permissions cost a cache no copy") {
  CachedJob job;
  job.pfs.put("dir/d/large", pattern(8 * kMiB, 3));
  job.begin();
  for (const char* name : {"d", "d/large"})
    must(job.run(job.node(1).names().set_attributes({job.inode_of(name), 0710})));
  job.clock.pass(10s);
  REQUIRE(job.drain().failure.empty());
  CHECK(job.bytes_staged_in() == 0);
  for (const char* name : {"dir/d", "dir/d/large"})
    CHECK(files::status(job.pfs / name).permissions() == files::perms{0710});
}

TEST_CASE("Whatever a job does in a small cache, it and the directory end as a model does") {
  const auto seed = GENERATE(range(0U, 12U));
  CAPTURE(seed);
  std::minstd_rand random(seed + 1);
  const auto any_name = [&] { return fmt::format("{}/{}", random() % 3, random() % 5); };
  const auto any_bytes = [&] {
    return pattern(random() % (600 * kKiB), static_cast<uint32_t>(random()));
  };
  CachedJob job("capacity=3MiB");
  Files model;
  for (const char* name : {"0/0", "0/1", "0/2", "1/0", "1/1", "1/2", "2/0", "2/1", "2/2"})
    job.pfs.put(std::string("dir/") + name, model[name] = any_bytes());
  job.begin();
  for (int step = 0; step < 120; ++step) {
    const std::string name = any_name();
    const std::string other = any_name();
    const auto on = static_cast<uint32_t>(random() % 3);
    const auto choice = model.contains(name) ? random() % 7 : 0;
    CAPTURE(step, choice, name, other);
    if (choice <= 1) {
      const std::string bytes = any_bytes();
      const size_t offset = std::min(model[name].size(), random() % (100 * kKiB));
      must(job.write(on, name, bytes, offset));
      model[name].replace(offset, bytes.size(), bytes);
    } else if (choice == 2 && name != other) {
      job.rename(name, other);
      model[other] = model.extract(name).mapped();
    } else if (choice == 3) {
      job.remove(name);
      model.erase(name);
    } else if (choice == 4) {
      model[name].resize(model[name].size() / 2);
      job.truncate(name, model[name].size());
    } else {
      REQUIRE((must(job.read(on, name)) == model[name]));
    }
    if (random() % 8 == 0) job.clock.pass(1ms * (random() % 5000));
  }
  REQUIRE(job.drain().failure == "");
  CHECK((job.stored() == model));
}

TEST_CASE("A cache knows what it has to remove, and what it may evict, after a restart") {
  CachedJob job;
  job.pfs.put("dir/gone", "x");
  job.pfs.put("dir/large", pattern(8 * kMiB, 4));
  REQUIRE(job.stage_in().empty());
  must(job.read(0, "large"));
  job.remove("gone");
  for (uint32_t index = 0; index < 6; ++index) job.restart(index % 3);
  must(job.write(1, "new", std::string(5 * kMiB, 'n')));
  REQUIRE(job.drain().failure.empty());
  CHECK(job.pfs.list("dir") == "large new");
}

}  // namespace
}  // namespace cistern::lazy::caches
