// stage_in mode=lazy.
#include <filesystem>
#include <fstream>

#include "tests/catch.hpp"
#include "tests/fakes/lazy_job.hpp"

namespace cistern::lazy::stage_ins {
namespace {

using Catch::Contains;
using fakes::LazyJob;
using fakes::must;
using fakes::pattern;

std::string lazily(const std::string& more = "", const char* buffer = "capacity=48MiB") {
  return fmt::format("#BB buffer {}\n#BB stage_in source=in destination=$BB_JOB mode=lazy\n{}",
                     buffer, more);
}

Task<> read_into(LazyJob& job, uint32_t on, InodeId inode, std::string& text) {
  must(co_await job.node(on).contents().read(inode, 0, std::as_writable_bytes(std::span(text))));
}

TEST_CASE("A lazy job starts with names alone, and the rest comes behind it") {
  LazyJob job(lazily("", GENERATE("capacity=48MiB", "capacity=48MiB protection=mirror")));
  const std::string large = pattern((5 * kMiB) + 1, 1);
  job.pfs.put("in/large", large);
  job.pfs.put("in/empty", "");
  for (int index = 0; index < 300; ++index) job.pfs.put(fmt::format("in/d/{}", index), "abc");
  REQUIRE(job.stage_in().empty());
  CHECK(job.used_bytes() == 0);
  CHECK(must(job.read(1, "large", 4 * kMiB, 9)) == large.substr(4 * kMiB, 9));
  CHECK(job.bytes_staged_in() == kMiB);

  job.start();
  job.clock.pass(10s);
  CHECK(job.bytes_staged_in() == large.size() + 900);
  std::filesystem::remove_all(job.pfs / "in");
  CHECK((must(job.read(2, "large")) == large));
  CHECK(must(job.read(0, "d/299")) == "abc");
  CHECK(job.drain().warnings.empty());
}

TEST_CASE("Each byte leaves backing storage once, however many want it at the same moment") {
  LazyJob job(lazily());
  const std::string bytes = pattern(9 * kMiB, 2);
  job.pfs.put("in/file", bytes);
  REQUIRE(job.stage_in().empty());
  std::vector texts(6, std::string(bytes.size(), '\0'));
  const InodeId inode = job.inode_of("file");
  Gate readers(job.clock);
  job.start();
  for (uint32_t index = 0; index < texts.size(); ++index)
    readers.spawn(read_into(job, index % 3, inode, texts[index]));
  job.run(readers.join());
  for (const std::string& text : texts) CHECK((text == bytes));
  CHECK(job.bytes_staged_in() == bytes.size());
  CHECK(job.used_bytes() == bytes.size());
}

TEST_CASE("A read goes ahead of the rest, at the site's rate") {
  LazyJob job(lazily());
  job.staging_limits = {.bytes_per_second = kMiB, .streams = 1};
  job.make_backing_mortal();
  for (int index = 0; index < 30; ++index)
    job.pfs.put(fmt::format("in/{}/file", index), std::string(kMiB, 'x'));
  REQUIRE(job.stage_in().empty());
  job.start();
  job.clock.pass(1500ms);
  const Instant asked = job.clock.now();
  CHECK(must(job.read(2, "9/file", 0, 1)) == "x");
  CHECK(job.clock.now() - asked <= 1100ms);
  CHECK(job.bytes_staged_in() <= 4 * kMiB);
}

TEST_CASE("Lazy reads on all nodes keep to the limits on streams") {
  LazyJob job(lazily());
  job.staging_limits = GENERATE(StagingLimits{.streams = 2}, StagingLimits{.is_shared = true});
  fakes::DyingTree& storage = job.make_backing_mortal();
  job.node(0).staging().limiter().set_grant_source(
      [](bool) -> Async<StagingGrant> { co_return StagingGrant{kGiB, 2, 1}; });
  const std::string bytes = pattern(3 * kMiB, 2);
  std::vector texts(9, std::string(bytes.size(), '\0'));
  for (size_t index = 0; index < texts.size(); ++index)
    job.pfs.put(fmt::format("in/{}", index), bytes);
  REQUIRE(job.stage_in().empty());
  Signal stall(job.clock);
  storage.stall = &stall;
  Gate readers(job.clock);
  for (uint32_t index = 0; index < texts.size(); ++index)
    readers.spawn(read_into(job, index % 3, job.inode_of(std::to_string(index)), texts[index]));
  job.clock.pass(1min);
  CHECK(storage.stalled == 2);
  std::exchange(storage.stall, nullptr)->notify_all();
  job.run(readers.join());
  for (const std::string& text : texts) CHECK((text == bytes));
}

TEST_CASE("A source that has changed gives an error, never other bytes, and the job is told") {
  LazyJob job(lazily());
  const std::string old = pattern(3 * kMiB, 3);
  job.pfs.put("in/large", old);
  job.pfs.put("in/small", "old");
  job.pfs.put("in/gone", "old");
  REQUIRE(job.stage_in().empty());
  must(job.read(0, "large", 0, 1));
  job.pfs.rewrite_in_secret("in/large", "new");
  job.pfs.rewrite_in_secret("in/small", "new");
  std::filesystem::remove(job.pfs / "in/gone");
  for (const char* name : {"large", "small", "gone"}) CHECK(job.read(1, name).code() == EIO);
  CHECK(must(job.read(1, "large", 0, 9)) == old.substr(0, 9));
  CHECK(job.write(1, "large", "x").code() == EIO);
  const Outcome outcome = job.drain();
  CHECK(outcome.warnings.size() == 3);
  CHECK_THAT(outcome.warnings.at(0), Contains("in/large' was changed or removed before"));
}

TEST_CASE("A lazy file can be changed as any other, and a truncation reads only what stays") {
  LazyJob job(lazily("#BB stage_out source=$BB_JOB destination=in"));
  std::string bytes = pattern(4 * kMiB, 5);
  for (const char* name : {"in/written", "in/cut", "in/emptied", "in/untouched"})
    job.pfs.put(name, bytes);
  REQUIRE(job.stage_in().empty());
  job.truncate("emptied", 0);
  job.truncate("cut", 7);
  CHECK(job.bytes_staged_in() == kMiB);
  must(job.write(2, "written", "new", kMiB));
  REQUIRE(job.drain().failure.empty());
  CHECK(job.bytes_staged_in() == 5 * kMiB);
  CHECK(job.pfs.get("in/emptied").empty());
  CHECK(job.pfs.get("in/cut") == bytes.substr(0, 7));
  CHECK((job.pfs.get("in/written") == bytes.replace(kMiB, 3, "new")));
}

TEST_CASE("A stage-out keeps what it replaces for a file that has yet to read it") {
  LazyJob job(lazily("#BB stage_out source=$BB_JOB destination=in"));
  const std::string old = pattern(GENERATE(size_t{9}, 3 * kMiB), 6);
  job.pfs.put("in/a", old);
  REQUIRE(job.stage_in().empty());
  job.rename("a", "z");
  must(job.write(1, "a", "new"));
  REQUIRE(job.drain().failure.empty());
  CHECK(job.pfs.get("in/a") == "new");
  CHECK((job.pfs.get("in/z") == old));
}

TEST_CASE("Lazy files keep their holes and links, and outlast a restart") {
  LazyJob job(lazily());
  job.pfs.put("in/holey", "head");
  std::fstream(job.pfs / "in/holey").seekp(8 * kGiB) << "tail";
  job.pfs.put("in/one", "shared");
  std::filesystem::create_hard_link(job.pfs / "in/one", job.pfs / "in/two");
  REQUIRE(job.stage_in().empty());
  for (uint32_t index = 0; index < 3; ++index) job.restart(index);
  job.start();
  job.clock.pass(10s);
  CHECK(job.used_bytes() < kMiB);
  CHECK(must(job.read(1, "holey", (8 * kGiB) - 1, 9)) == std::string("\0tail", 5));
  CHECK(job.inode_of("one") == job.inode_of("two"));
  CHECK(must(job.read(2, "two")) == "shared");
}

TEST_CASE("A lazy input that cannot fit is refused, and one that loses its room is still read") {
  LazyJob job(lazily("", "capacity=6MiB"));
  const std::string bytes = pattern(4 * kMiB, 7);
  job.pfs.put("in/file", bytes);
  SECTION("too large") {
    job.pfs.put("in/more", bytes);
    CHECK_THAT(job.stage_in(), Contains("No space left in the buffer for 8 MiB"));
  }
  SECTION("the job's output takes its room") {
    REQUIRE(job.stage_in().empty());
    must(job.write(0, "output", std::string(5 * kMiB, 'x')));
    job.start();
    CHECK((must(job.read(1, "file")) == bytes));
    job.remove("output");
    job.clock.pass(120s);
    CHECK(job.used_bytes() == bytes.size());
  }
}

}  // namespace
}  // namespace cistern::lazy::stage_ins
