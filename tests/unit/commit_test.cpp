// Checkpoints from capture to backing storage, as the workers see them.
#include <filesystem>

#include "common/system/shared_memory.hpp"
#include "stage/checkpoint/destination_lock.hpp"
#include "stage/checkpoint/versions.hpp"
#include "stage/posix/posix_tree.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::checkpoint {
namespace {

using fakes::DyingTree;
using fakes::must;

/// A job with a rank on each of two nodes.
struct JobFixture : fakes::FakeBuffer {
  JobFixture()
      : FakeBuffer(2, "#BB buffer capacity=8MiB\n#BB checkpoint destination=saved keep=1") {
    storage = &make_backing_mortal();
    open();
  }

  template <class Request>
  auto ask(uint32_t rank, const Request& request, Fd passed_fd = {}) {
    Service service;
    node(rank).serve(service);
    Caller caller{.passed_fd = std::move(passed_fd)};
    const Bytes reply = run(service.handle(encode_request(request), caller));
    return must(wire::decode<Result<typename Request::Reply>>(reply));
  }

  void open() { must(ask(0, OpenSet{checkpoint_set})); }

  /// The rank's part is its number and the sequence, which is also the version unless one is given.
  void capture(uint32_t rank, uint64_t sequence, std::optional<int64_t> version = {}) {
    const std::string part = fmt::format("{}:{}", rank, sequence) + std::string(padding, ' ');
    const std::string manifest(text_of(wire::encode(Manifest{.name = "job"})));
    Fd arena = must(open_shared_memory("arena"));
    must(write_at(arena.get(), 0, bytes_of(part + manifest)));
    CapturePart request{
        {checkpoint_set, sequence, version.value_or(static_cast<int64_t>(sequence)), rank},
        2,
        {{fmt::format("part{}", rank), 0, 0, part.size()}}};
    if (rank == 0)
      request.ranges.push_back({kPendingManifestName, 0, part.size(), manifest.size()});
    must(ask(rank, request, std::move(arena)));
  }

  void save(uint64_t sequence, std::optional<int64_t> version = {}) {
    for (const uint32_t rank : {0U, 1U}) capture(rank, sequence, version);
    for (const uint32_t rank : {0U, 1U})
      REQUIRE(must(ask(rank, AwaitPart{{checkpoint_set, sequence, 0, rank}})));
    clock.pass(1s);
  }

  Outcome end_job() {
    for (const uint32_t index : {0U, 1U}) must(run(node(index).quiesce()));
    return run(node(0).drain({}));
  }

  [[nodiscard]] std::string latest() const {
    return pfs.get("saved/job/latest/part0") + " " + pfs.get("saved/job/latest/part1");
  }

