// The parts through which file data streams: direct I/O, read-ahead and a channel's ring.
#include <fcntl.h>

#include <random>

#include "bbd/worker/fuse/read_ahead.hpp"
#include "bbd/worker/fuse/write_ring.hpp"
#include "bbd/worker/store/segment.hpp"
#include "common/base/checksum.hpp"
#include "common/plan/job_environment.hpp"
#include "common/system/io_buffer.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::fuse {
namespace {

using fakes::must;

Bytes random_of(size_t length, uint32_t seed = 1) {
  std::minstd_rand random(seed);
  Bytes bytes(length);
  for (size_t at = 0; at < length; at += 29) bytes[at] = static_cast<std::byte>(random());
  return bytes;
}

TEST_CASE("The checksums of blocks combine into that of all their bytes") {
  const Bytes bytes =
      random_of(GENERATE(size_t{1}, store::kBlockBytes, 5 * store::kBlockBytes, 100'001));
  CHECK(combine_crc32c(store::checksum_blocks(0, bytes), store::kBlockBytes, bytes.size()) ==
        crc32c(bytes));
}

TEST_CASE("A real file reads back appends of every size and alignment, however they were written") {
  const fakes::Scratch directory;
  const auto disk =
      store::make_posix_disk(must(open_file(directory / "", O_RDONLY | O_DIRECTORY)), 2);
  const auto file = must(disk->open("segment", store::IfAbsent::kCreate));
  std::minstd_rand random(GENERATE(1U, 2U));
  Bytes model;
  for (uint32_t append = 0; append < 40; ++append) {
    const std::array<size_t, 4> lengths{kMiB, 1 + (random() % 5000), 1 + (random() % kMiB), 0};
    const size_t to_page = 4096 - (model.size() % 4096);
    const Bytes bytes =
        random_of(std::max(lengths.at(random() % 4), to_page * (append % 2)), append + 1);
    const std::shared_ptr<IoBuffer> buffer = take_io_buffer();
    copy_bytes(bytes, buffer->bytes);
    const SharedBytes shared(ByteView(buffer->bytes).first(bytes.size()), buffer);
    must(file->start_write(model.size(), random() % 2 == 0 ? shared : bytes, 16 * kMiB));
    model.insert(model.end(), bytes.begin(), bytes.end());

    const size_t offset =
        (model.size() - std::min(model.size(), random() % (3 * kMiB))) / 4096 * 4096;
    Bytes found(model.size() - offset);
    CHECK(must(file->read_either_way(offset, found)) == found.size());
    CHECK(crc32c(found) == crc32c(ByteView(model).subspan(offset)));
  }
  must(file->sync());
  const std::string stored = must(read_file(directory / "segment", kGiB));
  CHECK(crc32c(bytes_of(stored).first(model.size())) == crc32c(model));
}

TEST_CASE("A segment that is closed early gives back the space that its file had ready") {
  const fakes::Scratch directory;
  const auto disk = store::make_posix_disk(must(open_file(directory / "", O_RDONLY | O_DIRECTORY)));
  fakes::FakeClock clock;
  std::unique_ptr<store::Store> store;
  const auto start = [&](uint32_t life) {
    store = nullptr;
    store = std::make_unique<store::Store>(store::Device{clock, clock, *disk}, NodeId{3},
                                           store::Quota{kGiB});
    must(store->recover());
    store->begin_incarnation(Epoch{life});
  };
  start(1);
  const Bytes bytes = random_of(kMiB / 2);
  store::Extent last;
  for (int count = 0; count < 5; ++count) last = must(clock.finish(store->append({bytes})));
  if (GENERATE(true, false)) {
    store->close_segment(last.segment);
    clock.pass(1s);
  } else {
    must(clock.finish(store->sync()));
    start(2);
  }
  CHECK(directory.get(store::SegmentFiles::name_of(last.segment)).size() == 5 * bytes.size());

  const store::Extent unwritten = must(clock.finish(store->reserve({store::kBlockBytes})));
  CHECK(!store->checksum_of(unwritten));
}

struct AheadFixture {
  Async<> read(uint64_t position, ByteSpan into, report::Source* /*source*/) {
    bytes_read += into.size();
    co_await sleep_for(clock, 1ms * (position % 7));
    if (position <= bad && bad < position + into.size()) co_return fail(EIO);
    copy_bytes(ByteView(pack).subspan(position, into.size()), into);
    co_return kDone;
  }

  /// True if all that the ring is said to have is right.
  bool reads(Range wanted) {
    const Range ready = must(clock.finish(ahead.advance(wanted, nullptr)));
    const auto is_right = [&](uint64_t at) { return ring[at % ring.size()] == pack[at]; };
    bool right = ready.begin == wanted.begin && ready.end >= std::min(wanted.end, kFile.end);
    clock.pass(1s);
    for (uint64_t at = divide_up(ready.begin, 29) * 29; at < ready.end; at += uint64_t{29} * 31)
      right = right && is_right(at);
    return right;
  }

  static constexpr Range kFile{1001, 20 * kMiB};
  fakes::FakeClock clock;
  Bytes pack = random_of(21 * kMiB);
  Bytes ring = Bytes(4 * kMiB);
  uint64_t bytes_read = 0;
  uint64_t bad = UINT64_MAX;
  ReadAhead ahead{clock, ring, kFile, std::bind_front(&AheadFixture::read, this)};
};

TEST_CASE_METHOD(AheadFixture, "A sequential reader has each byte read once, and ahead of it") {
  for (uint64_t at = kFile.begin; at < kFile.end; at += 700'000) {
    CHECK(reads({at, at + 700'000}));
    CHECK(bytes_read >= std::min(at + kMiB, kFile.size()));
  }
  CHECK(bytes_read == kFile.size());
}

TEST_CASE_METHOD(AheadFixture, "A reader that jumps gets only the blocks that it wants") {
  for (const uint64_t at : {9 * kMiB, 3 * kMiB, 15 * kMiB}) CHECK(reads({at + 5, at + 100}));
  CHECK(bytes_read == 3 * store::kBlockBytes);
}

TEST_CASE_METHOD(AheadFixture, "A failure ahead of a reader shows only when it gets there") {
  bad = (2 * kMiB) + 1;
  CHECK(reads({kFile.begin, kMiB}));
  CHECK(reads({kMiB, 2 * kMiB}));
  CHECK(clock.finish(ahead.advance({2 * kMiB, 3 * kMiB}, nullptr)).code() == EIO);
  clock.finish(ahead.finish());
}

struct RingFixture {
  Task<bool> store(std::span<const Range> ranges, const SharedBytes& bytes) {
    stored.insert(stored.end(), ranges.begin(), ranges.end());
    at_device.push_back(bytes);
    co_return true;
  }

  void commit(uint64_t bytes, std::initializer_list<ChannelRecord> records) {
    for (const ChannelRecord& record : records)
      std::span(memory->records)[count++ % kChannelRecords] = record;
    memory->state = (count << kChannelRecordsShift) | bytes;
  }

  fakes::FakeClock clock;
  std::unique_ptr<ChannelMemory> memory = std::make_unique<ChannelMemory>();
  uint64_t count = 0;
  std::vector<Range> stored;
  WriteRing ring{clock, std::bind_front(&Clock::post, &clock), *memory,
                 std::bind_front(&RingFixture::store, this)};
  std::vector<SharedBytes> at_device;
};

TEST_CASE_METHOD(RingFixture,
                 "What a writer has committed is stored in order, up to the revocation") {
  commit(10, {{0, 500}});
  clock.finish(ring.drain());
  commit(3 * kMiB, {{30, 0}});
  ring.revoke();
  CHECK(memory->state >> kChannelRevokedShift == 1);
  commit(4 * kMiB, {});
  clock.finish(ring.drain());
  CHECK(stored ==
        std::vector<Range>{
            {500, 510}, {510, 530}, {0, (2 * kMiB) - 30}, {(2 * kMiB) - 30, (3 * kMiB) - 30}});
}

TEST_CASE_METHOD(RingFixture, "A writer gets a part of the ring back only once the device has it") {
  commit(kChannelRingBytes, {{0, 0}});
  clock.after(1s, [this] { at_device.erase(at_device.begin() + 1); });
  clock.after(2s, [this] { at_device.erase(at_device.begin()); });
  const Instant began = clock.now();
  ChannelRequest reply{};
  must(clock.finish(ring.advance(reply)));
  CHECK(clock.now() - began == 2s);
  CHECK(reply.byte_limit == kChannelRingBytes + (2 * kChannelChunkBytes));
}

TEST_CASE_METHOD(RingFixture,
                 "A grant whose numbers make no sense is revoked, and stores nothing more") {
  commit(100, {{0, 0}});
  clock.finish(ring.drain());
  SECTION("bytes that go back") { commit(50, {}); }
  SECTION("more bytes than the ring has") { commit(kChannelRingBytes + 1, {}); }
  SECTION("a record for bytes that are stored") { commit(200, {{99, 0}}); }
  SECTION("a record for no bytes") { commit(200, {{200, 0}}); }
  SECTION("records out of order") { commit(200, {{150, 0}, {120, 0}}); }
  SECTION("an offset that would overflow") { commit(200, {{100, UINT64_MAX - 5}}); }
  SECTION("more records than the header has") {
    count += kChannelRecords;
    commit(kMiB, {});
  }
  ChannelRequest reply{};
  CHECK(clock.finish(ring.advance(reply)).code() == ESTALE);
  clock.finish(ring.drain());
  CHECK(stored == std::vector<Range>{{0, 100}});
}

TEST_CASE("The interception library is preloaded last, and only once") {
  const std::string ours = "/new/libcistern-intercept.so";
  CHECK(preloads_with("", ours) == ours);
  CHECK(preloads_with("a.so b.so", ours) == "a.so b.so:" + ours);
  CHECK(preloads_with("/old/libcistern-intercept.so:a.so", ours) == "a.so:" + ours);
  CHECK(preloads_with("a.so " + ours + ":b.so", "") == "a.so:b.so");
  CHECK(preloads_with(ours, "").empty());
}

}  // namespace
}  // namespace cistern::fuse
