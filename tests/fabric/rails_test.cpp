// The choice of interfaces, and the use of several at once.
#include "bbd/worker/fabric/rails.hpp"

#include "bbd/worker/fabric/links.hpp"
#include "tests/fabric/pair.hpp"

namespace cistern::fabric {
namespace {

using Catch::Contains;

std::string names_of_fastest(const std::vector<Link>& links, const std::string& source) {
  std::string names;
  for (const Link& link : fastest_links(links, source)) names += link.name + " ";
  return names;
}

std::string rails_for(const FabricConfig& config) {
  Bytes memory(kMiB);
  const auto rails = open_rails(config, "127.0.0.1", memory);
  return rails ? describe(*rails) : rails.error().message;
}

TEST_CASE("the fastest interfaces that may reach a peer are chosen", "[rails]") {
  std::vector<Link> links{{"lo", "127.0.0.1", 0, false}, {"eth1", "10.1.0.1", 1000},
                          {"eth0", "10.0.0.1", 1000},    {"eth0", "10.0.0.2", 1000},
                          {"usb0", "10.9.0.1", 100},     {"docker0", "172.17.0.1", 10'000, false}};
  CHECK(names_of_fastest(links, "10.0.0.1") == "eth0 eth1 ");
  CHECK(names_of_fastest(links, "127.0.0.1").empty());
  CHECK(names_of_fastest(links, "fd00::1").empty());
  links.push_back({"ib1", "10.3.0.1", 100'000});
  links.push_back({"ib0", "10.2.0.1", 100'000});
  CHECK(names_of_fastest(links, "10.0.0.1") == "ib0 ib1 ");
}

TEST_CASE("a buffer on one machine stays on loopback", "[rails]") {
  CHECK_THAT(rails_for({}), Catch::Matches("tcp(;ofi_rxm)? on lo"));
}

TEST_CASE("all the named interfaces that a node has are used, and no other", "[rails]") {
  CHECK(rails_for({"strict", {"efa-like", "absent", "cxi-like"}}) ==
        "strict on efa-like, strict on cxi-like");
  CHECK_THAT(rails_for({"auto", {"absent", "lo"}}), Catch::Matches("tcp(;ofi_rxm)? on lo"));
  CHECK_THAT(rails_for({"auto", {"absent"}}), Contains("no usable provider 'tcp' on 'absent'"));
  CHECK_THAT(rails_for({"pigeon"}), Contains("no usable provider 'pigeon' on this node"));
}

TEST_CASE("rails that differ in their keys and addressing serve one pool", "[rails]") {
  Pair pair({"strict", {"verbs-like", "cxi-like", "efa-like"}});
  pair.check_frames(500);
  pair.check_bulk();
}

TEST_CASE("a rail that does not work is passed over, and nothing is lost", "[rails]") {
  Pair pair({"strict", {GENERATE("never-connects", "fails-all"), "cxi-like"}});
  SECTION("frames") { pair.check_frames(500); }
  SECTION("bulk transfers") { pair.check_bulk(); }
}

TEST_CASE("nodes with unequal numbers of rails use those that both have", "[rails]") {
  const FabricConfig one{"strict", {"verbs-like"}};
  const FabricConfig two{"strict", {"verbs-like", "cxi-like"}};
  Pair pair = GENERATE(true, false) ? Pair(one, two) : Pair(two, one);
  pair.check_frames(100);
  pair.check_bulk();
}

TEST_CASE("nodes that share no provider say so", "[rails]") {
  const Pair pair({"strict", {"verbs-like"}});
  const Status refused = pair.near->set_peer(kFar, pair.open({})->address());
  REQUIRE(!refused);
  CHECK_THAT(refused.error().message,
             Contains("worker 1: it cannot be reached by strict on verbs-like"));
}

}  // namespace
}  // namespace cistern::fabric
