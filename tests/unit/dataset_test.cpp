// A dataset's index and bytes, on three nodes, from one job to the next.
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "bbd/worker/cache/dataset/volume_registry.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::dataset {
namespace {

using Catch::Contains;
using fakes::must;
using fakes::pattern;
namespace files = std::filesystem;

constexpr uint32_t kNodes = 3;

struct Site {
  Site() {
    for (uint32_t index = 0; index < 300; ++index)
      put(fmt::format("{}/{}", index % 7, index), pattern(size_t{index} * 331, index));
    put("large", pattern((21 * kMiB) + 5, 1));
  }
  void put(const std::string& name, const std::string& bytes) {
    disk.put("data/" + name, contents[name] = bytes);
  }
  [[nodiscard]] uint64_t bytes() const {
    uint64_t total = 0;
    for (const auto& entry : contents) total += entry.second.size();
    return total;
  }
  [[nodiscard]] std::vector<files::path> packs() const {
    std::vector<files::path> found;
    for (const auto& entry : files::recursive_directory_iterator(disk / "")) {
      if (entry.path().filename().string().starts_with("pack-")) found.push_back(entry);
    }
    return found;
  }
  void drop_packs_from_memory() const {
    for (const files::path& pack : packs()) {
      const Fd file = must(open_file(pack, O_RDONLY));
      REQUIRE(::fsync(file.get()) == 0);
      REQUIRE(::posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED) == 0);
    }
  }

  fakes::Scratch disk;
  std::map<std::string, std::string> contents;
  uint64_t capacity_bytes = kGiB;
};

class DatasetJob : public fakes::FakeBuffer {
 public:
  explicit DatasetJob(const Site& site, StagingLimits limits = {})
      : FakeBuffer(kNodes, "#BB dataset name=d source=" + site.disk / "data"), site_(site) {
    staging_limits = limits;
    if (limits.streams) make_backing_mortal();
    for (uint32_t index = 0; index < kNodes; ++index) open(index);
    outcome = run(volumes[0]->attach());
  }
  DatasetJob(const DatasetJob&) = delete;
  DatasetJob& operator=(const DatasetJob&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): a clock that cannot run should end the tests.
  ~DatasetJob() { clock.pass(10s); }

  void open(uint32_t index) {
    volumes[index] = &libraries_.emplace_back(node(index).rpc().service())
                          .add({node(index).staging().context(), clock, node(index).rpc(),
                                assignments_.emplace_back(assignment(index)), 0,
                                std::bind_front(&DatasetJob::open_directory, this, index)});
    volumes[index]->set_source(*backing, Location::file_system(site_.disk / "data"));
  }

  Result<std::string> read(uint32_t on, const std::string& path) {
    const Index& index = volumes[on]->index();
    ItemId id = 0;
    for (const std::string_view name : split(path, '/')) {
      const std::optional<ItemId> found = index.find(id, name);
      if (!found) return fail(ENOENT);
      id = *found;
    }
    std::string text(index.items[id].size, '\0');
    TRY(run(volumes[on]->read(index.items[id].start, std::as_writable_bytes(std::span(text)))));
    return text;
  }
  bool has_everything(uint32_t on) {
    return std::ranges::all_of(site_.contents, [&](const auto& file) {
      return must(read(on, file.first)) == file.second;
    });
  }
  uint64_t bytes_staged() {
    clock.pass(10s);
    uint64_t bytes = 0;
    for (const Volume* volume : volumes) bytes += volume->bytes_staged();
    return bytes;
  }

  std::array<Volume*, kNodes> volumes{};
  Outcome outcome;

 private:
  Async<std::pair<CacheDirectoryGrant, Fd>> open_directory(uint32_t index,
                                                           CacheDirectoryRequest spec) {
    const std::string device = site_.disk / fmt::format("n{}", index);
    must(make_directories(device));
    co_return DatasetCache({device, site_.capacity_bytes})
        .open_directory({::getuid(), ::getgid()}, assignment(index).plan.volumes.at(0), spec);
  }

  const Site& site_;
  std::deque<Assignment> assignments_;
  std::deque<VolumeRegistry> libraries_;
};

TEST_CASE("A dataset leaves its source once, copied or spread, and the next job finds it warm") {
  Site site;
  const bool fits = GENERATE(true, false);
  if (!fits) site.capacity_bytes = site.bytes() - 1;
  for (const uint64_t expected : {site.bytes(), uint64_t{0}}) {
    DatasetJob job(site);
    REQUIRE(job.outcome.failure.empty());
    CHECK(job.outcome.warnings.empty());
    for (uint32_t on = 0; on < kNodes; ++on) CHECK(job.has_everything(on));
    CHECK(job.bytes_staged() == expected);
    CHECK(job.read(1, "0/absent").code() == ENOENT);
    CHECK((job.node(1).usage().fetched_bytes > kMiB) == (!fits || expected > 0));
  }
}

