// Which version is restored, and which are kept.
#include <thread>

#include "tests/cluster/contract/support.hpp"

TEST_CASE("A run that restored nothing cannot bury an earlier one unawares") {
  save_numbers("rerun", "", {5});
  ckpt_t* ckpt = open_handle("rerun");
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 5) == -EEXIST);
  CHECK_THAT(ckpt_error(), Contains("fresh=yes"));
  CHECK(ckpt_close(ckpt) == CKPT_OK);

  save_numbers("rerun", "fresh=yes", {5, 1});
  CHECK(latest_of("checkpoints/rerun") == "1");
  CHECK(exists("checkpoints/rerun/5.displaced-1/manifest.json"));
}

TEST_CASE("A version can be chosen, and then no other will do") {
  save_numbers("choice", "keep=3", {1, 2, 3});
  ckpt_t* ckpt = open_handle("choice");
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_restore_version(ckpt, 2) == CKPT_OK);
  CHECK(value == 2);
  CHECK(ckpt_restore_version(ckpt, 4) == -ENOENT);
  flip_last_bit("checkpoints/choice/1/rank00001.h5");
  CHECK(ckpt_restore_version(ckpt, 1) == -EIO);
  CHECK_THAT(ckpt_error(), Contains("1/rank00001.h5' fails its checksum"));
  CHECK(ckpt_restore_version(ckpt, CKPT_LATEST) == CKPT_OK);
  CHECK(value == 3);
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("A damaged version is passed over, and none intact is an error") {
  save_numbers("damage", "", {1, 2});
  move_to_backing_only("damage");
  flip_last_bit("moved/damage/2/rank00003.h5");
  ckpt_t* ckpt = open_handle("damage", "destination=moved");
  int64_t value = 0;
  int64_t version = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, &version) == CKPT_OK);
  CHECK(version == 1);
  CHECK(value == 1);

  flip_last_bit("moved/damage/1/manifest.json");
  CHECK(ckpt_restore(ckpt, &version) == -EIO);
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("A version that was found damaged does not count among those that are kept") {
  save_numbers("retention", "", {1, 2});
  move_to_backing_only("retention");
  on_first_rank([] { std::filesystem::resize_file("moved/retention/2/rank00002.h5", 100); });
  ckpt_t* ckpt = open_handle("retention", "destination=moved");
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, nullptr) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 3) + ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  CHECK(exists("moved/retention/1"));
  CHECK(ckpt_close(ckpt) == CKPT_OK);
  save_numbers("retention", "destination=moved", {4});
  CHECK_FALSE((exists("moved/retention/1") || exists("moved/retention/2")));
}

TEST_CASE("Query, allocate and restore get past a damaged version of another size") {
  std::vector<char> bytes(20, 'a');
  ckpt_t* ckpt = open_handle("resized");
  ckpt_region_t region{};
  for (const size_t version : {1U, 2U}) {
    CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), 10 * version) == CKPT_OK);
    CHECK(ckpt_save(ckpt, static_cast<int64_t>(version)) == CKPT_OK);
    CHECK(ckpt_query(ckpt, CKPT_LATEST, "bytes", &region) == CKPT_OK);
    CHECK(region.bytes == 10 * version);
    CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  }
  CHECK(ckpt_close(ckpt) == CKPT_OK);
  move_to_backing_only("resized");
  flip_last_bit("moved/resized/2/rank00001.h5");
  for (const int expected : {-EINVAL, CKPT_OK}) {
    ckpt = open_handle("resized", "destination=moved");
    CHECK(ckpt_query(ckpt, CKPT_LATEST, "bytes", &region) == CKPT_OK);
    CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), region.bytes) == CKPT_OK);
    CHECK(ckpt_restore(ckpt, nullptr) == expected);
    CHECK(ckpt_close(ckpt) == CKPT_OK);
  }
  CHECK(region.version == 1);
}

TEST_CASE("Ranks that do not share the destination are told that nothing was committed",
          "[direct]") {
  // Each rank has a node of its own, and each node a /dev/shm.
  ckpt_t* ckpt = open_handle("apart", "destination=/dev/shm/apart");
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) + ckpt_save(ckpt, 1) == CKPT_OK);
  CHECK(ckpt_close(ckpt) == -EIO);
  CHECK_THAT(ckpt_error(), Contains("do all ranks share the destination?"));
  std::filesystem::remove_all("/dev/shm/apart");
}

TEST_CASE(
    "A rank that closes early, or abandons its handle, leaves nobody hanging and loses nothing") {
  std::vector<char> bytes(1 << 20);
  ckpt_t* ckpt = open_handle("early");
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), bytes.size()) + ckpt_save_deferred(ckpt, 1) ==
        CKPT_OK);
  ckpt_abandon(ckpt);

  ckpt = open_handle("early");
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), 1) == CKPT_OK);
  ckpt_region_t region{};
  CHECK(ckpt_query(ckpt, 1, "bytes", &region) == CKPT_OK);
  if (my_rank() != 1) CHECK(ckpt_save(ckpt, 2) == -EINVAL);
  CHECK(ckpt_close(ckpt) == -EINVAL);
}

