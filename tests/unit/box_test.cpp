// The geometry by which a restore finds its elements.
#include "libckpt/format/box.hpp"

#include <random>

#include "libckpt/restore/restore_plan.hpp"
#include "tests/catch.hpp"

namespace cistern::ckpt {
namespace {

Box random_box_in(const Box& outer, std::mt19937& random) {
  Box box = outer;
  for (size_t d = 0; d < box.count.size(); ++d) {
    const int64_t skip = std::uniform_int_distribution<int64_t>(0, outer.count[d] - 1)(random);
    box.offset[d] += skip;
    box.count[d] = std::uniform_int_distribution<int64_t>(1, outer.count[d] - skip)(random);
  }
  return box;
}

/// Each element of a 3-D box, in row-major order, as its coordinates written in decimal.
std::vector<int64_t> elements_of(const Box& box) {
  std::vector<int64_t> elements;
  for (int64_t i = 0; std::cmp_less(i, box.volume()); ++i) {
    const int64_t x = box.offset[0] + (i / box.count[2] / box.count[1]);
    const int64_t y = box.offset[1] + (i / box.count[2] % box.count[1]);
    elements.push_back((100 * x) + (10 * y) + box.offset[2] + (i % box.count[2]));
  }
  return elements;
}

TEST_CASE("A part and what is left of its box cover the box exactly once") {
  std::mt19937 random(GENERATE(range(0U, 100U)));
  const Box whole{{1, 2, 0}, {4, 3, 3}};
  const Box block = random_box_in(whole, random);
  const Box part = random_box_in(block, random);
  std::vector<Box> pieces = subtract(block, part);
  pieces.push_back(part);

  const std::vector<int64_t> source = elements_of(whole);
  std::vector<int64_t> copied(block.volume());
  for (const Box& piece : pieces) {
    Runs runs(piece, whole, block);
    do {
      for (uint64_t i = 0; i < runs.length(); ++i)
        copied.at(runs.to() + i) += source.at(runs.from() + i);
    } while (runs.next());
  }
  CHECK(copied == elements_of(block));
}

TEST_CASE("A block that is restored as it was saved is one run") {
  const Box block{{5, 0, 2}, {4, 3, 3}};
  Runs runs(block, block, block);
  CHECK(runs.length() == 36);
  CHECK_FALSE(runs.next());
}

TEST_CASE("A box is cut up in row-major order, within any limit") {
  const Box whole{{1, 2, 0}, {4, 3, 5}};
  const uint64_t limit = GENERATE(1U, 4U, 14U, 31U, 60U);
  std::vector<int64_t> elements;
  for (const Box& piece : cut_up(whole, limit)) {
    CHECK(piece.volume() <= limit);
    std::ranges::copy(elements_of(piece), std::back_inserter(elements));
  }
  CHECK(elements == elements_of(whole));
}

TEST_CASE("Elements that no rank saved, and own bytes on other ranks, cannot be restored") {
  const Manifest manifest{.regions = {{"array", "int8", {6}, {{0, 0, {0}, {2}}, {1, 0, {3}, {3}}}},
                                      {"own", "bytes", {}, {{0, 0, {0}, {1}}, {1, 0, {0}, {1}}}}}};
  const std::vector<Region> array{{{"array", 1, {6}, {{0}, {6}}}}};
  CHECK(RestorePlan::make(manifest, array, 0, 1).error().message == "no rank saved 'array'[2]");
  const std::vector<Region> own{{{"own", 0, {}, {{0}, {1}}}}};
  CHECK(RestorePlan::make(manifest, own, 1, 2));
  CHECK_THAT(RestorePlan::make(manifest, own, 1, 3).error().message, Catch::Contains("of 2 ranks"));
}

}  // namespace
}  // namespace cistern::ckpt
