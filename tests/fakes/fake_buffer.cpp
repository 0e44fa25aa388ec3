#include "tests/fakes/fake_buffer.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "common/plan/parser.hpp"
#include "stage/posix/posix_tree.hpp"

namespace cistern::fakes {

std::string pattern(size_t length, uint32_t seed) {
  // The simulator makes megabytes of these for each seed, so they come a word at a time.
  std::string bytes(length + sizeof(uint64_t), '\0');
  uint64_t state = (seed + uint64_t{1}) * 0x9e37'79b9'7f4a'7c15U;
  for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
    state = (state * 6'364'136'223'846'793'005U) + 1;
    const uint64_t word = state ^ (state >> 32U);
    std::memcpy(&bytes[at], &word, sizeof(word));
  }
  bytes.resize(length);
  return bytes;
}

Scratch::Scratch() : path_(std::filesystem::temp_directory_path() / "cistern-test-XXXXXX") {
  invariant(::mkdtemp(path_.data()) != nullptr, "a test has a temporary directory");
}

Scratch::~Scratch() { std::ignore = remove_all(path_); }

std::string Scratch::operator/(std::string_view name) const { return join_path(path_, name); }

void Scratch::put(std::string_view name, std::string_view contents) const {
  must(make_directories(parent_of(*this / name)));
  must(replace_file(*this / name, bytes_of(contents)));
}

void Scratch::rewrite_in_secret(std::string_view name, std::string_view start) const {
  const std::string path = *this / name;
  const auto ctime = [&] {
    struct stat found{};
    ::stat(path.c_str(), &found);
    return to_nanoseconds(found.st_ctim);
  };
  const int64_t before = ctime();
  const auto mtime = std::filesystem::last_write_time(path);
  must(write_at(must(open_file(path, O_WRONLY)).get(), 0, bytes_of(start)));
  do {
    std::filesystem::last_write_time(path, mtime);
  } while (ctime() == before);  // The kernel's clock may tick only every few milliseconds.
}

std::string Scratch::get(std::string_view name) const {
  return must(read_file(*this / name, kGiB));
}

std::string Scratch::list(std::string_view name) const {
  InlinePool pool;
  return join(must(run_blocking(stage::make_posix_tree(pool)->list(Location::parse(*this / name)))),
              " ");
}

FakeBuffer::FakeBuffer(uint32_t nodes, const std::string& directives, metadata::Limits limits)
    : backing(stage::make_posix_tree(clock)),
      plan_(must(parse_script(directives, {.directory = pfs / ""})).plan.value_or(Plan{})),
      limits_(limits),
      nodes_(nodes) {
  membership_.members.resize(nodes);
  for (uint32_t index = 0; index < nodes; ++index) boot(index, store::RecoveryMode::kFresh);
  join_all();
}

void FakeBuffer::restart(uint32_t index, store::RecoveryMode recovery_mode) {
  clock.pass(1s);  // For frames that are still on their way.
  boot(index, recovery_mode);
  join_all();
}

void FakeBuffer::lose(uint32_t index) {
  clock.pass(1s);
  std::erase_if(disk(index).files,
                [](const auto& file) { return file.first.starts_with("segment-"); });
  boot(index, store::RecoveryMode::kFailover);
  const auto after = [&](size_t steps) {
    return NodeId{static_cast<uint32_t>((index + steps) % nodes_.size())};
  };
  std::vector<MemberInfo>& members = membership_.members;
  members[index].failover_target = after(1);
  members[index].replica_set = {after(2)};
  for (MemberInfo& member : members) std::ranges::replace(member.replica_set, after(0), after(1));
  join_all();
}

void FakeBuffer::cut_power(uint32_t index) {
  clock.pass(10ms);
  disk(index).lose_power();
  boot(index, store::RecoveryMode::kRestart);
  membership_.members[index].intact_since = membership_.members[index].since;
  join_all();
}

