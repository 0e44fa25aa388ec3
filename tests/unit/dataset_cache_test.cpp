// The room in which a node keeps datasets.
#include "common/site/dataset_cache.hpp"

#include <unistd.h>

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::dataset_caches {
namespace {

using fakes::must;

struct Room {
  std::pair<CacheDirectoryGrant, Fd> open_directory(const std::string& name, uint64_t whole,
                                                    uint64_t share = 0,
                                                    uint64_t version = 1) const {
    return must(dataset_cache.open_directory(
        {::getuid(), ::getgid()}, {.name = name, .source = Location::file_system("/" + name)},
        {version, whole, share}));
  }
  [[nodiscard]] std::string names(const DatasetFilter& filter = {}) const {
    std::string all;
    for (const CachedDataset& dataset : must(dataset_cache.survey(filter))) all += dataset.name;
    return all;
  }

  fakes::Scratch device;
  DatasetCache dataset_cache{{device / "", 100}};
};

TEST_CASE("Datasets are evicted least recently used first, and never while in use") {
  const Room room;
  const auto held = room.open_directory("a", 30);
  room.open_directory("b", 30);
  room.open_directory("c", 30);
  room.open_directory("b", 30);
  room.open_directory("d", 30);
  CHECK(room.names() == "abd");
  CHECK(room.open_directory("e", 71, 40).first.bytes == 40);
  CHECK(room.names() == "ade");
  CHECK(room.open_directory("f", 200, 90).first.bytes == 70);
  CHECK(room.names({.evict = "a"}) == "a");
  CHECK(room.names({.evict = "f"}) == "f");
  CHECK(room.names() == "a");
  CHECK(room.names({.uid = ::getuid() + 1}).empty());
}

TEST_CASE("Jobs share the room of one version of a dataset, but not of two") {
  const Room room;
  const auto first = room.open_directory("a", 60);
  CHECK(first.first.alone);
  const auto same = room.open_directory("a", 60);
  CHECK((same.first.bytes == 60 && !same.first.alone));
  CHECK(room.open_directory("a", 60, 60, 2).first.bytes == 40);
}

}  // namespace
}  // namespace cistern::dataset_caches
