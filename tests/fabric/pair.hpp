// Two real transports on one loop, each the other's peer.
#pragma once

#include <sodium.h>

#include <set>

#include "bbd/worker/fabric/fabric_transport.hpp"
#include "tests/catch.hpp"

namespace cistern::fabric {

inline constexpr NodeId kNear{0};
inline constexpr NodeId kFar{1};

inline Bytes random_bytes(size_t length) {
  Bytes bytes(length);
  randombytes_buf(bytes.data(), length);
  return bytes;
}

struct Pair {
  explicit Pair(const FabricConfig& config) : Pair(config, config) {}
  Pair(const FabricConfig& near_config, const FabricConfig& far_config)
      : near(open(near_config)), far(open(far_config)) {
    introduce();
  }

  [[nodiscard]] std::unique_ptr<Transport> open(const FabricConfig& config) const {
    REQUIRE(sodium_init() >= 0);
    auto opened = open_transport(*loop, config, "127.0.0.1");
    if (!opened) FAIL(opened.error().message);
    return std::move(*opened);
  }

  void introduce() {
    REQUIRE(near->set_peer(kFar, far->address()));
    REQUIRE(far->set_peer(kNear, near->address()));
    far->set_receiver([this](ByteView frame) { heard.insert(copy_of(frame)); });
  }

  /// Runs the loop until `done`, which must come.
  void run_until(const std::function<bool()>& done) const {
    const Instant deadline = loop->now() + 60s;
    std::function<void()> look = [&] {
      if (done() || loop->now() > deadline) {
        loop->stop();
      } else {
        loop->after(1ms, look);
      }
    };
    loop->post(look);
    loop->run();
    REQUIRE(done());
  }

  /// From near to far.
  void check_frames(size_t count) {
    std::multiset<Bytes> sent;
    heard.clear();
    for (size_t i = 0; i < count; ++i)
      near->send(kFar, *sent.insert(
                           random_bytes(i == 0 ? kMaxFrameBytes : 1 + (i * 97 % kMaxFrameBytes))));
    run_until([&] { return heard.size() >= count; });
    CHECK((heard == sent));
  }

  /// `far` allocates as many bulk buffers as it can, and `near` reads them.
  void check_bulk() const {
    std::vector<Region> regions;
    size_t read = 0;
    size_t wrong = 0;
    for (size_t length = kMaxBulkBytes; const auto bulk = far->allocate_bulk(length);
         length = (length * 2 / 3) + 1) {
      const Bytes bytes = random_bytes(length);
      copy_bytes(bytes, bulk->memory);
      regions.push_back(bulk->region);
      near->fetch(kFar, bulk->region, [&read, &wrong, bytes](const Fetched& fetched) {
        ++read;
        if (text_of(*fetched) != text_of(bytes)) ++wrong;
      });
    }
    REQUIRE(regions.size() > 16);
    run_until([&] { return read == regions.size(); });
    CHECK(wrong == 0);
    for (const Region& region : regions) far->free_bulk(region);
  }

  std::unique_ptr<Loop> loop = Loop::create();
  std::unique_ptr<Transport> near;
  std::unique_ptr<Transport> far;
  std::multiset<Bytes> heard;
};

}  // namespace cistern::fabric
