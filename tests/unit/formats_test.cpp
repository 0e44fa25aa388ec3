// The wire encoding, manifests, record files and bbd.toml.
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/checksum.hpp"
#include "common/control/socket.hpp"
#include "common/encoding/record_file.hpp"
#include "common/site/config.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern {
namespace {

using Catch::Contains;
using fakes::must;

struct Sample {
  uint16_t number = 0;
  std::optional<std::string> text;
  std::vector<std::variant<bool, NodeId>> items;
};

TEST_CASE("The checksum is CRC32C, and can be extended") {
  CHECK(crc32c(bytes_of("123456789")) == 0xE3069283);
  CHECK(crc32c(bytes_of("6789"), crc32c(bytes_of("12345"))) == 0xE3069283);
}

TEST_CASE("A struct is encoded as its fields, and only the whole of that decodes") {
  const Bytes bytes = wire::encode(Sample{0x0102, "a", {NodeId{3}}});
  CHECK(text_of(bytes) == std::string_view("\2\1"
                                           "\1\1\0\0\0a"
                                           "\1\0\0\0"
                                           "\1\3\0\0\0",
                                           17));
  CHECK(wire::encode(must(wire::decode<Sample>(bytes))) == bytes);
  for (size_t length = 0; length < bytes.size(); ++length) {
    CHECK(wire::decode<Sample>(ByteView(bytes).first(length)).code() == EBADMSG);
  }
  CHECK(wire::decode<std::vector<std::string>>(wire::encode(UINT32_MAX)).code() == EBADMSG);
}

struct Grown {
  uint16_t number = 0;
  std::optional<std::string> text = "a default that a stored field overrides";
  std::vector<std::variant<bool, NodeId, double>> items;
  int64_t added = -7;
  std::vector<std::vector<uint32_t>> lists{};
  Result<Sample> result{};
};

TEST_CASE("A stored record reads back whole, with its empty and negative parts") {
  const Grown stored{1, {}, {true, 0.5}, INT64_MIN, {{}, {4, 5}, {}}, fail(EPERM, "no")};
  CHECK(wire::encode(must(tagged::decode<Grown>(tagged::encode(stored)))) == wire::encode(stored));
}

TEST_CASE("A record that was stored before its struct grew has defaults for the new fields") {
  const auto grown = must(tagged::decode<Grown>(tagged::encode(Sample{9, {}, {NodeId{3}}})));
  CHECK(wire::encode(grown) == wire::encode(Grown{9, {}, {NodeId{3}}}));
  CHECK(grown.added == -7);
}

TEST_CASE("A stored record with a later release's field, or cut short, is refused") {
  const Bytes bytes = tagged::encode(Grown{});
  CHECK(tagged::decode<Sample>(bytes).code() == ENOTSUP);
  for (size_t length = 0; length < bytes.size(); ++length)
    CHECK(tagged::decode<Grown>(ByteView(bytes).first(length)).code() == EBADMSG);
}

TEST_CASE("A manifest reads back, and any change to it is noticed") {
  const std::string text =
      format_manifest({.name = "heat", .version = 300, .files = {{"part", 5, {7}}}});
  CHECK(must(parse_manifest(text)).files.at(0).checksums == std::vector<uint32_t>{7});
  for (size_t at = 0; at < text.size(); ++at) {
    std::string damaged = text;
    damaged[at] ^= 1;
    CHECK(parse_manifest(damaged).code() == EIO);
  }
}

TEST_CASE("A manifest from a later release is refused by its number") {
  const std::string later = R"({"cistern_format":2})";
  const auto manifest = parse_manifest(
      fmt::format(R"({{"checksum":{},{})", crc32c(bytes_of(later)), later.substr(1)));
  REQUIRE(manifest.code() == ENOTSUP);
  CHECK_THAT(manifest.error().message, Contains("format 2"));
}

TEST_CASE("A damaged record file is refused") {
  const fakes::Scratch scratch;
  must(save_record(scratch / "record", Sample{.number = 9}));
  CHECK(must(load_record<Sample>(scratch / "record")).number == 9);
  std::string contents = scratch.get("record");
  contents.at(12) ^= 1;
  scratch.put("record", contents);
  CHECK(load_record<Sample>(scratch / "record").code() == EIO);
}

TEST_CASE("A record file from a later release is refused by its number, whatever follows that") {
  const fakes::Scratch scratch;
  scratch.put("record", text_of(wire::encode(uint32_t{99}, std::string("laid out otherwise"))));
  const auto record = load_record<Sample>(scratch / "record");
  REQUIRE(record.code() == ENOTSUP);
  CHECK_THAT(record.error().message, Contains("format 99"));
}

TEST_CASE("A frame from a later release is refused by its number") {
  std::array<int, 2> ends{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  const Fd sender(ends[0]);
  const Fd receiver(ends[1]);
  BlockingPoller poller;
  must(run_blocking(send_frame(poller, sender.get(), {}, -1, Instant::max())));
  std::array<uint16_t, 4> header{};
  REQUIRE(::read(receiver.get(), header.data(), sizeof header) == sizeof header);
  header[1] = 99;
  REQUIRE(::write(sender.get(), header.data(), sizeof header) == sizeof header);
  const auto frame = run_blocking(receive_frame(poller, receiver.get(), Instant::max()));
  REQUIRE(frame.code() == EPROTO);
  CHECK_THAT(frame.error().message, Contains("speaks protocol 99"));
}

TEST_CASE("The sample bbd.toml is valid, with its commented settings too") {
  const std::string text = must(read_file(CISTERN_SOURCE_DIR "/conf/bbd.toml", kMiB));
  CHECK(must(parse_config(text, "n7")).coordinator == "slurmctl:6821");
  std::string all;
  for (const std::string_view line : split(text, '\n')) {
    all += fmt::format("{}\n", line.starts_with("# ") && (line.find(" = ") != std::string::npos ||
                                                          line.starts_with("# ["))
                                   ? line.substr(2)
                                   : line);
  }
  CHECK(must(parse_config(all, "n7")).pool(kDefaultPool).capacity_bytes == 1'500'000'000'000U);
}

TEST_CASE("A mistake in bbd.toml is named with its line") {
  const std::string start = "[site]\ncoordinator = 'ctl'\n[node]\n";
  CHECK(must(parse_config(start + "device = '/nvme/%h'", "n7")).pool(kDefaultPool).devices ==
        std::vector<std::string>{"/nvme/n7"});
  CHECK(must(parse_config(start + "device = ['/a/%h', '/b']", "n7")).pool(kDefaultPool).devices ==
        std::vector<std::string>{"/a/n7", "/b"});
  const auto [line, message] = GENERATE(table<const char*, const char*>(
      {{"devise = '/a'", "line 4: unknown setting 'node.devise'; did you mean 'node.device'?"},
       {"device = []", "line 4: node.device: the list is empty; name a directory"},
       {"device = ['/a', 3]", "line 4: node.device: it needs a value in double quotes"},
       {"device = ['/a', '/a/']",
        "line 4: node.device: '/a/' overlaps another in the list; name each device once"},
       {"device = 'a'", "line 4: node.device: 'a' must be an absolute path"},
       {"capacity = 100", "line 4: node.capacity: it needs a value in double quotes"},
       {"device = /a", "line 4: "}}));
  CHECK_THAT(parse_config(start + line, "n7").error().message, Catch::StartsWith(message));
}

}  // namespace
}  // namespace cistern
