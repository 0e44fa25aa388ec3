// Stage-in and stage-out between the fake buffer and a real directory.
#include <filesystem>

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::stage {
namespace {

using Catch::Contains;
using fakes::FakeBuffer;
using fakes::must;

std::string with_buffer(const std::string& directives) {
  return "#BB buffer capacity=8MiB\n" + directives;
}

TEST_CASE("Stage-in spreads files and directories over all workers") {
  FakeBuffer buffer(4, with_buffer("#BB stage_in source=in destination=$BB_JOB/a/b"));
  for (int i = 0; i < 8; ++i) buffer.pfs.put(fmt::format("in/{}/file", i), std::to_string(i));
  CHECK(buffer.run(buffer.node(0).staging().stage_in()).failure.empty());
  for (uint32_t node = 0; node < 4; ++node) CHECK(buffer.node(node).usage().staged_in.bytes == 2);
  CHECK(must(buffer.get(2, "$BB_JOB/a/b/7/file")) == "7");
}

TEST_CASE("A file is drained by the worker that holds it") {
  FakeBuffer buffer(4, with_buffer("#BB stage_out source=$BB_JOB/file destination=out"));
  buffer.put(2, "$BB_JOB/file", "contents");
  CHECK(buffer.run(buffer.node(0).drain({})).failure.empty());
  CHECK(buffer.node(2).usage().drained.bytes == 8);
  CHECK(buffer.pfs.get("out") == "contents");
}

TEST_CASE("Stage-out deletes nothing, and does not copy an unchanged file back") {
  FakeBuffer buffer(2, with_buffer("#BB stage_in source=data destination=$BB_JOB\n"
                                   "#BB stage_out source=$BB_JOB destination=data"));
  for (const char* name : {"data/changed", "data/removed", "data/untouched"})
    buffer.pfs.put(name, "old");
  REQUIRE(buffer.run(buffer.node(0).staging().stage_in()).failure.empty());

  // A change counts even if it leaves the size and the time as they were.
  FileSystem& tree = buffer.node(1).buffer();
  Info before = must(buffer.run(tree.stat(Location::parse("$BB_JOB/changed"), Links::kKeep)));
  const auto file =
      must(buffer.run(tree.open(Location::parse("$BB_JOB/changed"), OpenMode::kUpdate)));
  must(buffer.run(file->write(0, bytes_of("new"))));
  before.origin = 0;
  must(buffer.run(tree.set_attributes(Location::parse("$BB_JOB/changed"), before)));
  must(buffer.run(tree.remove(Location::parse("$BB_JOB/removed"))));
  buffer.pfs.put("data/untouched", "edited meanwhile");

  CHECK(buffer.run(buffer.node(0).drain({})).failure.empty());
  CHECK(buffer.pfs.list("data") == "changed removed untouched");
  CHECK(buffer.pfs.get("data/changed") == "new");
  CHECK(buffer.pfs.get("data/untouched") == "edited meanwhile");
}

TEST_CASE("Stage-out saves what it can, names what it cannot, and leaves no temporary file") {
  FakeBuffer buffer(2, with_buffer("#BB stage_out source=$BB_JOB destination=out"));
  buffer.put(0, "$BB_JOB/a", "1");
  buffer.put(1, "$BB_JOB/b", "2");
  buffer.pfs.put("out/a/in-the-way", "");
  CHECK_THAT(buffer.run(buffer.node(0).drain({})).failure,
             Contains("line 2: stage_out: copying '$BB_JOB/a'"));
  CHECK(buffer.pfs.list("out") == "a b");
}

TEST_CASE("A source that is a link is followed, as far as the buffer's edge") {
  FakeBuffer buffer(2, with_buffer("#BB stage_out source=$BB_JOB/d/latest destination=out"));
  buffer.put(1, "$BB_JOB/d/e/file", "contents");
  const auto [target, inside] = GENERATE(table<const char*, bool>({{"e/file", true},
                                                                   {"../d/./e/file", true},
                                                                   {"/mount/d/e/file", true},
                                                                   {"../../x", false},
                                                                   {"/etc/hosts", false}}));
  must(buffer.run(
      buffer.node(0).buffer().make_symlink(target, Location::parse("$BB_JOB/d/latest"))));
  const Outcome outcome = buffer.run(buffer.node(0).drain({}));
  if (inside) {
    CHECK(buffer.pfs.get("out") == "contents");
  } else {
    CHECK_THAT(outcome.failure, Contains("a link leads out of the buffer"));
  }
}

TEST_CASE("An unchanged file is known under any spelling of where it came from") {
  FakeBuffer buffer(2, with_buffer("#BB stage_in source=alias destination=$BB_JOB\n"
                                   "#BB stage_out source=$BB_JOB destination=data"));
  buffer.pfs.put("data/file", "old");
  std::filesystem::create_symlink("data", buffer.pfs / "alias");
  REQUIRE(buffer.run(buffer.node(0).staging().stage_in()).failure.empty());
  buffer.pfs.put("data/file", "edited meanwhile");
  CHECK(buffer.run(buffer.node(0).drain({})).failure.empty());
  CHECK(buffer.pfs.get("data/file") == "edited meanwhile");
}

TEST_CASE("A link that is staged out takes the place of neither its target nor other data") {
  FakeBuffer buffer(2, with_buffer("#BB stage_out source=$BB_JOB destination=out"));
  buffer.pfs.put("out/input", "precious");
  buffer.pfs.put("out/other", "precious too");
  std::filesystem::create_symlink("input", buffer.pfs / "out/alias");
  std::filesystem::create_symlink("input", buffer.pfs / "out/latest");
  FileSystem& tree = buffer.node(0).buffer();
  must(buffer.run(tree.make_symlink(buffer.pfs / "out/input", Location::parse("$BB_JOB/input"))));
  must(buffer.run(tree.make_symlink(buffer.pfs / "out/alias", Location::parse("$BB_JOB/alias"))));
  must(buffer.run(tree.make_symlink("elsewhere", Location::parse("$BB_JOB/other"))));
  must(buffer.run(tree.make_symlink("other", Location::parse("$BB_JOB/latest"))));

  const Outcome outcome = buffer.run(buffer.node(0).drain({}));
  CHECK(outcome.failure.empty());
  CHECK(buffer.pfs.get("out/input") == "precious");
  CHECK(buffer.pfs.get("out/alias") == "precious");
  CHECK(buffer.pfs.get("out/latest") == "precious too");
  REQUIRE(outcome.warnings.size() == 1);
  CHECK_THAT(outcome.warnings.front(), Contains("the link '$BB_JOB/other' would replace"));
}

TEST_CASE("A retry does not repeat a directive that has succeeded") {
  FakeBuffer buffer(2, with_buffer("#BB stage_out source=$BB_JOB/a destination=a\n"
                                   "#BB stage_out source=$BB_JOB/b destination=blocked/b"));
  buffer.put(0, "$BB_JOB/a", "1");
  buffer.put(1, "$BB_JOB/b", "2");
  buffer.pfs.put("blocked", "");
  REQUIRE_FALSE(buffer.run(buffer.node(0).drain({})).failure.empty());
  buffer.pfs.put("a", "a later job's");
  std::filesystem::remove(buffer.pfs / "blocked");
  buffer.restart(0);
  CHECK(buffer.run(buffer.node(0).drain({})).failure.empty());
  CHECK(buffer.pfs.get("a") == "a later job's");
  CHECK(buffer.pfs.get("blocked/b") == "2");
}

TEST_CASE("A missing source fails, warns or is skipped as its directive says") {
  FakeBuffer buffer(1, with_buffer("#BB stage_out source=$BB_JOB/a destination=a missing=fail\n"
                                   "#BB stage_out source=$BB_JOB/b destination=b\n"
                                   "#BB stage_out source=$BB_JOB/c destination=c missing=skip"));
  const Outcome outcome = buffer.run(buffer.node(0).drain({}));
  CHECK_THAT(outcome.failure, Catch::StartsWith("line 2: ") && !Contains("\n"));
  CHECK(outcome.warnings ==
        std::vector<std::string>{"line 3: stage_out: the source '$BB_JOB/b' does not exist"});
}

}  // namespace
}  // namespace cistern::stage
