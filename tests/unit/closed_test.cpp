// when=closed, with the calls that a mount makes for its programs.
#include <sys/stat.h>

#include <filesystem>

#include "common/base/text.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::writeback {
namespace {

using Catch::Contains;
using fakes::must;

struct ClosingJob : fakes::FakeBuffer {
  struct Open {
    uint32_t node = 0;
    uint64_t handle = 0;
    InodeId inode{};
  };

  explicit ClosingJob(const std::string& keys = "")
      : FakeBuffer(2,
                   "#BB buffer capacity=16MiB\n"
                   "#BB stage_out source=$BB_JOB destination=out when=closed " +
                       keys),
        storage(make_backing_mortal()) {
    storage.after_change = [this] { look(); };
    node(0).staging().follow_job();
    clock.pass(1s);
  }

  client::Dentry dentry(uint32_t on, const std::string& path) {
    const std::string parent = parent_of(path);
    return {parent.empty() ? metadata::kFilesRoot : find(on, parent), name_of(path)};
  }
  InodeId find(uint32_t on, const std::string& path) {
    const client::Dentry at = dentry(on, path);
    const auto found = run(node(on).names().lookup(at));
    if (found) node(on).staging().change_notifier()->note_lookup(at, found->inode);
    return found ? found->inode : metadata::kNoInode;
  }
  void make_directory(uint32_t on, const std::string& path) {
    must(run(node(on).names().make_directory(dentry(on, path), 0750)));
  }
  Open open(uint32_t on, const std::string& path, bool truncate = true) {
    worker::Engine& engine = node(on);
    const bool made = find(on, path) == metadata::kNoInode;
    const client::Dentry at = dentry(on, path);
    const metadata::Create create{
        .directory = at.directory, .name = at.name, .mode = S_IFREG | 0644, .unfinished = true};
    if (made) must(run(engine.names().create(create)));
    const Open file{on, ++handles, find(on, path)};
    must(run(engine.client().files.open(file.inode)));
    must(run(engine.staging().change_notifier()->open(file.handle, file.inode, made)));
    const metadata::SetAttributes empty{.inode = file.inode, .size = 0};
    if (truncate) must(run(engine.names().set_attributes(empty)));
    return file;
  }
  void write(const Open& file, std::string_view text) {
    const auto written = run(node(file.node).contents().write(file.inode, {}, bytes_of(text)));
    REQUIRE(must(written) == text.size());
    node(file.node).staging().change_notifier()->note_write(file.handle, written, text.size());
  }
  void flush(const Open& file, bool killed = false) {
    run(node(file.node).staging().change_notifier()->flush(
        file.handle, killed ? Closer::kKilled : Closer::kProgram));
  }
  void release(const Open& file) {
    run(node(file.node).staging().change_notifier()->release(file.handle));
    must(run(node(file.node).client().files.close(file.inode)));
  }
  void save(uint32_t on, const std::string& path, std::string_view text, bool killed = false) {
    const Open file = open(on, path);
    write(file, text);
    flush(file, killed);
    release(file);
  }
  void rename(uint32_t on, const std::string& from, const std::string& to) {
    const client::Dentry old_dentry = dentry(on, from);
    const client::Dentry new_dentry = dentry(on, to);
    run(node(on).staging().change_notifier()->before_rename(old_dentry));
    must(run(node(on).names().rename(old_dentry, new_dentry, client::IfTaken::kReplace)));
    run(node(on).staging().change_notifier()->after_rename(old_dentry, new_dentry,
                                                           client::IfTaken::kReplace));
  }
  void point(uint32_t on, const std::string& path, const std::string& target) {
    const client::Dentry at = dentry(on, path + ".new");
    must(run(node(on).names().create({at.directory, at.name, S_IFLNK | 0777, {}, target})));
    run(node(on).staging().change_notifier()->note_change(find(on, path + ".new")));
    rename(on, path + ".new", path);
  }

  void stall() { storage.stall = &stalled; }
  void go_on() {
    storage.stall = nullptr;
    stalled.notify_all();
    clock.pass(5s);
  }
  Outcome drain() { return run(node(0).drain({})); }

  /// Notes what a reader of the destination would see.
  void look() {
    namespace files = std::filesystem;
    std::set<std::string> seen;
    std::error_code absent;
    for (const auto& entry : files::recursive_directory_iterator(pfs / "out", absent)) {
      const std::string name = entry.path().lexically_relative(pfs / "out");
      if (name.find(".cistern") != std::string::npos || name.ends_with(".new")) continue;
      if (entry.is_symlink()) {
        seen.insert(name + ">" + files::read_symlink(entry).string());
      } else if (!entry.is_directory()) {
        seen.insert(name + "=" + pfs.get("out/" + name).substr(0, 8));
      }
    }
    const std::string view = join(std::vector(seen.begin(), seen.end()), " ");
    if (views.back() != view) views.push_back(view);
  }

