// Calls between workers, over the fake network.
#include <sodium.h>

#include <functional>

#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::fabric {
namespace {

using fakes::must;

struct Echo {
  static constexpr std::string_view kName = "test.echo";
  using Reply = std::string;
  std::string text;
  uint32_t delay_seconds = 0;
};

struct GetBulk {
  static constexpr std::string_view kName = "test.get_bulk";
  using Reply = BulkData;
};

struct Peer {
  Peer(fakes::FakeNetwork& network, uint32_t index, std::byte key = std::byte{1})
      : clock(network.clock),
        transport(network),
        rpc(clock, lanes, transport, NodeId{index}, 2, Bytes(32, key)) {
    rpc.service().add(this, &Peer::echo);
    rpc.service().add(this, &Peer::get_bulk);
  }

  Async<std::string> echo(const Echo& request) {
    ++served;
    co_await sleep_for(clock, 1s * request.delay_seconds);
    co_return request.text;
  }

  Async<BulkData> get_bulk(const GetBulk& /*request*/) { return rpc.pack(kMiB, filler); }

  Async<std::optional<uint32_t>> fill(ByteSpan into) const {
    write(into);
    co_return std::optional<uint32_t>();
  }

  std::function<void(ByteSpan)> write = [](ByteSpan) {};
  Messenger::Filler filler = std::bind_front(&Peer::fill, this);
  Clock& clock;
  InlinePool lanes;
  fakes::FakeTransport transport;
  Rpc rpc;
  int served = 0;
};

struct RpcFixture {
  fakes::FakeClock clock;
  fakes::FakeNetwork network{clock};
  Peer caller{network, 0};
  Peer callee{network, 1};

