// What a buffer's capacity, devices and limits allow, over the fakes.
#include <sys/stat.h>

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::client {
namespace {

using fakes::must;
using fakes::pattern;

struct SpaceFixture : fakes::FakeBuffer {
  explicit SpaceFixture(metadata::Limits limits = {})
      : FakeBuffer(2, "#BB buffer capacity=4MiB", limits) {}

  Result<metadata::Attributes> create(const std::string& name) {
    return run(node(1).names().create(
        {.directory = metadata::kFilesRoot, .name = name, .mode = S_IFREG | 0644, .open = true}));
  }
  Result<size_t> write(InodeId file, uint64_t offset, std::string_view bytes) {
    return run(node(1).contents().write(file, offset, bytes_of(bytes)));
  }
};

TEST_CASE_METHOD(SpaceFixture,
                 "Scattered overwrites never fill a buffer, even a full one, nor its devices") {
  const InodeId file = must(create("file")).inode;
  std::string model = pattern(GENERATE(3 * kMiB / 2, 4 * kMiB), 1);
  REQUIRE(must(write(file, 0, model)) == model.size());
  std::mt19937 random(1);
  uint64_t largest = 0;
  for (uint32_t step = 0; step < 2000; ++step) {
    const std::string bytes = pattern(1 + (random() % 12'000), step);
    const size_t offset = random() % (model.size() - bytes.size());
    REQUIRE(must(write(file, offset, bytes)) == bytes.size());
    model.replace(offset, bytes.size(), bytes);
    largest = std::max({largest, node(0).data().store().quota().footprint(),
                        node(1).data().store().quota().footprint()});
    if (step % 100 != 0) continue;
    Bytes seen(model.size());
    REQUIRE(must(run(node(step / 100 % 2).contents().read(file, 0, seen))) == model.size());
    REQUIRE((text_of(seen) == model));
  }
  CHECK(largest <= 4 * kMiB);
  must(run(node(1).contents().sync(file)));
  CHECK(used_bytes() == model.size());
  CHECK((must(get(0, "$BB_JOB/file")) == model));
}

TEST_CASE_METHOD(SpaceFixture,
                 "Deleting every other small file frees half, and cleaning costs no synced byte") {
  constexpr uint32_t kFiles = 1024;
  for (uint32_t number = 0; number < kFiles; ++number)
    put(1, fmt::format("$BB_JOB/{}", number), pattern(4 * kKiB, number));
  for (uint32_t number = 0; number < kFiles; ++number) {
    if (number % 4 != 0)
      must(run(node(0).buffer().remove(Location::parse(fmt::format("$BB_JOB/{}", number)))));
  }
  const InodeId file = must(create("large")).inode;
  for (uint64_t offset = 0; offset < 3 * kMiB; offset += 64 * kKiB) {
    REQUIRE(must(write(file, offset, pattern(64 * kKiB, 1))) == 64 * kKiB);
  }
  CHECK(write(file, 3 * kMiB, "x").code() == ENOSPC);
  CHECK(node(1).data().store().quota().footprint() < 3 * kMiB);
  must(run(node(1).client().files.close(file)));
  for (const uint32_t index : {0U, 1U}) {
    disk(index).lose_power();
    restart(index);
  }
  for (uint32_t number = 0; number < kFiles; number += 4) {
    REQUIRE((must(get(0, fmt::format("$BB_JOB/{}", number))) == pattern(4 * kKiB, number)));
  }
}

TEST_CASE_METHOD(SpaceFixture,
                 "Space is set aside whole or not at all, once, and through a restart") {
  const InodeId file = must(create("file")).inode;
  const auto allocate = [&](uint64_t length) {
    return run(node(1).contents().allocate(file, 0, length, {.reserve = true, .grow = true}))
        .code();
  };
  must(write(file, kMiB, "data"));
  CHECK(allocate((4 * kMiB) + 1) == ENOSPC);
  CHECK(used_bytes() == 4);
  CHECK(allocate(4 * kMiB) == 0);
  CHECK(allocate(4 * kMiB) == 0);
  restart(0);
  CHECK(used_bytes() == 4 * kMiB);
  CHECK((must(get(0, "$BB_JOB/file")) == std::string(4 * kMiB, '\0').replace(kMiB, 4, "data")));
  CHECK(must(write(file, 0, pattern(4 * kMiB, 1))) == 4 * kMiB);
  must(run(node(0).contents().allocate(file, 1, 3 * kMiB, {.punch = true})));
  CHECK(used_bytes() == kMiB);
}

TEST_CASE("Past a shard's limits the answer is ENOSPC, and nothing is lost or leaked") {
  SpaceFixture buffer({.inodes = 5, .extents = 20});
  const InodeId file = must(buffer.create("one")).inode;
  must(buffer.create("two"));
  CHECK(buffer.create("three").code() == ENOSPC);
  CHECK(
      buffer.run(buffer.node(0).buffer().make_directory(Location::parse("$BB_JOB/three"))).code() ==
      ENOSPC);

  uint64_t written = 0;
  for (; buffer.write(file, 2 * written, "x"); ++written)
    must(buffer.run(buffer.node(1).client().files.flush(file)));
  CHECK(written == 20);
  CHECK(buffer.write(file, 2 * written, "x").code() == ENOSPC);
  CHECK(buffer.used_bytes() == written);
  must(buffer.run(buffer.node(1).names().set_attributes({.inode = file, .size = 0})));
  CHECK(buffer.write(file, 0, "x"));
}

TEST_CASE_METHOD(SpaceFixture, "A file's size and attributes have limits") {
  const InodeId file = must(create("file")).inode;
  CHECK(write(file, metadata::kMaxFileBytes - 1, "x"));
  CHECK(write(file, metadata::kMaxFileBytes, "x").code() == EFBIG);
  const metadata::SetXattr first{file, "user.first", Bytes(64 * kKiB)};
  const metadata::SetXattr second{file, "user.second", Bytes(64 * kKiB)};
  CHECK(run(node(1).names().set_xattr(first)));
  CHECK(run(node(1).names().set_xattr(second)).code() == ENOSPC);
}

TEST_CASE("Segments go to each device that has room, and are found again there") {
  fakes::FakeClock clock;
  std::vector<std::unique_ptr<store::Disk>> owned;
  std::array<fakes::FakeDisk*, 3> disks{};
  for (auto& disk : disks)
    disk = static_cast<fakes::FakeDisk*>(
        owned.emplace_back(std::make_unique<fakes::FakeDisk>()).get());
  disks[1]->room = 0;
  const auto joined = must(store::join_disks(std::move(owned)));
  const std::string bytes = pattern(kMiB, 1);
  store::Extent last;
  for (uint32_t incarnation = 0; incarnation < 2; ++incarnation) {
    store::Store store({clock, clock, *joined}, NodeId{0}, store::Quota(64 * kMiB));
    must(store.recover());
    store.begin_incarnation(Epoch{incarnation + 1});
    for (int count = 0; count < 8; ++count)
      last = must(clock.finish(store.append({bytes_of(bytes)})));
    CHECK(store.quota().space().used_bytes == (incarnation == 0 ? 8 : 16) * kMiB);
  }
  CHECK(disks[0]->segments().size() == 2);
  CHECK(disks[1]->files.empty());
  CHECK(disks[2]->segments().size() == 2);
}

}  // namespace
}  // namespace cistern::client
