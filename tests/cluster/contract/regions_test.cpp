// Registering memory, saving it and getting it back.
#include <ckpt.hpp>

#include "tests/cluster/contract/support.hpp"

namespace {

int protect_rows(ckpt_t* ckpt, std::vector<int32_t>& rows, int64_t width = 4) {
  const std::array<int64_t, 2> global{4, width};
  const std::array<int64_t, 2> offset{my_rank(), 0};
  const std::array<int64_t, 2> count{1, width};
  return ckpt_protect_array(ckpt, "100% grid", rows.data(), CKPT_INT32, 2, global.data(),
                            offset.data(), count.data());
}

/// A block of a 3-D array whose elements are their own coordinates, amid ghost cells of -1.
struct Grid {
  using Point = std::array<int64_t, 3>;
  static constexpr Point kGlobal{60, 84, 204};
  Point offset{};
  Point count = kGlobal;
  Point extent{};
  Point start{};
  std::vector<int32_t> cells;

  Grid(size_t divided, int64_t part, int64_t parts, int64_t ghosts) {
    count.at(divided) /= parts;
    offset.at(divided) = count.at(divided) * part;
    start.fill(ghosts);
    std::ranges::transform(count, extent.begin(), [&](int64_t n) { return n + (2 * ghosts); });
    cells.assign(static_cast<size_t>(extent[0] * extent[1] * extent[2]), -1);
  }

  Grid& fill() {
    for (int64_t i = 0; i < count[0] * count[1] * count[2]; ++i) {
      const Point at{i / count[2] / count[1], i / count[2] % count[1], i % count[2]};
      const int64_t place =
          ((((at[0] + start[0]) * extent[1]) + at[1] + start[1]) * extent[2]) + at[2] + start[2];
      cells.at(static_cast<size_t>(place)) = static_cast<int32_t>(
          (1'000'000 * (at[0] + offset[0])) + (1000 * (at[1] + offset[1])) + at[2] + offset[2]);
    }
    return *this;
  }

  int protect(ckpt_t* ckpt) {
    return ckpt_protect_array(ckpt, "grid", cells.data(), CKPT_INT32, 3, kGlobal.data(),
                              offset.data(), count.data());
  }
  int lay_out(ckpt_t* ckpt) const {
    return ckpt_set_layout(ckpt, "grid", extent.data(), start.data());
  }
};

}  // namespace