  [[nodiscard]] Membership with_caller(const Peer& first, uint32_t epoch = 1) const {
    return {Epoch{epoch},
            {{first.transport.address(), Epoch{epoch}}, {callee.transport.address(), Epoch{1}}}};
  }
  void join() {
    must(caller.rpc.join(with_caller(caller)));
    must(callee.rpc.join(with_caller(caller)));
  }
  Result<std::string> call(Peer& from, const Echo& request) {
    return clock.finish(from.rpc.call(NodeId{1}, request));
  }
};

Task<> count_echo(Rpc& rpc, Echo request, int& matches) {
  const auto reply = co_await rpc.call(NodeId{1}, request);
  if (reply && *reply == request.text) ++matches;
}

TEST_CASE_METHOD(RpcFixture, "Large messages are fetched, and queue for registered memory") {
  join();
  int matches = 0;
  Gate calls(clock);
  for (uint32_t i = 0; i < 10; ++i)
    calls.spawn(count_echo(caller.rpc, {fakes::pattern(kMiB, i)}, matches));
  clock.finish(calls.join());
  clock.pass(1s);
  CHECK(matches == 10);
  CHECK(callee.rpc.fetched_bytes() > 10 * kMiB);
  CHECK(caller.transport.open_bulks() + callee.transport.open_bulks() == 0);
  CHECK(call(caller, {std::string(2 * kMiB, 'x')}).code() == EMSGSIZE);
}

TEST_CASE_METHOD(RpcFixture, "Registered memory that anybody can read has nothing in the clear") {
  network.has_guessable_key = GENERATE(false, true);
  join();
  const std::string secret = "the patient's name";
  std::string text(GENERATE(1000UL, 100'000UL), ' ');
  text.replace(500, secret.size(), secret);
  size_t sightings = 0;
  const auto look_at = [&](ByteView memory) {
    if (!std::ranges::search(memory, bytes_of(secret)).empty()) ++sightings;
  };
  network.loses = [&](NodeId, ByteView frame) {
    look_at(frame);
    for (const Peer* peer : {&caller, &callee}) {
      for (const auto& bulk : peer->transport.bulk_memory()) look_at(bulk.second);
    }
    return false;
  };
  CHECK((must(call(caller, {text})) == text));
  CHECK((std::exchange(sightings, 0) == 0) == network.has_guessable_key);

  callee.write = [&](ByteSpan into) {
    copy_bytes(bytes_of(secret), into);
    for (const auto& bulk : callee.transport.bulk_memory()) look_at(bulk.second);
  };
  const GetBulk request;
  const BulkData bulk_data = must(clock.finish(caller.rpc.call(NodeId{1}, request)));
  const Fetched fetched = must(clock.finish(caller.rpc.unpack(NodeId{1}, bulk_data)));
  CHECK(std::ranges::equal(fetched->first(secret.size()), bytes_of(secret)));
  CHECK((sightings == 0) == network.has_guessable_key);
}

TEST_CASE_METHOD(RpcFixture, "A worker sends no faster than its limit, and no slower") {
  join();
  caller.rpc.limit_rate(10 * kMiB);
  const Instant start = clock.now();
  int matches = 0;
  Gate calls(clock);
  for (uint32_t i = 0; i < 50; ++i)
    calls.spawn(count_echo(caller.rpc, {std::string(kMiB, 'x')}, matches));
  clock.finish(calls.join());
  CHECK(matches == 50);
  CHECK((clock.now() - start + 50ms) / 100ms == 50);
}

TEST_CASE_METHOD(RpcFixture, "A call lasts as long as its handler works") {
  join();
  CHECK(must(call(caller, {"slow", 3600})) == "slow");
  CHECK(callee.served == 1);
}

TEST_CASE_METHOD(RpcFixture, "A call whose request or reply is lost fails in bounded time") {
  join();
  const NodeId deaf{GENERATE(0U, 1U)};
  bool lost_one = false;
  network.loses = [&](NodeId to, ByteView) { return to == deaf && !std::exchange(lost_one, true); };
  const Instant start = clock.now();
  CHECK(call(caller, {"lost"}).code() == EIO);
  CHECK(clock.now() - start < 40s);
}

TEST_CASE_METHOD(RpcFixture, "A request that was given up does not begin after a later one") {
  join();
  const auto usual = std::exchange(
      network.delays, [](uint32_t, uint32_t) { return std::vector<Duration>{Duration(1min)}; });
  CHECK(call(caller, {"overtaken"}).code() == EIO);
  network.delays = usual;
  CHECK(must(call(caller, {"later"})) == "later");
  clock.pass(2min);
  CHECK(callee.served == 1);
}

TEST_CASE_METHOD(RpcFixture, "A brief call finds that a silent peer has come back") {
  join();
  network.loses = [](NodeId, ByteView) { return true; };
  CHECK(clock.finish(caller.rpc.try_call(NodeId{1}, GetBulk{})).code() == ETIMEDOUT);
  clock.pass(1min);
  network.loses = [](NodeId, ByteView) { return false; };
  CHECK(clock.finish(caller.rpc.try_call(NodeId{1}, GetBulk{})));
}

TEST_CASE_METHOD(
    RpcFixture,
    "A brief wait for data ends soon if its sender stops after sending the bulk handle") {
  join();
  const BulkData bulk_data = must(clock.finish(caller.rpc.try_call(NodeId{1}, GetBulk{})));
  callee.transport.close();
  const Instant start = clock.now();
  CHECK(clock.finish(caller.rpc.unpack(NodeId{1}, bulk_data, Timeout::kShort)).code() == ETIMEDOUT);
  CHECK(clock.now() - start < 5s);
}

TEST_CASE_METHOD(RpcFixture, "A peer without the buffer's key is not served") {
  join();
  Peer outsider(network, 0, std::byte{2});
  must(outsider.rpc.join(with_caller(outsider)));
  CHECK(call(outsider, {"let me in"}).code() == EIO);
  CHECK(callee.served == 0);
}

TEST_CASE_METHOD(RpcFixture, "A peer from a later release is not served") {
  join();
  Bytes frame;
  network.loses = [&](NodeId, ByteView sent) {
    if (frame.empty()) frame = copy_of(sent);
    return true;
  };
  CHECK_FALSE(call(caller, {"intercepted"}));
  network.loses = [](NodeId, ByteView) { return false; };
  const bool later = GENERATE(false, true);
  if (later) frame.front() = std::byte{99};
  const std::vector<unsigned char> key(32, 1);
  auto* raw_frame = reinterpret_cast<unsigned char*>(frame.data());
  const size_t length = frame.size() - crypto_generichash_BYTES_MIN;
  crypto_generichash(&raw_frame[length], crypto_generichash_BYTES_MIN, raw_frame, length,
                     key.data(), key.size());
  caller.transport.send(NodeId{1}, frame);
  clock.pass(1s);
  CHECK(callee.served == (later ? 0 : 1));
}

TEST_CASE("Peers whose operations are refused, or never complete, hold up no other") {
  fakes::FakeClock clock;
  const NodeId refusing{0};
  const NodeId healthy{9};
  std::vector<Outbox::Share> never_completed;
  size_t served = 0;
  Outbox outbox(clock, [&](NodeId peer, Outbox::Operation&, Outbox::Share share) {
    if (peer == healthy) ++served;
    if (peer != healthy && peer != refusing) never_completed.push_back(std::move(share));
    return peer != refusing;
  });
  for (const uint32_t peer : {0U, 1U, 2U, 3U, raw(healthy)}) {
    for (int count = 0; count < 300; ++count) {
      outbox.add(NodeId{peer}, {});
      outbox.add(NodeId{peer}, {.take = [](const Fetched&) {}});
      outbox.post_waiting();
    }
  }
  CHECK(served == 600);
  clock.pass(1min);
  outbox.post_waiting();
  CHECK(outbox.is_empty());
}

TEST_CASE_METHOD(RpcFixture, "A worker that has been replaced is fenced off") {
  join();
  Peer successor(network, 0);
  must(successor.rpc.join(with_caller(successor, 2)));
  must(callee.rpc.join(with_caller(successor, 2)));
  CHECK(call(caller, {"stale"}).code() == EIO);
  CHECK(must(call(successor, {"current"})) == "current");
  CHECK(callee.served == 1);
}

TEST_CASE_METHOD(RpcFixture,
                 "A request from an epoch that the callee has yet to hear of waits for it") {
  must(caller.rpc.join(with_caller(caller)));
  clock.after(2s, [&] { must(callee.rpc.join(with_caller(caller))); });
  CHECK(must(call(caller, {"early"})) == "early");
}

}  // namespace
}  // namespace cistern::fabric
