// Replicas and parity: where they go, what they cost, and what they repair. tests/sim loses nodes.

#include "bbd/coordinator/lifecycle/failover.hpp"
#include "bbd/coordinator/lifecycle/lifecycle.hpp"
#include "bbd/coordinator/lifecycle/membership.hpp"
#include "bbd/worker/replication/erasure.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::replication {
namespace {

using fakes::must;
using fakes::pattern;

Bytes solve(const std::map<uint32_t, Bytes>& known, uint32_t wanted) {
  std::vector<uint32_t> sources;
  sources.reserve(known.size());
  for (const auto& entry : known) sources.push_back(entry.first);
  const Solver solver(sources, wanted);
  Bytes sum(1001);
  for (const auto& [unit, bytes] : known) solver.add(unit, bytes, sum);
  return sum;
}

TEST_CASE("Any two lost units of a stripe are solved from the others") {
  constexpr uint32_t kData = 5;
  std::map<uint32_t, Bytes> data;
  for (uint32_t unit = 0; unit < kData; ++unit)
    data[unit] = copy_of(bytes_of(pattern(1001 - (unit * 245), unit)));
  std::map<uint32_t, Bytes> all = data;
  for (const uint32_t unit : {kData, kData + 1}) all[unit] = solve(data, unit);
  for (uint32_t first = 0; first < kData + 2; ++first) {
    for (uint32_t second = 0; second < first; ++second) {
      std::map<uint32_t, Bytes> known = all;
      known.erase(first);
      known.erase(second);
      Bytes padded = all[second];
      padded.resize(1001);
      CHECK((solve(known, second) == padded));
    }
  }
}

TEST_CASE("Replicas and parity go to other failure domains, and evenly") {
  Job job;
  for (int node = 0; node < 6; ++node) job.nodes.push_back({std::to_string(node), {}});
  coordinator::Record record = coordinator::new_record(job, {});
  for (uint8_t node = 0; node < 6; ++node) {
    record.nodes[node] = {.worker = WorkerReport{.address = {std::byte{node}}},
                          .failure_domain = fmt::format("rack{}", node / 2)};
  }
  coordinator::update_membership(record);
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  std::set<NodeId> holders;
  std::vector<std::vector<store::Extent>> unstriped;
  for (uint32_t node = 0; node < 6; ++node) {
    CHECK(raw(members[node].replica_set.at(0)) / 2 != node / 2);
    holders.insert(members[node].replica_set.at(0));
    unstriped.emplace_back(4, store::Extent{issue_id<SegmentId>(NodeId{node}, 1), 0, 100});
  }
  CHECK(holders.size() == 6);
  const std::vector<Stripe> stripes = plan_stripes(members, unstriped, 1);
  CHECK(stripes.size() >= 11);
  for (const Stripe& stripe : stripes) {
    std::set<uint32_t> racks;
    for (uint32_t unit = 0; unit < stripe.units(); ++unit)
      racks.insert(raw(stripe.holder(unit)) / 2);
    CHECK(racks.size() == 3);
  }
  record.job.plan->losses = 3;
  CHECK_THAT(coordinator::protection_shortfall(record), Catch::Contains("in 4 failure domains"));
}

TEST_CASE("A node is not dropped while it may come back with data that the others lack") {
  Job job;
  for (int node = 0; node < 4; ++node) job.nodes.push_back({std::to_string(node), {}});
  coordinator::Record record = coordinator::new_record(job, {});
  for (uint8_t node = 0; node < 4; ++node) {
    record.nodes[node].worker = {.address = {std::byte{node}},
                                 .failover_candidates = {NodeId{(node + 1U) % 4}}};
  }
  coordinator::update_membership(record);
  const auto dropped_of = [&](const std::set<size_t>& down, const std::set<size_t>& unresponsive) {
    coordinator::choose_failover_targets(record, {.down = down, .unresponsive = unresponsive});
    coordinator::update_membership(record);
    return std::ranges::count_if(record.desired.membership.members, [](const MemberInfo& member) {
      return member.failover_target.has_value();
    });
  };
  CHECK(dropped_of({0}, {}) == 0);
  CHECK(dropped_of({0}, {0, 1}) == 0);
  SECTION("its replicas are safe") { CHECK(dropped_of({0, 2}, {0, 2}) == 2); }
  SECTION("only a job without protection is advised to get it") {
    const auto protection = GENERATE(Protection::kNone, Protection::kMirror);
    record.job.plan->protection = protection;
    CHECK(dropped_of({0}, {0}) == 1);
    const bool advised = record.warnings.at(0).find("protection=mirror") != std::string::npos;
    CHECK(advised == (protection == Protection::kNone));
  }
  SECTION("stripes span both") {
    record.job.plan->protection = Protection::kParity;
    CHECK(dropped_of({0, 2}, {0, 2}) == 0);
  }
  SECTION("it has taken over a member that has no new failover candidate yet") {
    CHECK(dropped_of({0}, {0}) == 1);
    CHECK(dropped_of({0, 1}, {0, 1}) == 1);
  }
}

TEST_CASE("Replicas leave a failing device, and its node goes once nothing lies only there") {
  Job job;
  for (int node = 0; node < 3; ++node) job.nodes.push_back({std::to_string(node), {}});
  coordinator::Record record = coordinator::new_record(job, {});
  record.desired.phase = Phase::kRunning;
  for (uint8_t node = 0; node < 3; ++node) {
    record.nodes[node].worker = {.address = {std::byte{node}},
                                 .serving = true,
                                 .failover_candidates = {NodeId{(node + 1U) % 3}}};
  }
  const std::vector<MemberInfo>& members = record.desired.membership.members;
  const auto step = [&](const std::set<size_t>& unresponsive = {}) {
    coordinator::choose_failover_targets(record, {.unresponsive = unresponsive});
    coordinator::update_membership(record);
  };
  step();
  record.nodes[1].device_failing = true;
  step();
  CHECK(members[1].retired);
  CHECK(members[0].replica_set == std::vector{NodeId{2}});
  CHECK(members[1].replica_set == std::vector{NodeId{2}, NodeId{0}});
  CHECK_FALSE(members[1].failover_target.has_value());

  record.nodes[2].device_failing = true;
  step();
  CHECK_FALSE(members[2].retired);  // Its replicas would have nowhere to go.

  record.nodes[1].worker = {.address = {std::byte{1}},
                            .serving = true,
                            .failover_candidates = {NodeId{2}},
                            .device_unwritable = true};
  step({0});
  CHECK_FALSE(members[1].failover_target.has_value());
  step();
  CHECK(members[1].failover_target == NodeId{2});
}

TEST_CASE("Scrubbing mends data and replicas that nobody reads, at its rate") {
  fakes::FakeBuffer job(2, "#BB buffer capacity_per_node=64MiB protection=mirror");
  job.put(0, "$BB_JOB/file", pattern(4 * kMiB, 1));
  job.clock.pass(10s);
  Bytes& original = job.disk(0).segments().at(0)->now;
  Bytes& replica = job.disk(1).named("copy-0-segment-").at(0)->now;
  const Bytes sound = original;
  original.at(70'000) ^= std::byte{1};
  replica.back() ^= std::byte{1};
  job.node(0).data().scrubber().start({.bytes_per_second = kMiB, .interval_seconds = 3600});
  job.clock.pass(1h + 1s);
  CHECK((original == sound));
  CHECK((replica != sound));
  job.clock.pass(10s);
  CHECK((replica == sound));
  CHECK(job.node(0).usage().repaired_blocks == 2);
  job.clock.pass(1h + 1min);
  CHECK(job.node(0).usage().repaired_blocks == 2);
}

struct ParityFixture : fakes::FakeBuffer {
  ParityFixture() : FakeBuffer(4, "#BB buffer capacity_per_node=64MiB protection=parity") {
    for (uint32_t index = 0; index < 3; ++index) put(index, path(index), pattern(kMiB, index));
    clock.pass(10s);
  }
  static std::string path(uint32_t index) { return fmt::format("$BB_JOB/{}", index); }
};

TEST_CASE_METHOD(ParityFixture, "Parity takes the place of replicas, and repairs a block") {
  CHECK(used_bytes() == 4 * kMiB);
  disk(1).segments().at(0)->now.at(70'000) ^= std::byte{1};
  CHECK((must(get(0, path(1))) == pattern(kMiB, 1)));
  CHECK(node(1).usage().repaired_blocks == 1);
}

TEST_CASE_METHOD(ParityFixture, "Scrubbing mends parity, which then repairs a block") {
  disk(3).named("copy-3-segment-").at(0)->now.at(70'000) ^= std::byte{1};
  node(3).data().scrubber().start({.interval_seconds = 3600});
  clock.pass(1h + 1min);
  CHECK(node(3).usage().repaired_blocks == 1);
  disk(1).segments().at(0)->now.at(70'000) ^= std::byte{2};
  CHECK((must(get(0, path(1))) == pattern(kMiB, 1)));
}

TEST_CASE_METHOD(ParityFixture,
                 "Removing one file of a stripe frees it, and leaves the rest protected") {
  must(run(node(0).buffer().remove(Location::parse(path(0)))));
  clock.pass(10s);
  CHECK(used_bytes() == 3 * kMiB);
  disk(2).segments().at(0)->now.clear();
  CHECK((must(get(0, path(2))) == pattern(kMiB, 2)));
}

Task<> read_all_of(worker::Engine& node, InodeId file, std::string& into) {
  must(co_await node.contents().read(file, 0, std::as_writable_bytes(std::span(into))));
}

TEST_CASE_METHOD(ParityFixture, "What several readers miss at once is rebuilt once") {
  const client::Dentry dentry{metadata::kFilesRoot, "1"};
  const InodeId file = must(run(node(1).names().lookup(dentry))).inode;
  disk(1).segments().at(0)->now.clear();
  const uint64_t before = node(1).rpc().fetched_bytes();
  std::vector<std::string> results(4, std::string(kMiB, '\0'));
  Gate readers(clock);
  for (std::string& result : results) readers.spawn(read_all_of(node(1), file, result));
  run(readers.join());
  CHECK(std::ranges::count(results, pattern(kMiB, 1)) == 4);
  CHECK(node(1).rpc().fetched_bytes() - before == 3 * kMiB);
}

TEST_CASE_METHOD(ParityFixture, "Nodes that repair from each other for many readers all finish") {
  std::vector<std::string> results(8, std::string(kMiB, '\0'));
  std::array<InodeId, 2> files{};
  for (const uint32_t primary : {1U, 2U}) {
    const client::Dentry dentry{metadata::kFilesRoot, std::to_string(primary)};
    files.at(primary - 1) = must(run(node(primary).names().lookup(dentry))).inode;
    disk(primary).segments().at(0)->now.at(70'000UL * primary) ^= std::byte{1};
  }
  Gate readers(clock);
  for (uint32_t index = 0; index < results.size(); ++index)
    readers.spawn(read_all_of(node(index < 4 ? 0 : 3), files.at(index % 2), results[index]));
  clock.pass(2s);
  CHECK(std::ranges::count(results, pattern(kMiB, 1)) == 4);
  CHECK(std::ranges::count(results, pattern(kMiB, 2)) == 4);
  run(readers.join());
}

TEST_CASE_METHOD(ParityFixture, "What is rebuilt from damaged parity is an error, never data") {
  disk(1).segments().at(0)->now.at(70'000) ^= std::byte{1};
  disk(3).named("copy-3-segment-").at(0)->now.at(70'001) ^= std::byte{1};
  CHECK(get(0, path(1)).code() == EIO);
}

TEST_CASE_METHOD(ParityFixture,
                 "A unit that has gone with one of a node's devices is made again unasked") {
  const uint32_t first = GENERATE(1U, 3U);
  std::erase_if(disk(first).files,
                [](const auto& file) { return file.first.find("segment-") != std::string::npos; });
  restart(first);
  clock.pass(30s);
  CHECK(used_bytes() == 4 * kMiB);
  disk(2).segments().at(0)->now.clear();
  CHECK((must(get(0, path(2))) == pattern(kMiB, 2)));
}

TEST_CASE("A full buffer with parity frees any of its files, and fills again") {
  fakes::FakeBuffer buffer(4, "#BB buffer capacity_per_node=8MiB protection=parity");
  constexpr size_t kFileBytes = 256 * kKiB;
  const auto path = [](uint32_t file) { return fmt::format("$BB_JOB/{}", file); };
  const auto fill = [&](uint32_t file) {
    for (;; ++file) {
      stage::FileSystem& tree = buffer.node(file % 4).buffer();
      const Status written = buffer.run(
          stage::write_new(tree, Location::parse(path(file)), bytes_of(pattern(kFileBytes, file))));
      if (!written) {
        REQUIRE(written.code() == ENOSPC);
        must(buffer.run(stage::remove_all(tree, Location::parse(path(file)))));
        return file;
      }
      if (file % 4 == 3) buffer.clock.pass(5s);
    }
  };
  const uint32_t held = fill(0);
  CHECK(held * kFileBytes > 16 * kMiB);  // Which is all that a mirror would allow.
  for (uint32_t file = 0; file < held; file += 3)
    must(buffer.run(buffer.node(0).buffer().remove(Location::parse(path(file)))));
  buffer.clock.pass(2min);
  const uint32_t end = fill(held);
  CHECK(end - held >= held / 4);
  for (uint32_t file = 0; file < end; ++file) {
    if (file >= held || file % 3 != 0)
      CHECK((must(buffer.get(0, path(file))) == pattern(kFileBytes, file)));
  }
}

struct MirrorFixture : fakes::FakeBuffer {
  MirrorFixture() : FakeBuffer(4, "#BB buffer capacity_per_node=16MiB protection=mirror") {
    put(1, "$BB_JOB/file", contents);  // Node 0 has its name, and node 2 its replica.
  }
  void silence(uint32_t index) {
    network.loses = [=](NodeId to, ByteView) { return raw(to) == index; };
  }
  std::string contents = pattern(5 * kMiB, 1);
};

TEST_CASE_METHOD(MirrorFixture, "Reads fall back to a replica within seconds, and then at once") {
  const uint32_t reader = GENERATE(2U, 3U);
  silence(1);
  for (const Duration limit : {6s, 1s}) {
    const Instant start = clock.now();
    CHECK((must(get(reader, "$BB_JOB/file")) == contents));
    CHECK(clock.now() - start < limit);
  }
}

TEST_CASE_METHOD(MirrorFixture,
                 "A primary that was given up on has its bulk buffers freed at once") {
  network.refuses = [until = clock.now() + 10s, this](uint32_t from) {
    return from == 2 && clock.now() < until;
  };
  CHECK((must(get(3, "$BB_JOB/file")) == contents));
  clock.pass(10s);
  CHECK(transport(1).open_bulks() == 0);
}

TEST_CASE_METHOD(
    MirrorFixture,
    "Segments and replicas that have gone with one of a node's devices come back unasked") {
  const uint32_t index = GENERATE(1U, 2U);
  const std::string prefix = index == 1 ? "segment-" : "copy-1-segment-";
  std::erase_if(disk(index).files,
                [&](const auto& file) { return file.first.starts_with(prefix); });
  restart(index);
  clock.pass(10s);
  CHECK((text_of(disk(index).named(prefix).at(0)->synced) == contents));
  CHECK(node(1).usage().exposed_bytes == 0);
}

TEST_CASE_METHOD(MirrorFixture, "A read that falls back to a damaged replica is an error") {
  silence(1);
  disk(2).named("copy-1-segment-").at(0)->now.at(70'000) ^= std::byte{1};
  CHECK(get(3, "$BB_JOB/file").code() == EIO);
}

TEST_CASE_METHOD(MirrorFixture, "What a failing device has is read from its replicas") {
  disk(1).read_error = disk(1).write_error = EIO;
  CHECK((must(get(GENERATE(1U, 2U, 3U), "$BB_JOB/file")) == contents));
  disk(1).read_error = disk(1).write_error = 0;
  put(1, "$BB_JOB/later", "since the replica was last read");
  disk(1).read_error = disk(1).write_error = EIO;
  CHECK(must(get(3, "$BB_JOB/later")) == "since the replica was last read");
}

TEST_CASE_METHOD(MirrorFixture,
                 "A dead replica's file is reused, and never takes the capacity's room") {
  const std::vector files = disk(2).named("copy-1-segment-");
  must(run(node(1).buffer().remove(Location::parse("$BB_JOB/file"))));
  clock.pass(5s);
  CHECK(used_bytes() == 0);
  CHECK(disk(2).named(store::kRecycledPrefix) == files);
  SECTION("by the next replica") {
    put(1, "$BB_JOB/next", pattern((4 * kMiB) + 1, 2));
    REQUIRE(disk(2).named("copy-1-segment-") == files);
    CHECK((text_of(files.at(0)->now) == pattern((4 * kMiB) + 1, 2)));
  }
  SECTION("or dropped") {
    for (uint32_t file = 0; file < 4; ++file)
      put(1 + (file % 2), fmt::format("$BB_JOB/{}", file), pattern(3 * kMiB, file));
    CHECK(disk(2).named(store::kRecycledPrefix).empty());
  }
  SECTION("at the next start too") {
    restart(2);
    CHECK(disk(2).named(store::kRecycledPrefix).empty());
  }
}

TEST_CASE_METHOD(MirrorFixture,
                 "A promoted replica takes no replicas that were meant for its lost node") {
  const bool is_promoted = GENERATE(false, true);
  restart(3, is_promoted ? store::RecoveryMode::kFailover : store::RecoveryMode::kRestart);
  fabric::Rpc& late = node(1).rpc();
  const ByteView bytes = bytes_of(contents).first(100);
  const store::Extent piece{issue_id<SegmentId>(NodeId{1}, 1), 0, bytes.size()};
  const WriteReplica data{late.self(), 1, piece, must(run(late.pack(bytes)))};
  const WriteLog names{late.self(), store::kStoreLog, 1, 0, bytes};
  CHECK(run(late.call(NodeId{3}, data)).code() == (is_promoted ? ENODEV : 0));
  CHECK(run(late.call(NodeId{3}, names)).code() == (is_promoted ? ENODEV : 0));
  CHECK(disk(3).named("copy-1-").size() == (is_promoted ? 0 : 2));
}

TEST_CASE("An unprotected file cannot move into a protected directory") {
  fakes::FakeBuffer buffer(2, "#BB buffer capacity=8MiB");
  buffer.put(0, "$BB_JOB/file", "contents");
  const client::Dentry dentry{metadata::kFilesRoot, "safe"};
  must(buffer.run(buffer.node(0).names().make_directory(dentry, 0755, {}, Protection::kMirror)));
  CHECK(buffer
            .run(buffer.node(0).buffer().rename(Location::parse("$BB_JOB/file"),
                                                Location::parse("$BB_JOB/safe/file")))
            .code() == EXDEV);
}

TEST_CASE("A mirrored buffer holds half its capacity, wherever that is written") {
  fakes::FakeBuffer buffer(4, "#BB buffer capacity=8MiB protection=mirror");
  buffer.put(1, "$BB_JOB/half", pattern(4 * kMiB, 1));
  CHECK(buffer.used_bytes() == 8 * kMiB);
  CHECK(buffer
            .run(stage::write_new(buffer.node(2).buffer(), Location::parse("$BB_JOB/more"),
                                  bytes_of("x")))
            .code() == ENOSPC);
}

TEST_CASE("A full mirrored buffer takes scattered overwrites for ever") {
  fakes::FakeBuffer buffer(2, "#BB buffer capacity=16MiB protection=mirror");
  std::string contents = pattern(8 * kMiB, 1);
  buffer.put(0, "$BB_JOB/file", contents);
  const auto file = must(buffer.run(
      buffer.node(0).buffer().open(Location::parse("$BB_JOB/file"), stage::OpenMode::kUpdate)));
  std::minstd_rand random(1);
  for (uint32_t count = 0; count < 1500; ++count) {
    const std::string piece = pattern(8000, count);
    const size_t offset = random() % (contents.size() - piece.size());
    must(buffer.run(file->write(offset, bytes_of(piece))));
    contents.replace(offset, piece.size(), piece);
  }
  must(buffer.run(file->sync()));
  CHECK((must(buffer.get(1, "$BB_JOB/file")) == contents));
}

TEST_CASE("A journal that is damaged where it was synced is refused, and not cut short") {
  fakes::FakeBuffer buffer(1, "#BB buffer capacity=8MiB");
  buffer.put(0, "$BB_JOB/file", "contents");
  buffer.disk(0).files.at(store::kShardLog)->now.at(30) ^= std::byte{1};
  CHECK_THROWS_WITH(buffer.restart(0), Catch::Contains("shard.log is damaged"));
}

}  // namespace
}  // namespace cistern::replication
