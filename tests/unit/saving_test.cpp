// What libckpt works out by itself: a part's bytes, and when to save and stop.
#include <numeric>

#include "libckpt/advice/pacer.hpp"
#include "libckpt/save/part_image.hpp"
#include "tests/catch.hpp"

namespace cistern::ckpt {
namespace {

TEST_CASE("A part is the same in whatever pieces it is copied, and holds no ghost cell") {
  std::vector<int16_t> cells(size_t{5} * 6);
  std::iota(cells.begin(), cells.end(), 0);
  std::string own = "seven b";
  const std::vector<Region> regions{
      {{"empty", 0, {}, {{0}, {0}}}},
      {{"grid", 2, {9, 9}, {{4, 4}, {3, 2}}},
       reinterpret_cast<std::byte*>(cells.data()),
       Box{{3, 2}, {5, 6}}},
      {{"own", 0, {}, {{0}, {7}}}, reinterpret_cast<std::byte*>(own.data())}};
  PartImage image;
  REQUIRE(*image.lay_out(regions));
  CHECK_FALSE(*image.lay_out(regions));

  Bytes whole(image.size());
  image.copy(regions, 0, whole);
  const std::vector<int16_t> interior{8, 9, 14, 15, 20, 21};
  CHECK(text_of(whole).substr(image.offsets()[1], 12) ==
        text_of(std::as_bytes(std::span(interior))));
  CHECK(text_of(whole).substr(image.offsets()[2], 7) == own);

  const size_t step = GENERATE(1U, 3U, 5U, 1000U);
  Bytes pieces(image.size());
  for (size_t at = 0; at < pieces.size(); at += step) {
    image.copy(regions, at, ByteSpan(pieces).subspan(at, std::min(step, pieces.size() - at)));
  }
  CHECK((pieces == whole));
}

TEST_CASE(
    "The best interval is Young's, less the cost, and never beyond the time between failures") {
  CHECK(best_interval(Seconds(50), Seconds(10'000)).count() == Approx(950));
  CHECK(best_interval(Seconds(80), Seconds(100)).count() == Approx(100));
}

TEST_CASE("A save falls due by the cost that was measured, its fence included") {
  const Instant start{1h};
  Pacer pacer({.mtbf_seconds = 10'000}, 0s, start);
  CHECK(pacer.should_save(start));
  pacer.note_save(10s);
  pacer.note_fence(80s);
  pacer.note_safe(start);
  CHECK_FALSE(pacer.should_save(start + 949s));
  CHECK(pacer.should_save(start + 951s));
}

TEST_CASE("Stopping allows for the longest step, two saves, the writing and the margin") {
  const Instant start{1h};
  Pacer pacer({}, 10s, start);
  CHECK_FALSE(pacer.should_stop(start, std::nullopt, 0));
  pacer.note_save(20s);
  CHECK_FALSE(pacer.should_stop(start + 100s, 151s, 0));
  CHECK(pacer.should_stop(start + 101s, 149s, 0));
  CHECK(pacer.should_stop(start + 102s, 151s, 100 * kMiB));
}

}  // namespace
}  // namespace cistern::ckpt