TEST_CASE("With no version, a restore changes nothing") {
  ckpt_t* ckpt = open_handle("never");
  int64_t value = 5;
  int64_t version = -7;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, &version) == CKPT_NONE);
  CHECK(value == 5);
  CHECK(version == -7);
  CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("Memory may change as soon as a save returns, and sizes may differ and change") {
  ckpt_t* ckpt = open_handle("sizes", GENERATE("", "arena=1MiB fresh=yes"));
  const std::array<size_t, 4> sizes{0, 1, 4097, 3'000'001};
  for (int version = 1; version <= 3; ++version) {
    std::vector<uint8_t> bytes(sizes.at(static_cast<size_t>(my_rank() + version) % 4));
    std::iota(bytes.begin(), bytes.end(), static_cast<uint8_t>(version));
    const std::vector<uint8_t> saved = bytes;
    CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), bytes.size()) == CKPT_OK);
    CHECK(ckpt_save(ckpt, version) == CKPT_OK);
    std::ranges::fill(bytes, 0xEE);
    int64_t restored = 0;
    CHECK(ckpt_restore(ckpt, &restored) == CKPT_OK);
    CHECK(restored == version);
    CHECK((bytes == saved));
  }
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("Rows are restored as columns, and shared elements are the lowest rank's") {
  ckpt_t* ckpt = open_handle("arrays");
  const int rank = my_rank();
  std::vector<int32_t> cells(4);
  std::iota(cells.begin(), cells.end(), 10 * rank);
  int64_t step = 100 + rank;
  const int64_t zero = 0;
  const int64_t one = 1;
  CHECK(protect_rows(ckpt, cells) == CKPT_OK);
  CHECK(ckpt_protect_array(ckpt, "step", &step, CKPT_INT64, 1, &one, &zero, &one) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == CKPT_OK);

  const std::array<int64_t, 2> global{4, 4};
  const std::array<int64_t, 2> offset{0, rank};
  const std::array<int64_t, 2> count{4, 1};
  CHECK(ckpt_protect_array(ckpt, "100% grid", cells.data(), CKPT_INT32, 2, global.data(),
                           offset.data(), count.data()) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, nullptr) == CKPT_OK);
  CHECK(cells == std::vector<int32_t>{rank, 10 + rank, 20 + rank, 30 + rank});
  CHECK(step == 100);

  cells.assign(3, -1);
  step = -1;
  CHECK(protect_rows(ckpt, cells, 3) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, nullptr) == -EINVAL);
  CHECK_THAT(ckpt_error(), Contains("saved as int32[4, 4], but is protected as int32[4, 3]"));
  CHECK(step == -1);
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("Ghost cells are neither saved nor restored, however the array is divided") {
  const auto [options, save] = GENERATE(
      table<const char*, decltype(&ckpt_save)>({{"", ckpt_save},
                                                {"fresh=yes arena=1MiB", ckpt_save},
                                                {"fresh=yes arena=1MiB", ckpt_save_deferred}}));
  ckpt_t* ckpt = open_handle("ghosts", options);
  Grid other(2, my_rank(), 4, 1);
  Grid saved = Grid(2, my_rank(), 4, 1).fill();
  CHECK(other.protect(ckpt) + other.lay_out(ckpt) == CKPT_OK);
  CHECK(saved.protect(ckpt) == CKPT_OK);  // A swap keeps the layout.
  CHECK(save(ckpt, 1) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_CAPTURED) == CKPT_OK);

  for (const size_t divided : {0U, 1U, 2U}) {
    Grid restored(divided, my_rank(), 4, static_cast<int64_t>(divided));
    CHECK(restored.protect(ckpt) + restored.lay_out(ckpt) == CKPT_OK);
    CHECK(ckpt_restore(ckpt, nullptr) == CKPT_OK);
    CHECK((restored.cells == Grid(restored).fill().cells));
    CHECK(std::ranges::count(restored.cells, -1) ==
          static_cast<int64_t>(restored.cells.size()) -
              (restored.count[0] * restored.count[1] * restored.count[2]));
  }
  saved.extent[1] -= 2;
  CHECK(saved.protect(ckpt) == CKPT_OK);
  CHECK(saved.lay_out(ckpt) == -EINVAL);
  CHECK(ckpt_save(ckpt, 2) == -EINVAL);
  CHECK_THAT(ckpt_error(), Contains("in dimension 1, 84 elements from 1 do not lie within"));
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("A deferred save holds memory as it was, and the registration as it was") {
  cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "deferred");
  std::vector<int> one(2'000'000, 1);
  std::vector<int> two(5, 2);
  checkpoint.protect("state", one);
  checkpoint.save_deferred(1);
  checkpoint.protect("state", two);
  checkpoint.wait(CKPT_CAPTURED);
  std::ranges::fill(one, 7);
  checkpoint.protect("state", one);
  CHECK(checkpoint.restore() == 1);
  CHECK(std::ranges::count(one, 1) == 2'000'000);
  CHECK_THROWS_WITH(checkpoint.protect_array("short", two, {{24}, {0}, {6}}),
                    Contains("its 5 elements"));
  CHECK_THROWS_AS(checkpoint.save(2), cistern::CheckpointError);
}