TEST_CASE("Of two handles on one name, the older cannot save once the newer has") {
  ckpt_t* older = open_handle("twice");
  int64_t value = 0;
  CHECK(ckpt_protect(older, "value", &value, sizeof value) == CKPT_OK);
  save_numbers("twice", "", {1});
  CHECK(ckpt_save(older, 2) == CKPT_OK);
  CHECK(ckpt_close(older) == -EBUSY);
  CHECK(latest_of("checkpoints/twice") == "1");
}

TEST_CASE("A save that cannot fit says how much it needs, and removes nothing", "[buffer]") {
  ckpt_t* ckpt = open_handle("large", GENERATE("fresh=yes", "fresh=yes arena=2MiB"));
  std::vector<char> bytes(16 << 20, 'a');
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), 1 << 20) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == CKPT_OK);

  bytes.assign(40 << 20, 'b');
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), bytes.size()) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 2) == -ENOSPC);
  CHECK_THAT(ckpt_error(), Contains("needs 160 MiB, and the buffer holds 128 MiB"));

  // This one would fit in an empty buffer, so it fails only as it is stored.
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), 31 << 20) == CKPT_OK);
  const int saved = ckpt_save(ckpt, 2);
  CHECK(saved + ckpt_wait(ckpt, CKPT_PROTECTED) == -ENOSPC);
  CHECK_THAT(ckpt_error(), Contains("needs 124 MiB"));

  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), 1 << 20) == CKPT_OK);
  CHECK(ckpt_restore(ckpt, nullptr) == CKPT_OK);
  CHECK(bytes.front() == 'a');
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("Far more is saved than the buffer holds, since old versions leave it", "[buffer]") {
  ckpt_t* ckpt = open_handle("many");
  std::vector<char> bytes(4 << 20);
  CHECK(ckpt_protect(ckpt, "bytes", bytes.data(), bytes.size()) == CKPT_OK);
  for (int version = 1; version <= 30; ++version) CHECK(ckpt_save(ckpt, version) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  CHECK(latest_of("checkpoints/many") == "30");
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("With drain_every, only some saves drain unasked", "[buffer]") {
  ckpt_t* ckpt = open_handle("some", "drain_every=3 keep=9");
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  for (const int64_t version : {1, 2, 3}) CHECK(ckpt_save(ckpt, version) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_PROTECTED) == CKPT_OK);
  while (!exists("checkpoints/some/latest")) std::this_thread::yield();
  for (const int64_t version : {4, 5}) CHECK(ckpt_save(ckpt, version) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  for (const int version : {1, 2, 3, 4, 5}) {
    CHECK(exists("checkpoints/some/" + std::to_string(version)) == (version == 3 || version == 5));
  }
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("A failed drain is returned by the next wait, and tried again by the one after",
          "[buffer]") {
  ckpt_t* ckpt = open_handle("drain", "destination=blocked");
  on_first_rank([] {
    std::filesystem::remove_all("blocked");
    std::ofstream{"blocked"};
  });
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == -ENOTDIR);
  CHECK_THAT(ckpt_error(), Contains("version 1 of checkpoint 'drain' was not drained"));
  on_first_rank([] { std::filesystem::remove("blocked"); });
  CHECK(ckpt_wait(ckpt, CKPT_DRAINED) == CKPT_OK);
  CHECK(ckpt_close(ckpt) == CKPT_OK);
}

TEST_CASE("A save that cannot be written is the next call's error", "[direct]") {
  on_first_rank([] { std::filesystem::create_directories("unwritable/late"); });
  ckpt_t* ckpt = open_handle("late", "destination=unwritable");
  on_first_rank(
      [] { std::filesystem::permissions("unwritable/late", std::filesystem::perms{0555}); });
  int64_t value = 0;
  CHECK(ckpt_protect(ckpt, "value", &value, sizeof value) == CKPT_OK);
  CHECK(ckpt_save(ckpt, 1) == CKPT_OK);
  CHECK(ckpt_wait(ckpt, CKPT_PROTECTED) == -EACCES);
  CHECK_THAT(ckpt_error(), Contains("version 1 of 'late' was not written"));
  on_first_rank(
      [] { std::filesystem::permissions("unwritable/late", std::filesystem::perms{0755}); });
  CHECK(ckpt_save(ckpt, 2) == CKPT_OK);
  CHECK(ckpt_close(ckpt) == CKPT_OK);
  CHECK(exists("unwritable/late/2/manifest.json"));
}
