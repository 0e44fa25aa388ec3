// A worse or older file never replaces a better or newer one, and what no directive takes is kept.
#include <sys/stat.h>

#include <filesystem>

#include "stage/placement.hpp"
#include "stage/posix/posix_tree.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"
#include "tests/fakes/guarded_tree.hpp"

namespace cistern::stage::placement {
namespace {

using Catch::Contains;
using fakes::must;
namespace files = std::filesystem;

struct Job : fakes::FakeBuffer {
  explicit Job(const std::string& directives)
      : FakeBuffer(2, "#BB buffer capacity=128MiB\n" + directives) {}

  Outcome drain() { return run(node(0).drain({})); }

  /// Writes a file as a program does that is killed before it closes it.
  void write_and_die(const std::string& name, std::string_view text) {
    worker::Engine& engine = node(1);
    const metadata::Create create{.directory = metadata::kFilesRoot,
                                  .name = name,
                                  .mode = S_IFREG | 0644,
                                  .unfinished = true};
    const InodeId inode = must(run(engine.names().create(create))).inode;
    must(run(engine.staging().change_notifier()->open(1, inode, true)));
    must(run(engine.contents().write(inode, 0, bytes_of(text))));
    run(engine.staging().change_notifier()->flush(1, writeback::Closer::kKilled));
    run(engine.staging().change_notifier()->release(1));
  }

  void link(const std::string& target, const std::string& path) {
    must(run(node(0).buffer().make_symlink(target, Location::parse(path))));
  }
};

/// Each change takes 10 µs, except that the one numbered `slow_change`, from 0, takes `stall`.
class SlowTree final : public fakes::GuardedTree {
 public:
  SlowTree(fakes::FakeClock& clock, int slow_change, Duration stall)
      : GuardedTree(make_posix_tree(clock)),
        clock_(clock),
        changes_left_(slow_change),
        stall_(stall) {}

  Async<std::unique_ptr<File>> open(const Location& path, OpenMode access) override {
    return real().open(path, access);
  }

 private:
  Async<> guard(Async<> change) override {
    co_await sleep_for(clock_, changes_left_-- == 0 ? stall_ : 10us);
    co_return co_await change;
  }

