// Bytes that the buffer has lost, and that their source still has.
#include <filesystem>

#include "tests/catch.hpp"
#include "tests/fakes/lazy_job.hpp"

namespace cistern::lazy::refetches {
namespace {

using Catch::Contains;
using fakes::must;
using fakes::pattern;

constexpr const char* kStaged = "capacity=48MiB\n#BB stage_in source=in destination=$BB_JOB";
constexpr const char* kLazy =
    "capacity=48MiB\n#BB stage_in source=in destination=$BB_JOB mode=lazy";
constexpr const char* kCached = "capacity=48MiB type=cache pfs=in";

/// All of its input is in the buffer.
struct LoadedJob : fakes::LazyJob {
  explicit LoadedJob(const std::string& keys) : LazyJob("#BB buffer " + keys) {
    for (uint32_t index = 0; index < 9; ++index)
      input[fmt::format("{}/file", index)] = pattern(index % 2 == 0 ? 999 : kMiB + 1, index);
    for (const auto& [name, bytes] : input) pfs.put("in/" + name, bytes);
    REQUIRE(stage_in().empty());
    start();
    REQUIRE(reads_its_input());
    clock.pass(10s);
  }

  bool reads_its_input() {
    uint32_t reads = 0;
    return std::ranges::all_of(input, [&](const auto& file) {
      return must(read(reads++ % 3, file.first)) == file.second;
    });
  }
  void damage_all_blocks() {
    for (uint32_t index = 0; index < 3; ++index) {
      for (const auto& segment : disk(index).named("segment-"))
        std::ranges::fill(segment->now, std::byte{0});
    }
  }
  uint32_t primary_of(const std::string& name) {
    return raw(run(tree().primary_at(Location::parse(in_job(name)), 0)).value_or(NodeId{9}));
  }

  std::map<std::string, std::string> input;
};

TEST_CASE("Damaged input is fetched again, and kept") {
  LoadedJob job(GENERATE(kStaged, kLazy, kCached));
  const uint64_t used = job.used_bytes();
  job.damage_all_blocks();
  for (int round = 0; round < 2;
       ++round) {  // The fetched bytes may be appended to a damaged block.
    CHECK(job.reads_its_input());
    job.clock.pass(10s);
  }
  CHECK(job.used_bytes() == used);
  std::filesystem::remove_all(job.pfs / "in");
  CHECK(job.reads_its_input());
}

TEST_CASE("Input that lay on a lost node can be read, and written to") {
  LoadedJob job(GENERATE(kStaged, kLazy, kCached));
  job.lose(job.primary_of("1/file"));
  must(job.write(0, "1/file", "new", 5));
  job.input["1/file"].replace(5, 3, "new");
  CHECK(job.reads_its_input());
  CHECK(job.drain().warnings.empty());
}

TEST_CASE("Lost bytes are an error if the job or somebody else has changed the file") {
  LoadedJob job(GENERATE(kStaged, kLazy, kCached));
  must(job.write(0, "1/file", "new"));
  job.pfs.rewrite_in_secret("in/0/file", "newer");
  job.damage_all_blocks();
  CHECK(job.read(1, "1/file").code() == EIO);
  CHECK(job.read(1, "0/file").code() == EIO);
  job.remove("1");
  CHECK_THAT(job.drain().warnings.at(0), Contains("in/0/file' was changed or removed"));
}

TEST_CASE("Input whose changes a crash has taken is fetched again") {
  LoadedJob job(GENERATE(kStaged, kLazy, kCached));
  const uint32_t primary = job.primary_of("1/file");
  if (GENERATE(false, true)) job.truncate("1/file", 0);
  must(job.write(primary, "1/file", "new", 5));
  const metadata::Sync journals;
  must(job.run(job.node(0).rpc().call_all(journals)));
  job.cut_power(primary);
  job.start();
  CHECK(job.reads_its_input());
  CHECK(job.drain().failure == "");
  CHECK((job.pfs.get("in/1/file") == job.input["1/file"]));
}

TEST_CASE("A change to input that an earlier crash has torn stays, and the rest is fetched again") {
  LoadedJob job(GENERATE(kLazy, kCached));
  const uint32_t primary = job.primary_of("1/file");
  const metadata::Sync journals;
  must(job.run(job.node(0).rpc().call_all(journals)));
  job.cut_power(primary);
  job.start();
  for (const auto& segment : job.disk(primary).named("segment-"))
    std::ranges::fill(segment->now, std::byte{0});
  must(job.write((primary + 1) % 3, "1/file", "new", 5));
  job.input["1/file"].replace(5, 3, "new");
  CHECK(job.reads_its_input());
}

TEST_CASE("A stage-out keeps what it replaces for a file that has lost its own copy") {
  LoadedJob job(GENERATE(kStaged, kLazy) +
                std::string("\n#BB stage_out source=$BB_JOB destination=in"));
  job.rename("1/file", "z");
  job.lose(job.primary_of("z"));
  must(job.write(0, "1/file", "new"));
  REQUIRE(job.drain().failure == "");
  CHECK(job.pfs.get("in/1/file") == "new");
  CHECK((job.pfs.get("in/z") == job.input["1/file"]));
}

}  // namespace
}  // namespace cistern::lazy::refetches