  fakes::DyingTree& storage;
  Signal stalled{clock};
  uint64_t handles = 0;
  std::vector<std::string> views{""};
};

using Views = std::vector<std::string>;

TEST_CASE("Closed files show in the order of their closes, whichever node tells of them first") {
  ClosingJob job;
  const auto data = job.open(1, "data");
  job.write(data, "1");
  job.flush(data);
  job.save(0, "a-marker", "done");
  job.clock.pass(1s);
  CHECK(job.views == Views{""});
  job.release(data);
  job.clock.pass(1s);
  CHECK(job.views == Views{"", "data=1", "a-marker=done data=1"});
  CHECK(job.drain().failure.empty());
  CHECK(job.node(0).usage().drained.files + job.node(1).usage().drained.files == 2);
  CHECK(job.pfs.list("out") == "a-marker data");
}

TEST_CASE("A file that stays open holds up nothing, and drains when its last writer closes it") {
  ClosingJob job;
  const auto one = job.open(0, "log");
  const auto other = job.open(1, "log", false);
  job.write(one, "a");
  job.flush(one);
  job.release(one);
  job.flush(other);
  job.save(0, "data", "1");
  job.clock.pass(5s);
  CHECK(job.views.back() == "data=1");
  if (GENERATE(false, true)) job.restart(0);
  job.write(other, "b");
  job.flush(other);
  job.release(other);
  job.clock.pass(5s);
  CHECK(job.views.back() == "data=1 log=ab");
}

TEST_CASE("A renamed directory shows whole, before its link, and is copied once") {
  ClosingJob job;
  const bool behind = GENERATE(false, true);
  if (behind) job.stall();
  job.make_directory(1, "tmp");
  job.make_directory(0, "tmp/sub");
  job.save(0, "tmp/a", "1");
  job.save(1, "tmp/sub/b", "2");
  job.clock.pass(1s);
  job.rename(0, "tmp", "step");
  job.point(1, "latest", "step");
  job.go_on();
  for (const std::string& view : job.views) {
    if (view.find("step") != std::string::npos) CHECK_THAT(view, Contains("step/a=1 step/sub/b=2"));
  }
  CHECK(job.views.back() == "latest>step step/a=1 step/sub/b=2");
  CHECK(job.drain().failure.empty());
  CHECK(job.pfs.list("out") == "latest step");
  CHECK(job.node(0).usage().drained.files + job.node(1).usage().drained.files == 2);
  CHECK(
      must(job.run(job.backing->stat(Location::parse(job.pfs / "out/step/sub"), {}))).permissions ==
      0750);
}

TEST_CASE("What is excluded until it is renamed shows under its new name alone") {
  ClosingJob job("exclude=*.tmp existing=backup");
  job.pfs.put("out/model", "earlier");
  for (const char* version : {"1", "2"}) {
    job.save(1, "model.tmp", version);
    job.rename(1, "model.tmp", "model");
    job.clock.pass(1s);
  }
  CHECK(job.drain().failure.empty());
  CHECK(job.views.back() == "model.~1~=earlier model=2");
}

TEST_CASE("A version drains whole though it is overwritten, and a killed writer leaves it intact") {
  ClosingJob job;
  const std::string good = fakes::pattern(3 * kMiB, 1);
  job.stall();
  job.save(1, "state", good);
  job.save(0, "state", "half", true);
  job.go_on();
  CHECK((job.pfs.get("out/state") == good));
  CHECK(job.used_bytes() == 4);

  const Outcome outcome = job.drain();
  CHECK(outcome.failure.empty());
  CHECK_THAT(outcome.warnings.at(0), Contains("'$BB_JOB/state' was never closed by its writer"));
  CHECK((job.pfs.get("out/state") == good));
  CHECK(job.pfs.get("out/state.partial") == "half");
}

TEST_CASE("An open that never returns does not replace a good copy") {
  ClosingJob job;
  job.save(0, "state", "good");
  job.release(job.open(1, "state"));
  job.release(job.open(1, "new"));
  CHECK(job.drain().failure.empty());
  CHECK(job.pfs.list("out") == "new.partial state state.partial");
  CHECK(job.pfs.get("out/state") == "good");
}

TEST_CASE("A file whose writer's worker died with it is partial too") {
  ClosingJob job;
  job.save(0, "state", "good");
  job.write(job.open(1, "state"), "half");
  job.clock.pass(5s);
  job.restart(GENERATE(0U, 1U));
  job.restart(1);
  CHECK(job.drain().failure.empty());
  CHECK(job.views.back() == "state.partial=half state=good");
}

TEST_CASE("Behind slow storage, no marker shows before its data, and old versions are skipped") {
  ClosingJob job;
  job.stall();
  for (int step = 1; step <= 9; ++step) {
    job.save(1, "data", std::to_string(step) + std::string(3 * kMiB, ' '));
    job.save(0, "step", std::to_string(step));
  }
  job.go_on();
  for (const std::string& view : job.views) {
    CAPTURE(view);
    if (view.find("step") != std::string::npos) CHECK(view.at(5) >= view.back());
  }
  CHECK_THAT(job.views.back(), Catch::StartsWith("data=9") && Catch::EndsWith("step=9"));
  CHECK(job.used_bytes() == (3 * kMiB) + 2);
}

TEST_CASE("A list that is appended to never names what has yet to show") {
  ClosingJob job;
  job.stall();
  for (const std::string step : {"1", "2", "3"}) {
    job.save(1, "data" + step, step);
    const auto list = job.open(0, "list", false);
    job.write(list, step);
    job.flush(list);
    job.release(list);
  }
  job.go_on();
  for (const std::string& view : job.views) {
    if (view.find("list=") != std::string::npos)
      CHECK_THAT(view, Contains(std::string("data") + view.back()));
  }
  CHECK_THAT(job.views.back(), Contains("list=123"));
}

TEST_CASE("A write that failed is not made good by later ones") {
  ClosingJob job;
  job.save(0, "state", "good");
  const auto file = job.open(0, "state");
  job.node(0).staging().change_notifier()->note_write(file.handle, fail(ENOSPC), 1);
  job.write(file, "rest");
  job.flush(file);
  job.release(file);
  CHECK(job.drain().failure.empty());
  CHECK(job.views.back() == "state.partial=rest state=good");
}

TEST_CASE("A writer that died with the file's shard leaves it partial, whoever closes it") {
  ClosingJob job;
  job.save(0, "state", "good");
  job.write(job.open(0, "state"), "a");
  const auto survivor = job.open(1, "state", false);
  job.clock.pass(5s);
  job.restart(0);
  job.write(survivor, "b");
  job.flush(survivor);
  job.release(survivor);
  CHECK(job.drain().failure.empty());
  CHECK(job.views.back() == "state.partial=ab state=good");
}

TEST_CASE("A directory that cannot be copied whole leaves the one of its name as it was") {
  ClosingJob job("exclude=/tmp/");
  job.pfs.put("out/last/a", "old");
  job.pfs.put("out/last/b", "old");
  job.make_directory(0, "tmp");
  job.save(0, "tmp/a", "new");
  job.save(0, "tmp/b", std::string(2 * kMiB, 'n'));
  job.storage.largest_file = kMiB;
  job.rename(0, "tmp", "last");
  job.clock.pass(500ms);
  CHECK(job.views.back() == "last/a=old last/b=old");
  job.storage.largest_file = UINT64_MAX;
  CHECK(job.drain().failure.empty());
  CHECK(job.views.back() == "last/a=new last/b=nnnnnnnn");
}

TEST_CASE("A version that waits for stalled storage never costs the job its room") {
  ClosingJob job;
  job.stall();
  job.save(0, "data", std::string(10 * kMiB, '1'));
  job.save(0, "data", std::string(10 * kMiB, '2'));
  job.go_on();
  CHECK(job.views == Views{"", "data=22222222"});
}

TEST_CASE("After a failure or the leader's restart it catches up, in order") {
  ClosingJob job;
  job.storage.changes_left = 0;
  job.save(1, "z-data", "1");
  job.save(0, "marker", "done");
  job.clock.pass(100ms);
  job.storage.changes_left = INT_MAX;
  SECTION("a failure") { job.clock.pass(5s); }
  SECTION("the job's end") { CHECK(job.drain().failure.empty()); }
  SECTION("a restart") {
    job.storage.changes_left = 0;
    job.run(job.node(0).drain(Location::file_system("/rescue")));
    job.storage.changes_left = INT_MAX;
    job.restart(0);
    job.node(0).staging().follow_job();
    job.clock.pass(5s);
  }
  CHECK(job.views == Views{"", "z-data=1", "marker=done z-data=1"});
}

TEST_CASE("A file that cannot drain holds back its marker, but not a rescue") {
  ClosingJob job("existing=fail");
  job.pfs.put("out/data", "theirs");
  job.save(1, "data", "1");
  job.save(0, "marker", "done");
  CHECK_THAT(job.drain().failure, Contains("existing=fail keeps it") && Contains("holds back"));
  CHECK(job.pfs.list("out") == "data");
  CHECK(job.run(job.node(0).drain(Location::file_system(job.pfs / "rescue"))).failure.empty());
  CHECK(job.pfs.list("rescue" + job.pfs / "out") == "data marker");
}

}  // namespace
}  // namespace cistern::writeback