  Clock& clock_;
  int changes_left_;
  Duration stall_;
};

Task<> place_and_note(FileSystem& tree, Location temp_file, Copy copy, CopyOptions options,
                      Status& outcome) {
  outcome = co_await rename_into_place(tree, temp_file, copy, options);
}

constexpr const char* kOut = "#BB stage_out source=$BB_JOB destination=out ";

TEST_CASE("A killed writer's file keeps its name only if that loses nothing") {
  Job job(kOut + std::string(GENERATE("", "existing=backup")));
  job.pfs.put("out/restart", "a good state");
  job.pfs.put("out/longer", "good");
  job.pfs.put("out/log", "line 1\n");
  job.write_and_die("restart", "a stump");
  job.write_and_die("longer", "half of a longer one");
  job.write_and_die("log", "line 1\nline 2");
  job.write_and_die("new", "half");
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK(job.pfs.get("out/restart") == "a good state");
  CHECK(job.pfs.get("out/restart.partial") == "a stump");
  CHECK(job.pfs.get("out/longer") == "good");
  CHECK(job.pfs.get("out/log") == "line 1\nline 2");
  CHECK(job.pfs.get("out/new") == "half");
  REQUIRE(outcome.warnings.size() == 2);
  CHECK_THAT(outcome.warnings.back(), Contains("out/restart.partial"));
}

TEST_CASE("Of two drains that reach one name at once, the newer file stands") {
  const bool is_there = GENERATE(false, true);
  const int head_start = GENERATE(range(0, 6));
  const Duration stall = GENERATE(Duration(1ms), Duration(1min));
  fakes::FakeClock clock;
  const fakes::Scratch pfs;
  const auto real = make_posix_tree(clock);
  if (is_there) pfs.put("result", "oldest");
  const int64_t now_ns = std::chrono::system_clock::now().time_since_epoch().count();
  const auto drain = [&](const std::string& job, int64_t written_ns, FileSystem& tree,
                         Status& outcome) {
    const Info info{
        .kind = Kind::kFile, .permissions = 0644, .mtime_ns = written_ns, .ctime_ns = written_ns};
    const CopyOptions options{.tag = job, .keeps_newer = true};
    const std::string temp_file = temporary_prefix(options) + "draft";
    pfs.put(temp_file, job);
    must(clock.finish(real->set_attributes(Location::parse(pfs / temp_file), info)));
    return place_and_note(tree, Location::parse(pfs / temp_file),
                          Copy{{}, Location::parse(pfs / "result"), info}, options, outcome);
  };
  // The older job is held up before one of its changes, and the newer one comes meanwhile.
  SlowTree slow(clock, head_start, stall);
  SlowTree quick(clock, -1, 0s);
  Status older = kDone;
  Status newer = kDone;
  auto first = drain("older", now_ns + 1'000'000'000, slow, older);
  auto second = drain("newer", now_ns + 2'000'000'000, quick, newer);
  Gate both(clock);
  both.spawn(std::move(first));
  clock.pass(500us);
  both.spawn(std::move(second));
  clock.finish(both.join());
  CHECK(newer);
  CHECK((older || older.code() == EALREADY));
  CHECK(pfs.get("result") == "newer");
  CHECK_THAT(pfs.list(""), !Contains("lock"));
}

TEST_CASE("A copy that arrives twice leaves the first in place, unless its bytes differ") {
  const std::string again = GENERATE("bytes", "other");
  fakes::FakeClock clock;
  const fakes::Scratch pfs;
  const auto tree = make_posix_tree(clock);
  const Info info{
      .kind = Kind::kFile, .permissions = 0644, .size = 5, .mtime_ns = 1'000, .ctime_ns = 1'000};
  const auto arrive = [&](const std::string& contents) {
    pfs.put("draft", contents);
    must(clock.finish(tree->set_attributes(Location::parse(pfs / "draft"), info)));
    must(clock.finish(rename_into_place(*tree, Location::parse(pfs / "draft"),
                                        {{}, Location::parse(pfs / "result"), info},
                                        {.keeps_newer = true})));
    return must(clock.finish(tree->stat(Location::parse(pfs / "result"), Links::kKeep))).inode;
  };
  const uint64_t first = arrive("bytes");
  CHECK((arrive(again) == first) == (again == "bytes"));
  CHECK(pfs.get("result") == again);
  CHECK_FALSE(files::exists(pfs / "draft"));
}

TEST_CASE("A late drain leaves a newer file in place, and goes beside it") {
  Job job(kOut + std::string(GENERATE("", "existing=backup", "when=closed")));
  const std::string older = fakes::pattern(GENERATE(10U, 2 * kMiB, 33 * kMiB), 1);
  job.put(1, "$BB_JOB/result", older);
  must(job.run(job.node(0).buffer().link(Location::parse("$BB_JOB/result"),
                                         Location::parse("$BB_JOB/twin"))));
  job.put(1, "$BB_JOB/same", "alike");
  job.clock.pass(1s);
  job.put_outside("out/result", "a later job's");
  job.put_outside("out/same", "alike");
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK(job.pfs.list("out") == "result result.~1~ same twin");
  CHECK(job.pfs.get("out/result") == "a later job's");
  CHECK((job.pfs.get("out/result.~1~") == older));
  CHECK((job.pfs.get("out/twin") == older));
  REQUIRE(outcome.warnings.size() == 1);
  CHECK_THAT(outcome.warnings.front(), Contains("this job's file is") && Contains("result.~1~"));
}

TEST_CASE("A file that is older, or dated in the future, is replaced") {
  Job job(kOut);
  job.put_outside("out/older", "old");
  job.put_outside("out/future", "old", 2h);
  job.clock.pass(1s);
  for (const char* name : {"$BB_JOB/older", "$BB_JOB/future"}) job.put(1, name, "new");
  CHECK(job.drain().warnings.empty());
  CHECK(job.pfs.list("out") == "future older");
  CHECK(job.pfs.get("out/older") + job.pfs.get("out/future") == "newnew");
}

TEST_CASE("A file's age is when its job wrote it, whatever time that gave it") {
  Job earlier(kOut);
  Job later("#BB stage_out source=$BB_JOB destination=" + earlier.pfs / "out");
  earlier.clock.pass(1s);
  earlier.put(0, "$BB_JOB/result", "earlier");
  later.clock.pass(2s);
  later.put(0, "$BB_JOB/result", "later");
  const Info backdated{.kind = Kind::kFile, .permissions = 0644, .mtime_ns = 1};
  must(later.run(
      later.node(0).buffer().set_attributes(Location::parse("$BB_JOB/result"), backdated)));
  earlier.clock.pass(2s);
  const bool in_order = GENERATE(true, false);
  CHECK((in_order ? earlier : later).drain().failure.empty());
  CHECK((in_order ? later : earlier).drain().failure.empty());
  CHECK(earlier.pfs.get("out/result") == "later");
  CHECK(earlier.pfs.list("out") == (in_order ? "result" : "result result.~1~"));
}

TEST_CASE("A stage-out that finds nothing names the files that no directive takes") {
  const auto [keys, leftovers] = GENERATE(table<const char*, const char*>(
      {{"source=$BB_JOB/ouput", "'$BB_JOB/output/result'"},
       {"source=$BB_JOB/output include=*.h5", "'$BB_JOB/output/result'"},
       {"source=$BB_JOB/output/*.h5", "'$BB_JOB/output/result'"},
       {"source=$BB_JOB/ouput missing=skip", ""},
       {"source=$BB_JOB/output exclude=result include=*.h5", ""},
       {"source=$BB_JOB/logs", ""}}));
  Job job(
      fmt::format("#BB stage_in source=in destination=$BB_JOB/in\n"
                  "#BB stage_out source=$BB_JOB/logs destination=logs\n"
                  "#BB stage_out {} destination=out",
                  keys));
  job.pfs.put("in/input", "unchanged");
  REQUIRE(job.run(job.node(0).staging().stage_in()).failure.empty());
  job.put(1, "$BB_JOB/output/result", "precious");
  job.put(1, "$BB_JOB/logs/log", "taken");
  for (int attempt = 0; attempt < 2; ++attempt) CHECK(job.drain().leftovers == leftovers);
  CHECK(job.run(job.node(0).drain(Location::file_system(job.pfs / "rescue"))).leftovers.empty());
  if (*leftovers != '\0') CHECK(job.pfs.get("rescue/buffer/output/result") == "precious");
}

TEST_CASE("Wildcards match as in a shell, and each match keeps its path from the first of them") {
  Job job(
      "#BB stage_in source=in[1]/run*/*.dat destination=$BB_JOB/d\n"
      "#BB stage_in source=in[1]/?ll destination=$BB_JOB/e\n"
      "#BB stage_in source=in[1]/lit* destination=$BB_JOB/f\n"
      "#BB stage_out source=$BB_JOB/[d-f] destination=out " +
      std::string(GENERATE("", "when=closed")));
  for (const char* name : {"run1/a.dat", "run1/.b.dat", "run1/c.log", "run1/sub/d.dat",
                           "real/a.dat", "all/.hidden", "lit*", "literal"})
    job.pfs.put(join_path("in[1]", name), name);
  files::create_symlink("real", job.pfs / "in[1]/run2");
  REQUIRE(job.run(job.node(0).staging().stage_in()).failure.empty());
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK(outcome.warnings.empty());
  CHECK(job.pfs.list("out/d") + "/" + job.pfs.list("out/d/run1") == "run1 run2/a.dat");
  CHECK(job.pfs.get("out/d/run2/a.dat") == "real/a.dat");
  CHECK(job.pfs.list("out/e/all") == ".hidden");
  CHECK(job.pfs.get("out/f") == "lit*");
}

TEST_CASE("A stage-in whose wildcards match nothing fails") {
  Job job("#BB stage_in source=in/*.dat destination=$BB_JOB");
  if (GENERATE(false, true)) job.pfs.put("in/a.log", "");
  CHECK_THAT(job.run(job.node(0).staging().stage_in()).failure, Contains("in/*.dat'"));
}

TEST_CASE("A link that is staged out leads to the copy of what it named") {
  const std::string when = GENERATE("", "when=closed");
  Job job("#BB stage_out source=$BB_JOB/out destination=results " + when +
          "\n#BB stage_out source=$BB_JOB/logs destination=elsewhere/log");
  for (const char* name : {"out/step9/state", "logs/today", "scratch/file", "scratch/tree/leaf"})
    job.put(1, join_path("$BB_JOB", name), name);
  job.link("/mount/out/step9", "$BB_JOB/out/latest");
  job.link("/mount/out/latest/state", "$BB_JOB/out/step9/self");
  job.link("/mount/logs/today", "$BB_JOB/out/log");
  job.link("../scratch/file", "$BB_JOB/out/file");
  job.link("/mount/scratch/tree", "$BB_JOB/out/tree");
  job.link("/etc", "$BB_JOB/out/outside");
  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK(outcome.warnings.empty());
  CHECK(files::read_symlink(job.pfs / "results/latest") == "step9");
  CHECK(job.pfs.get("results/step9/self") == "out/step9/state");
  CHECK(files::read_symlink(job.pfs / "results/log") == "../elsewhere/log/today");
  CHECK(job.pfs.get("results/file") == "scratch/file");
  CHECK(job.pfs.get("results/tree/leaf") == "scratch/tree/leaf");
  CHECK(files::read_symlink(job.pfs / "results/outside") == "/etc");
}

TEST_CASE("Links that leave a stage-in's source bring their files, and a cycle of them ends") {
  Job job("#BB stage_in source=hub/snapshots/a destination=$BB_JOB/a " +
          std::string(GENERATE("", "mode=lazy")));
  job.pfs.put("hub/blobs/1", "weights");
  job.pfs.put("hub/snapshots/a/config", "config");
  job.pfs.put("hub/other/file", "other");
  for (const auto& [target, name] : {std::pair("../../blobs/1", "snapshots/a/model"),
                                     {"config", "snapshots/a/inside"},
                                     {"../../blobs", "snapshots/a/blobs"},
                                     {"../other", "blobs/other"},
                                     {"../blobs", "other/back"},
                                     {"..", "snapshots/a/up"},
                                     {"../../gone", "snapshots/a/dangling"}})
    files::create_symlink(target, job.pfs / join_path("hub", name));
  const Outcome outcome = job.run(job.node(0).staging().stage_in());
  REQUIRE(outcome.failure.empty());
  job.node(0).staging().follow_job();
  CHECK(must(job.get(1, "$BB_JOB/a/model")) == "weights");
  CHECK(must(job.get(1, "$BB_JOB/a/blobs/other/back/1")) == "weights");
  FileSystem& buffer = job.node(0).buffer();
  CHECK(must(job.run(buffer.read_symlink(Location::parse("$BB_JOB/a/inside")))) == "config");
  CHECK(must(job.run(buffer.read_symlink(Location::parse("$BB_JOB/a/up")))) ==
        job.pfs / "hub/snapshots");
  REQUIRE(outcome.warnings.size() == 1);
  CHECK_THAT(outcome.warnings.front(), Contains("dangling' leads nowhere"));
}

}  // namespace
}  // namespace cistern::stage::placement
