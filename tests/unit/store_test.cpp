// One node's segment store, over the fake disk.

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::store {
namespace {

using fakes::must;
using fakes::pattern;

struct StoreFixture {
  fakes::FakeClock clock;
  fakes::FakeDisk disk;
  std::unique_ptr<Store> store;
  uint32_t lives = 0;

  StoreFixture() { restart(); }

  void restart() {
    store = std::make_unique<Store>(Device{clock, clock, disk}, NodeId{3}, Quota{kMiB});
    must(store->recover());
    store->begin_incarnation(Epoch{++lives});
  }
  Result<Extent> append(const std::string& bytes) {
    return clock.finish(store->append({bytes_of(bytes)}));
  }
  void release(const Extent& extent) { must(clock.finish(store->release({{extent}}))); }
  Result<std::string> read(const Extent& extent) {
    std::string bytes(extent.length, '\0');
    const ExtentRead wanted{extent, std::as_writable_bytes(std::span(bytes))};
    TRY(clock.finish(store->read(std::span(&wanted, 1))));
    return bytes;
  }
  [[nodiscard]] uint64_t used() const { return store->quota().space().used_bytes; }
};

TEST_CASE_METHOD(StoreFixture, "A torn append does not take the synced bytes in its block along") {
  const Extent synced = must(append("synced"));
  must(clock.finish(store->sync()));
  const Extent torn = must(append(pattern(GENERATE(5UL, 2 * kBlockBytes), 1)));
  disk.files.at("store.log")->synced = disk.files.at("store.log")->now;
  for (int losses = 0; losses < 2; ++losses) {
    disk.lose_power();
    restart();
    CHECK(must(read(synced)) == "synced");
    CHECK_FALSE(read(torn));
  }
}

TEST_CASE_METHOD(StoreFixture, "Bytes whose release waits for a stripe are never called safe") {
  const std::vector extents{must(append("kept")), must(append("released"))};
  store->pin(extents[0].segment);
  release(extents[1]);
  const std::function<bool(SegmentId)> may_be_torn = [](SegmentId) { return false; };
  const std::vector<Loss> losses = clock.finish(store->find_losses(extents, may_be_torn, {}));
  REQUIRE(losses.size() == 1);
  const auto& [index, part] = losses.front();
  CHECK(index == 1);
  CHECK(part == extents[1]);
}

TEST_CASE_METHOD(StoreFixture, "Appends of any size are packed together and read back") {
  std::vector<Extent> extents;
  for (const size_t length : {1UL, 4097UL, kBlockBytes - 4098, kBlockBytes, 100'000UL}) {
    extents.push_back(must(append(pattern(length, 1))));
  }
  CHECK(disk.segments().size() == 1);
  for (const Extent& extent : extents) CHECK((must(read(extent)) == pattern(extent.length, 1)));
  CHECK(must(read(extents.back().slice(50'000, 3))) == pattern(50'003, 1).substr(50'000));
}

TEST_CASE_METHOD(StoreFixture, "A store takes exactly its capacity") {
  must(append(pattern(kMiB - 10, 1)));
  CHECK(must(append(pattern(100, 2))).length == 10);
  CHECK(append("x").code() == ENOSPC);
}

TEST_CASE_METHOD(StoreFixture, "Released blocks are given back once, and their neighbours stay") {
  const std::string bytes = pattern(4 * kBlockBytes, 1);
  const Extent whole = must(append(bytes));
  const Extent middle = whole.slice(10, 3 * kBlockBytes);
  release(middle);
  release(middle);
  CHECK(used() == kBlockBytes);
  CHECK(store->quota().footprint() == 2 * kBlockBytes);
  CHECK(read(middle.slice(0, 1)).code() == ESTALE);
  CHECK(must(read(whole.slice(0, 10))) == bytes.substr(0, 10));
  restart();
  restart();
  CHECK(used() == kBlockBytes);
  CHECK(store->quota().footprint() == 2 * kBlockBytes);
  CHECK(must(read(whole.slice(whole.length - 5, 5))) == bytes.substr(whole.length - 5));
  release(whole);
  CHECK(used() == 0);
  CHECK(disk.segments().empty());
}

TEST_CASE_METHOD(StoreFixture, "Damaged or missing bytes read as an error, never as data") {
  const Extent extent = must(append(std::string(2 * kBlockBytes, '\0')));
  Bytes& stored = disk.segments().at(0)->now;
  SECTION("a flipped bit") { stored.back() ^= std::byte{1}; }
  SECTION("a short file") { stored.pop_back(); }
  CHECK(read(extent).code() == EIO);
  CHECK(read(extent.slice(0, kBlockBytes)));
}

TEST_CASE_METHOD(StoreFixture, "A loss of power keeps what was synced, and reuses no name") {
  const Extent synced = must(append("synced"));
  must(clock.finish(store->sync()));
  const Extent lost = must(append("unsynced"));
  disk.lose_power();
  restart();
  must(append("written afterwards"));
  CHECK(must(read(synced)) == "synced");
  CHECK_FALSE(read(lost));
}

TEST_CASE_METHOD(StoreFixture, "A torn journal record loses only itself") {
  const Extent first = must(append("first"));
  const Extent second = must(append("second"));
  disk.files.at("store.log")->now.pop_back();
  restart();
  CHECK(must(read(first)) == "first");
  CHECK_FALSE(read(second));
}

TEST_CASE_METHOD(StoreFixture,
                 "A journal from a later release is refused by its number, and kept") {
  must(append("kept"));
  copy_bytes(wire::encode(99U, ~99U), disk.files.at("store.log")->now);
  CHECK_THROWS_WITH(restart(), Catch::StartsWith("store.log has format 99"));
  CHECK(disk.segments().size() == 1);
}

TEST_CASE_METHOD(StoreFixture,
                 "A journal with a damaged start, or cut short, counts as a lost device") {
  Bytes& journal = disk.files.at("store.log")->now;
  const size_t without_records = journal.size();
  must(append("synced"));
  must(clock.finish(store->sync()));
  SECTION("its format") { journal.front() ^= std::byte{1}; }
  SECTION("to nothing") { journal.clear(); }
  SECTION("between two records") { journal.resize(without_records); }
  CHECK(
      Store({clock, clock, disk}, NodeId{3}, Quota{kMiB}).recover(RecoveryMode::kRestart).code() ==
      ENODEV);
}

TEST_CASE_METHOD(StoreFixture, "After a sync has failed no later one succeeds") {
  const Extent extent = must(append("in doubt"));
  disk.sync_error = EIO;
  CHECK(clock.finish(store->sync()).code() == EIO);
  disk.sync_error = 0;
  CHECK(clock.finish(store->sync()).code() == EIO);
  CHECK(must(read(extent)) == "in doubt");
}

TEST_CASE_METHOD(StoreFixture, "A write that fails costs no space and harms no neighbour") {
  const Extent before = must(append("before"));
  disk.write_error = EIO;
  CHECK(append("failed").code() == EIO);
  disk.write_error = 0;
  const Extent after = must(append("after"));
  CHECK(used() == 11);
  CHECK(must(read(before)) + must(read(after)) == "beforeafter");
}

TEST_CASE_METHOD(StoreFixture, "The journal stays small however long the store is used") {
  const Extent kept = must(append("kept"));
  for (int i = 0; i < 40'000; ++i) release(must(append("x")));
  CHECK(disk.files.at("store.log")->now.size() < 3 * kMiB / 2);
  restart();
  CHECK(must(read(kept)) == "kept");
}

}  // namespace
}  // namespace cistern::store
