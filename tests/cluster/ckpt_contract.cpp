// What ckpt.h promises, checked by every rank of a real job. Needs four ranks and a small buffer.
//
// CHECK goes on after a failure, so no rank leaves the others waiting in a collective.
#define CATCH_CONFIG_RUNNER
#include <ckpt.h>

#include <array>
#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>
#include <numeric>

using Catch::Contains;

namespace {

int my_rank() {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

ckpt_t* open(const char* name, const char* options = "") {
  ckpt_t* ckpt = nullptr;
  const int status = ckpt_open_with(MPI_COMM_WORLD, name, options, &ckpt);
  INFO(ckpt_error());
  REQUIRE(status == CKPT_OK);
  return ckpt;
}

template <class Action>
void on_first_rank(Action action) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (my_rank() == 0) action();
  MPI_Barrier(MPI_COMM_WORLD);
}

/// Saves each version with the version as its value, and drains it.
void save_numbers(const char* name, const char* options, std::initializer_list<int64_t> versions) {
  ckpt_t* ckpt = open(name, options);
  for (int64_t value : versions) {
    CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
    CHECK(ckpt_save(ckpt, value) == CKPT_OK);
    CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  }
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

void flip_last_bit(const char* path) {
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  const int last = file.seekg(-1, std::ios::end).get();
  file.seekp(-1, std::ios::end).put(static_cast<char>(last ^ 1));
}

int protect_rows(ckpt_t* ckpt, std::vector<int32_t>& rows, int64_t width = 4) {
  const std::array<int64_t, 2> global{4, width};
  const std::array<int64_t, 2> offset{my_rank(), 0};
  const std::array<int64_t, 2> count{1, width};
  return ckpt_protect_array(ckpt, "100% grid", rows.data(), CKPT_INT32, 2, global.data(),
                            offset.data(), count.data());
}

}  // namespace

TEST_CASE("With no version, a restore changes nothing") {
  ckpt_t* ckpt = open("never");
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
  ckpt_t* ckpt = open("sizes");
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
  ckpt_t* ckpt = open("arrays");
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

TEST_CASE("One rank's mistake is every rank's error, and the handle goes on") {
  ckpt_t* ckpt = open("mistakes");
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

TEST_CASE("A run that restored nothing cannot bury an earlier one unawares") {
  save_numbers("rerun", "", {5});
  ckpt_t* ckpt = open("rerun");
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 5) == -EEXIST);
  CHECK_THAT(ckpt_error(), Contains("fresh=yes"));
  CHECK(ckpt_close(ckpt) == CKPT_OK);

  save_numbers("rerun", "fresh=yes", {5, 1});
  CHECK(std::filesystem::read_symlink("checkpoints/rerun/latest") == "1");
  CHECK(std::filesystem::exists("checkpoints/rerun/5.displaced-1/manifest.json"));
}

TEST_CASE("A damaged version is passed over, and none intact is an error") {
  save_numbers("damage", "destination=first", {1, 2});
  // Under another destination the buffer holds no copy.
  on_first_rank([] {
    std::filesystem::copy("first", "moved", std::filesystem::copy_options::recursive);
    flip_last_bit("moved/damage/2/rank00003.h5");
  });
  ckpt_t* ckpt = open("damage", "destination=moved");
  int64_t value = 0;
  int64_t version = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, &version) == CKPT_OK);
  CHECK(version == 1);
  CHECK(value == 1);

  on_first_rank([] { flip_last_bit("moved/damage/1/manifest.json"); });
  CHECK(ckpt_restore(ckpt, &version) == -EIO);
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("A save that cannot fit says how much it needs, and removes nothing") {
  ckpt_t* ckpt = open("large");
  std::vector<char> bytes(1, 'a');
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), 1) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == CKPT_OK);
  bytes.assign(40 << 20, 'b');
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), bytes.size()) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 2) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_PROTECTED) == -ENOSPC);
  CHECK_THAT(ckpt_error(), Contains("needs 160 MiB"));

  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), 1) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, nullptr) == CKPT_OK);
  CHECK(bytes.front() == 'a');
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("Far more is saved than the buffer holds, since old versions leave it") {
  ckpt_t* ckpt = open("many");
  std::vector<char> bytes(4 << 20);
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), bytes.size()) == CKPT_OK);
  for (int version = 1; version <= 30; ++version) CHECK(ckpt_save(ckpt, version) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  CHECK(std::filesystem::read_symlink("checkpoints/many/latest") == "30");
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("A failed drain is returned by the next wait, and tried again by the one after") {
  ckpt_t* ckpt = open("drain", "destination=blocked");
  on_first_rank([] { std::ofstream{"blocked"}; });
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == -ENOTDIR);
  CHECK_THAT(ckpt_error(), Contains("version 1 of checkpoint 'drain' was not drained"));
  on_first_rank([] { std::filesystem::remove("blocked"); });
  CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int failures = Catch::Session().run(argc, argv);
  MPI_Finalize();
  return failures;
}