TEST_CASE("A saved region can be asked about before it is allocated, by one rank alone too") {
  ckpt_t* ckpt = open_handle("query", "keep=3");
  ckpt_region_t region{};
  CHECK(ckpt_query(ckpt, CKPT_LATEST, "own", &region) == CKPT_NONE);
  std::vector<int32_t> cells(4);
  CHECK(protect_rows(ckpt, cells) == CKPT_OK);
  const auto rank = static_cast<size_t>(my_rank());
  for (const size_t version : {1U, 2U}) {
    CHECK(ckpt_protect(ckpt, "own", cells.data(), version * rank) == CKPT_OK);
    CHECK(ckpt_save(ckpt, static_cast<int64_t>(version)) == CKPT_OK);
    CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  }
  CHECK(ckpt_query(ckpt, CKPT_LATEST, "own", &region) == CKPT_OK);
  CHECK(std::tuple(region.version, region.type, region.ndims, region.bytes) ==
        std::tuple(2, CKPT_BYTES, 0, 2 * rank));
  CHECK(ckpt_query(ckpt, 1, "own", &region) == CKPT_OK);
  CHECK(region.bytes == rank);
  if (rank == 3) {
    CHECK(ckpt_query(ckpt, 1, "100% grid", &region) == CKPT_OK);
    CHECK(std::tuple(region.type, region.ndims, region.ranks) == std::tuple(CKPT_INT32, 2, 4));
    CHECK(std::tuple(region.global[1], region.offset[0], region.count[0]) == std::tuple(4, 3, 1));
    CHECK(ckpt_query(ckpt, 1, "absent", &region) == -ENOENT);
    CHECK(ckpt_query(ckpt, 9, "own", &region) == -ENOENT);
  }
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("One rank's mistake is every rank's error, and the handle goes on") {
  ckpt_t* ckpt = open_handle("mistakes");
  const bool odd_one = my_rank() == 2;
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", odd_one ? nullptr : &value, sizeof value) ==
        (odd_one ? -EINVAL : CKPT_OK));
  CHECK(ckpt_save(ckpt, 1) == -EINVAL);
  CHECK_THAT(ckpt_error(), Contains("rank 2: cannot protect 'value': its address is NULL"));

  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_save(ckpt, odd_one ? 2 : 1) == -EINVAL);
  CHECK_THAT(ckpt_error(), Contains("disagree on the version"));

  if (odd_one) CHECK(ckpt_protect(ckpt, "extra", &value, 1) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == -EINVAL);
  CHECK_THAT(ckpt_error(), Contains("rank 2 protects 'extra'"));

  if (odd_one) CHECK(ckpt_unprotect(ckpt, "extra") == CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == CKPT_OK);
  CHECK(ckpt_close(ckpt) == CKPT_OK);

  CHECK(ckpt_open(MPI_COMM_WORLD, odd_one ? "other" : "name", &ckpt) == -EINVAL);
  CHECK(ckpt_open(MPI_COMM_WORLD, "../name", &ckpt) == -EINVAL);
  CHECK(ckpt_save(ckpt, 1) == -EINVAL);
}

TEST_CASE("Ranks that make different calls, or misuse one, all get the same error") {
  ckpt_t* ckpt = open_handle("misuse");
  const bool odd_one = my_rank() == 1;
  std::vector<int32_t> cells(4);
  int yes = 0;
  CHECK(protect_rows(ckpt, cells) == CKPT_OK);
  CHECK((odd_one ? ckpt_wait(ckpt, CKPT_DRAINED) : ckpt_save(ckpt, 1)) == -EINVAL);
  CHECK_THAT(ckpt_error(), Contains("some call ckpt_save and some ckpt_wait"));
  CHECK(ckpt_wait(ckpt, odd_one ? CKPT_CAPTURED : CKPT_DRAINED) == -EINVAL);
  CHECK(ckpt_should_save(ckpt, odd_one ? nullptr : &yes) == -EINVAL);
  CHECK(ckpt_restore_version(ckpt, odd_one ? 1 : 2) == -EINVAL);
  CHECK(ckpt_end(ckpt, 1) == -EINVAL);
  CHECK(protect_rows(ckpt, cells, odd_one ? 3 : 4) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, nullptr) == -EINVAL);
  CHECK_THAT(ckpt_error(), Contains("disagree on the regions' names, types or shapes"));

  const int64_t global = 8;
  const int64_t two = 2;
  int64_t offset = odd_one ? 7 : 0;
  CHECK(ckpt_unprotect(ckpt, "100% grid") == CKPT_OK);
  ckpt_protect_array(ckpt, "line", cells.data(), CKPT_INT32, 1, &global, &offset, &two);
  CHECK(ckpt_save(ckpt, 1) == -EINVAL);
  CHECK_THAT(ckpt_error(),
             Contains("rank 1: cannot protect 'line': in dimension 0, 2 elements from offset 7"));
  offset = 0;
  CHECK(ckpt_protect_array(ckpt, "line", cells.data(), CKPT_INT32, 1, &global, &offset, &two) ==
        CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == CKPT_OK);
  CHECK(ckpt_protect_array(ckpt, "line", cells.data(), CKPT_FLOAT32, 1, &global, &offset, &two) ==
        CKPT_OK);
  CHECK(ckpt_restore(ckpt, nullptr) == -EINVAL);
  offset = odd_one ? 1 : 0;
  CHECK(ckpt_protect_array(ckpt, "line", cells.data(), CKPT_INT32, 1, &global, &offset, &two) ==
        CKPT_OK);
  CHECK(ckpt_restore(ckpt, nullptr) == -EINVAL);
  CHECK_THAT(ckpt_error(), Contains("no rank saved 'line'[2]"));
  CHECK(ckpt_close(ckpt) == CKPT_OK);

  for (const char* options :
       {"arena=5", "arena=1KiB", "kep=1", "interval=1s mtbf=1h", "signal=KILL"}) {
    CHECK(ckpt_open_with(MPI_COMM_WORLD, "misuse", odd_one ? options : "", &ckpt) == -EINVAL);
  }
}