void FakeBuffer::fail_over(uint32_t index) {
  clock.pass(10ms);
  const NodeId failover_target = membership_.members[index].replica_set.at(0);
  const std::string prefix = fmt::format("copy-{}-", index);
  disk(index).files.clear();
  for (const auto& [name, contents] : disk(raw(failover_target)).files) {
    if (name.starts_with(prefix))
      disk(index).files[name.substr(prefix.size())] =
          std::make_shared<FakeDisk::Contents>(*contents);
  }
  boot(index, store::RecoveryMode::kFailover);
  MemberInfo& lost = membership_.members[index];
  lost.intact_since = lost.since;
  lost.failover_target = failover_target;
  for (MemberInfo& member : membership_.members)
    std::ranges::replace(member.replica_set, NodeId{index}, failover_target);
  lost.replica_set = membership_.members[raw(failover_target)].replica_set;
  join_all();
}

DyingTree& FakeBuffer::make_backing_mortal() {
  auto dying = std::make_unique<DyingTree>(std::move(backing));
  DyingTree& storage = *dying;
  backing = std::move(dying);
  for (uint32_t index = 0; index < nodes_.size(); ++index) restart(index);
  return storage;
}

void FakeBuffer::put_in_one_domain() {
  for (MemberInfo& member : membership_.members) member.domain = 0;
  join_all();
}

void FakeBuffer::admit(const ExternalClientList& external_clients) {
  external_clients_ = external_clients;
  for (Node& member : nodes_) member.engine->admit(external_clients);
}

Assignment FakeBuffer::assignment(uint32_t index) const {
  return {.id = {7, 0},
          .plan = plan_,
          .node = NodeId{index},
          .node_count = static_cast<uint32_t>(nodes_.size()),
          .share = {fmt::format("n{}", index)},
          .key = Bytes(32, std::byte{1}),
          .staging = staging_limits};
}

void FakeBuffer::boot(uint32_t index, store::RecoveryMode recovery_mode) {
  Node& booted = nodes_.at(index);
  booted.engine.reset();
  booted.transport = std::make_unique<FakeTransport>(network);
  const Assignment assignment = this->assignment(index);
  booted.engine = std::make_unique<worker::Engine>(store::Device{clock, clock, booted.disk},
                                                   *booted.transport, stage::Backing{*backing},
                                                   assignment, "/mount", recovery_mode, limits_);
  must(booted.engine->recover());
  booted.engine->admit(external_clients_);
  membership_.members[index] = {booted.transport->address(), Epoch{raw(membership_.epoch) + 1}};
  membership_.members[index].domain = index;
  for (uint32_t step = 1; step <= plan_.replica_count(assignment.node_count); ++step) {
    membership_.members[index].replica_set.push_back(
        NodeId{(index + step) % assignment.node_count});
  }
}

void FakeBuffer::join_all() {
  membership_.epoch = Epoch{raw(membership_.epoch) + 1};
  for (Node& member : nodes_) must(member.engine->join(membership_));
  clock.pass(1s);  // For the background work that a new epoch starts.
}

void FakeBuffer::put(uint32_t index, const std::string& path, std::string_view contents) {
  must(run(stage::make_directories(node(index).buffer(), Location::parse(parent_of(path)))));
  must(run(stage::write_new(node(index).buffer(), Location::parse(path), bytes_of(contents))));
}

void FakeBuffer::put_outside(const std::string& name, std::string_view text, Duration ahead) {
  pfs.put(name, text);
  const stage::Info dated =
      stage::made_under(022, stage::Kind::kFile, clock.wall_ns() + ahead.count());
  must(run(backing->set_attributes(Location::parse(pfs / name), dated)));
}

Result<std::string> FakeBuffer::get(uint32_t index, const std::string& path) {
  return run(stage::read_text(node(index).buffer(), Location::parse(path)));
}

uint64_t FakeBuffer::used_bytes() { return must(run(node(0).contents().space())).used_bytes; }

}  // namespace cistern::fakes