  DyingTree* storage;
  CheckpointSet checkpoint_set{"job", {.destination = Location::parse(pfs / "saved"), .keep = 1}};
  size_t padding = 0;
};

TEST_CASE_METHOD(JobFixture, "A save that all ranks captured is drained with no further call") {
  capture(0, 1);
  capture(1, 1);
  CHECK(end_job().failure.empty());
  CHECK(latest() == "0:1 1:1");
  const Manifest manifest = must(parse_manifest(pfs.get("saved/job/1/manifest.json")));
  CHECK(manifest.files.at(1).checksums == std::vector{crc32c(bytes_of("1:1"))});
}

TEST_CASE_METHOD(JobFixture,
                 "Within one failure domain protection is refused, and its default warns") {
  CHECK(must(ask(0, OpenSet{checkpoint_set})).warning.empty());
  put_in_one_domain();
  CHECK_THAT(must(ask(0, OpenSet{checkpoint_set})).warning,
             Catch::Contains("in one failure domain"));
  OpenSet demanding{checkpoint_set};
  demanding.checkpoint_set.policy.protection = Protection::kMirror;
  CHECK(ask(0, demanding).code() == EINVAL);
}

TEST_CASE_METHOD(JobFixture, "A save that one rank never captured is absent, and leaves no trace") {
  save(1);
  const uint64_t one_version = used_bytes();
  capture(0, 2);
  SECTION("when the job ends") { CHECK(end_job().failure.empty()); }
  SECTION("when the next step opens the checkpoint") { open(); }
  CHECK(pfs.list("saved/job") == "1 latest");
  CHECK(must(run(node(0).buffer().list(directory_of(checkpoint_set)))) ==
        std::vector<std::string>{"1", "stream"});
  CHECK(used_bytes() < one_version + kKiB);
}

TEST_CASE_METHOD(JobFixture, "A drain that dies at any step leaves a whole version as latest") {
  save(1);
  for (int steps = 0;; ++steps) {
    const auto sequence = (2 * static_cast<uint64_t>(steps)) + 2;
    storage->changes_left = steps;
    save(sequence);
    const bool finished = storage->changes_left >= 0;
    const std::string named = std::filesystem::read_symlink(pfs / "saved/job/latest");
    CHECK(latest() == fmt::format("0:{0} 1:{0}", named));
    CHECK(parse_manifest(pfs.get("saved/job/latest/manifest.json")));

    storage->changes_left = INT_MAX;
    CHECK(must(ask(1, AwaitDrain{checkpoint_set, true})).drained);
    CHECK(latest() == fmt::format("0:{0} 1:{0}", sequence));
    save(sequence + 1);  // Retiring that was cut short is finished by the next drain.
    CHECK(pfs.list("saved/job") == fmt::format("{} latest", sequence + 1));
    if (finished) break;
  }
}

TEST_CASE_METHOD(
    JobFixture,
    "While drains fail the buffer keeps the newest version, and a new leader finds it") {
  storage->changes_left = 0;
  for (uint64_t sequence = 1; sequence <= 5; ++sequence) save(sequence);
  CHECK(must(run(node(0).buffer().list(directory_of(checkpoint_set)))) ==
        std::vector<std::string>{"5", "stream"});
  CHECK_THAT(end_job().failure, Catch::Contains("version 5 of checkpoint 'job' was not drained"));
  restart(0);
  storage->changes_left = INT_MAX;
  CHECK(end_job().failure.empty());
  CHECK(latest() == "0:5 1:5");
}

TEST_CASE_METHOD(JobFixture, "Retention deletes only what carries our manifest") {
  pfs.put("saved/job/0/thesis", "precious");
  pfs.put("saved/job/2/thesis", "precious");
  for (uint64_t sequence = 1; sequence <= 3; ++sequence) save(sequence);
  CHECK(pfs.list("saved/job") == "0 2.displaced-1 3 latest");
}

TEST_CASE_METHOD(JobFixture, "A save that finds the buffer full waits for a superseded drain") {
  padding = 900 * kKiB;  // Room for two versions, and their replicas.
  save(1);
  Signal resumed(clock);
  storage->stall = &resumed;
  save(2);
  save(3);
  for (const uint32_t rank : {0U, 1U}) capture(rank, 4);
  CHECK_FALSE(must(ask(1, AwaitPart{{checkpoint_set, 4, 0, 1}})));
  storage->stall = nullptr;
  resumed.notify_all();
  CHECK(end_job().failure.empty());
  CHECK(pfs.list("saved/job") == "4 latest");
}

TEST_CASE_METHOD(JobFixture, "A version that was changed after its save retires no older one") {
  save(1);
  checkpoint_set.policy.drain_every = 9;
  open();
  save(2);
  const auto file = must(run(node(0).buffer().open(
      join_path(directory_of(checkpoint_set), "2/part1"), stage::OpenMode::kUpdate)));
  must(run(file->write(0, bytes_of("x"))));
  CHECK_THAT(end_job().warnings.at(0),
             Catch::Contains("'part1' of") && Catch::Contains("was changed"));
  CHECK(pfs.list("saved/job") == "1 2 latest");
}

TEST_CASE_METHOD(JobFixture,
                 "A save that one rank gave up is never committed, even for lack of room") {
  save(1);
  capture(0, 2);
  must(ask(0, AwaitPart{{checkpoint_set, 2, 2, 0}}));
  const CapturePart given_up{
      .part = {checkpoint_set, 2, 2, 1}, .part_count = 2, .captured = fail(ENOSPC)};
  must(ask(1, given_up, must(open_shared_memory("arena"))));
  CHECK(ask(1, AwaitPart{given_up.part}).code() == ENOSPC);
  end_job();
  CHECK(pfs.list("saved/job") == "1 latest");
}

TEST_CASE_METHOD(JobFixture,
                 "A version that is saved again is never lost, wherever its drain dies") {
  save(1, 5);
  for (int steps = 0;; ++steps) {
    storage->changes_left = steps;
    save(static_cast<uint64_t>(steps) + 2, 5);
    const bool finished = storage->changes_left >= 0;
    storage->changes_left = INT_MAX;
    const Location directory = Location::file_system(pfs / "saved/job");
    run(stage::undo_displacement(*storage,
                                 directory));  // As the next job does when it takes the lock.
    CHECK(parse_manifest(pfs.get("saved/job/latest/manifest.json")));
    if (finished) break;
  }
}

TEST_CASE_METHOD(JobFixture, "A leader that restarts between two parts does not commit the save") {
  save(1);
  capture(0, 2);
  restart(0);
  capture(1, 2);
  CHECK(must(ask(1, AwaitPart{{checkpoint_set, 2, 0, 1}})));
  CHECK(must(ask(1, AwaitDrain{checkpoint_set})).committed_sequence == 1);
  save(3);
  CHECK(must(run(node(0).buffer().list(directory_of(checkpoint_set)))) ==
        std::vector<std::string>{"3", "stream"});
}

TEST_CASE_METHOD(JobFixture, "A question that comes during the first commit does not undo that") {
  capture(0, 1);
  REQUIRE(must(ask(0, AwaitPart{{checkpoint_set, 1, 0, 0}})));
  capture(1, 1);
  while (must(ask(0, AwaitDrain{checkpoint_set})).committed_sequence == 0) clock.pass(10us);
  CHECK(end_job().failure.empty());
  CHECK(latest() == "0:1 1:1");
}

TEST_CASE_METHOD(JobFixture, "A save that has lost a stored part is not committed") {
  save(1);
  capture(1, 2);
  REQUIRE(must(ask(1, AwaitPart{{checkpoint_set, 2, 0, 1}})));
  must(run(stage::remove_all(node(0).buffer(), pending_directory(checkpoint_set, 2))));
  capture(0, 2);
  CHECK_THAT(ask(0, AwaitPart{{checkpoint_set, 2, 0, 0}}).error().message,
             Catch::Contains("cleared away"));
  end_job();
  CHECK(latest() == "0:1 1:1");
}

TEST_CASE("A destination lock shows its job's state, and the next holder clears up after it") {
  const fakes::Scratch pfs;
  InlinePool pool;
  const auto tree = stage::make_posix_tree(pool);
  auto first = std::make_unique<stage::DestinationLock>(
      stage::Backing{*tree}, Location::file_system(pfs / "job"), "job 1");
  stage::DestinationLock second(stage::Backing{*tree}, Location::file_system(pfs / "job"), "job 2");
  CHECK(must(run_blocking(first->take(022))).empty());
  CHECK(run_blocking(second.take(022)).code() == EBUSY);
  run_blocking(first->announce(stage::DestinationLock::State::kDraining));
  CHECK(run_blocking(second.take(022)).code() == EAGAIN);
  run_blocking(first->announce(stage::DestinationLock::State::kHeld));
  CHECK(run_blocking(second.take(022)).code() == ECANCELED);

  pfs.put("job/.cistern-1/half", "");
  first.reset();
  CHECK_THAT(must(run_blocking(second.take(022))),
             Catch::StartsWith("job 1 did not finish draining"));
  run_blocking(second.release());
  CHECK(pfs.list("job").empty());
}

TEST_CASE_METHOD(JobFixture,
                 "An old version that cannot be deleted is a warning, and blocks nothing") {
  save(1);
  pfs.put("saved/job/1/busy", "");
  storage->stuck = "busy";
  save(2);
  save(3);
  const Outcome outcome = end_job();
  CHECK(outcome.failure.empty());
  CHECK_THAT(outcome.warnings.at(0), Catch::Contains("an old version stays"));
  CHECK(pfs.list("saved/job") == ".cistern-retired-1 3 latest");
}

TEST_CASE_METHOD(JobFixture, "Retention leaves a version that its owner has made read-only") {
  save(1);
  std::filesystem::permissions(pfs / "saved/job/1", std::filesystem::perms{0555});
  save(2);
  save(3);
  CHECK(pfs.list("saved/job") == "1 3 latest");
  std::filesystem::permissions(pfs / "saved/job/1", std::filesystem::perms{0755});
}

TEST_CASE_METHOD(JobFixture, "A late drain deletes neither its own version nor a later job's") {
  pfs.put("saved/job/3/manifest.json",
          format_manifest({.name = "job", .version = 3, .sequence = 9}));
  save(1, 7);
  CHECK(pfs.list("saved/job") == "3 7 latest");
  CHECK(std::filesystem::read_symlink(pfs / "saved/job/latest") == "3");
}

TEST_CASE_METHOD(JobFixture, "A late drain does not displace what a later job has saved") {
  pfs.put("saved/job/7/manifest.json",
          format_manifest({.name = "job", .version = 7, .sequence = 9}));
  save(1, 7);
  CHECK(must(parse_manifest(pfs.get("saved/job/latest/manifest.json"))).sequence == 9);
  CHECK(pfs.get("saved/job/7.displaced-1/part1") == "1:1");
}

}  // namespace
}  // namespace cistern::checkpoint