TEST_CASE("A dataset's reads of its source wait for the job's streams") {
  Site site;
  site.capacity_bytes = kPackChunkBytes;
  DatasetJob job(site, {.streams = 1});
  job.clock.pass(10s);
  stage::StreamSlot only =
      job.run(job.node(1).staging().context().copy_pool.take_stream(stage::Purpose::kFetch));
  const Instant asked = job.clock.now();
  SECTION("until one is given back") {
    job.clock.after(5s, [&] { only.reset(); });
  }
  SECTION("or its holder falls silent") {
    job.clock.after(5s, [&] { job.transport(1).close(); });
  }
  CHECK((must(job.read(2, "large")) == site.contents.at("large")));
  CHECK(job.clock.now() - asked >= 5s);
}

TEST_CASE("A node that is new to a dataset gets it from one that has it") {
  const Site site;
  CHECK(DatasetJob(site).bytes_staged() == site.bytes());
  for (const char* node : {"n0", "n2"}) files::remove_all(site.disk / node);
  DatasetJob job(site);
  CHECK(job.has_everything(0));
  CHECK(job.bytes_staged() == 0);
}

TEST_CASE("A dataset that fits nowhere is read from its source, with a warning") {
  Site site;
  site.capacity_bytes = kPackChunkBytes;
  DatasetJob job(site);
  CHECK_THAT(job.outcome.warnings.at(0), Contains("dataset d: the job's nodes have no room"));
  CHECK(job.has_everything(2));
}

TEST_CASE("The next job sees any change to a dataset's source") {
  Site site;
  DatasetJob(site).bytes_staged();
  const std::string path = site.disk / "data/1/1";
  const auto time = files::last_write_time(path);
  SECTION("another file of the same size and time") {
    site.put("1/1", pattern(331, 99));
    files::last_write_time(path, time);
  }
  SECTION("other bytes in the same file") {
    site.disk.rewrite_in_secret("data/1/1", site.contents["1/1"] = pattern(331, 99));
  }
  SECTION("a new file") { site.put("0/new", "x"); }
  DatasetJob job(site);
  CHECK(job.has_everything(1));
  CHECK(site.packs().size() == kNodes);
}

TEST_CASE("A file that changes under a job is an error, and its neighbours are still read") {
  Site site;
  site.capacity_bytes = GENERATE(kGiB, uint64_t{1});
  DatasetJob job(site);
  job.bytes_staged();
  for (const files::path& pack : site.packs()) files::resize_file(pack, 0);
  site.disk.rewrite_in_secret("data/1/8", "newer");
  CHECK_THAT(job.read(2, "1/8").error().message, Contains("1/8' has been changed or removed"));
  CHECK(must(job.read(2, "1/85")) == site.contents["1/85"]);
}

TEST_CASE("Damaged bytes of a dataset are read again, and never served") {
  const Site site;
  DatasetJob(site).bytes_staged();
  for (const files::path& pack : site.packs())
    std::fstream(pack).seekp(static_cast<std::streamoff>(3 * kMiB)) << "damage";
  if (GENERATE(false, true)) site.drop_packs_from_memory();
  DatasetJob job(site);
  for (uint32_t on = 0; on < kNodes; ++on) CHECK(job.has_everything(on));
}

TEST_CASE("A dataset that has left the page cache is read from the device, not its source") {
  const Site site;
  DatasetJob(site).bytes_staged();
  site.drop_packs_from_memory();
  DatasetJob job(site);
  CHECK(job.has_everything(0));
  CHECK(job.bytes_staged() == 0);
  CHECK(job.node(0).usage().fetched_bytes < kMiB);
}

TEST_CASE("A restarted worker serves the dataset as the job first saw it") {
  const Site site;
  DatasetJob job(site);
  job.bytes_staged();
  site.disk.put("data/later", "x");
  const auto index = GENERATE(0U, 2U);
  job.restart(index);
  job.open(index);
  must(job.run(job.volumes[index]->resume()));
  CHECK(job.has_everything(index));
  CHECK(job.read(index, "later").code() == ENOENT);
}

TEST_CASE("A job whose workers have all been restarted gets no other version of its dataset") {
  const Site site;
  DatasetJob job(site);
  job.bytes_staged();
  site.disk.put("data/later", "x");
  for (uint32_t index = 0; index < kNodes; ++index) job.restart(index);
  job.open(1);
  CHECK(job.run(job.volumes[1]->resume()).code() == ESTALE);
}

TEST_CASE("A restarted worker that cannot check its dataset's version does not serve it") {
  const Site site;
  DatasetJob job(site);
  job.bytes_staged();
  site.disk.put("data/later", "x");
  for (uint32_t index = 0; index < kNodes; ++index) job.restart(index);
  job.open(1);
  job.network.loses = [](NodeId to, ByteView) { return to == kLeader; };
  CHECK(job.run(job.volumes[1]->resume()).code() == EIO);
}

TEST_CASE("A dataset whose source is no directory fails its job by name") {
  const Site site;
  files::remove_all(site.disk / "data");
  CHECK_THAT(DatasetJob(site).outcome.failure, Contains("line 1: dataset d: cannot find"));
  site.disk.put("data", "");
  CHECK_THAT(DatasetJob(site).outcome.failure, Contains("is no directory"));
}

}  // namespace
}  // namespace cistern::dataset
