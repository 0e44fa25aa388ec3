// What the transport promises on any provider. run.sh names the one to use.
#include <rdma/fabric.h>

#include "common/system/posix.hpp"
#include "tests/fabric/pair.hpp"

namespace cistern::fabric {
namespace {

FabricConfig port_under_test() {
  const std::string port = environment_variable("CISTERN_TEST_PORT");
  return port.ends_with("-like") ? FabricConfig{"strict", {port}} : FabricConfig{port};
}

TEST_CASE("the libfabric that was asked for is the one that runs", "[port][rails]") {
  CHECK(std::to_string(FI_MAJOR(fi_version())) == environment_variable("CISTERN_TEST_LIBFABRIC"));
}

TEST_CASE("memory is exposed where the provider picks its keys", "[port]") {
  const Pair pair(port_under_test());
  CHECK(pair.near->has_guessable_key() == (port_under_test().provider == "strict"));
}

TEST_CASE("more frames than there are slots all arrive whole", "[port]") {
  Pair(port_under_test()).check_frames(1000);
}

TEST_CASE("bulk buffers of every size are read whole, and their memory is reused", "[port]") {
  const Pair pair(port_under_test());
  for (int round = 0; round < 3; ++round) pair.check_bulk();
}

TEST_CASE("a peer's new process takes the place of its last", "[port]") {
  Pair pair(port_under_test());
  pair.check_frames(10);
  const auto replaced = std::exchange(pair.far, pair.open(port_under_test()));
  replaced->set_receiver([](ByteView) { FAIL("the last process was sent a frame"); });
  pair.introduce();
  pair.check_frames(10);
  pair.check_bulk();
}

TEST_CASE("a peer that has left is sent nothing, and holds up no other", "[port]") {
  Pair pair(port_under_test());
  const auto leaver = pair.open(port_under_test());
  leaver->set_receiver([](ByteView) { FAIL("a peer that had left was sent a frame"); });
  REQUIRE(pair.near->set_peer(NodeId{2}, leaver->address()));
  pair.near->drop_peer(NodeId{2});
  pair.near->send(NodeId{2}, random_bytes(10));
  pair.check_frames(10);
}

}  // namespace
}  // namespace cistern::fabric
