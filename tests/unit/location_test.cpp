// Locations: their kinds, their path operations, and the bytes as which they are stored and sent.
#include "common/plan/location.hpp"

#include <string>
#include <type_traits>
#include <vector>

#include "common/base/checksum.hpp"
#include "common/encoding/tagged.hpp"
#include "common/encoding/wire.hpp"
#include "tests/catch.hpp"

namespace cistern::locations {
namespace {

using Kind = Location::Kind;

static_assert(!std::is_constructible_v<Location, std::string>);
static_assert(!std::is_convertible_v<Location, std::string>);

/// A record with paths of either type, between other fields.
template <class Path>
struct Record {
  uint32_t before = 1;
  Path path;
  std::vector<Path> more;
  bool after = true;
};

TEST_CASE("A location that is made by name has its kind and its text, and parses back") {
  const Location file = join_path(Location::job_files(), "out/a");
  const auto check = [](const Location& location, Kind kind, const std::string& text) {
    CHECK(location.kind() == kind);
    CHECK(location.text() == text);
    CHECK(fmt::format("{}", location) == text);
    CHECK(Location::parse(text) == location);
  };
  check(Location(), Kind::kNone, "");
  check(Location::job_files(), Kind::kJobFiles, "$BB_JOB");
  check(file, Kind::kJobFiles, "$BB_JOB/out/a");
  check(Location::checkpoints(), Kind::kCheckpoints, "$CHECKPOINTS");
  check(Location::snapshot(42, file), Kind::kSnapshot, "$SNAPSHOTS/42/$BB_JOB/out/a");
  check(Location::file_system("/"), Kind::kFileSystem, "/");
  check(Location::object_store("bucket/a/"), Kind::kObjectStore, "s3://bucket/a/");

  CHECK(Location::snapshot(42, file).snapshot_id() == 42);
  CHECK(file.snapshot_id() == 0);
  CHECK(Location::object_store("bucket/a/").bucket_and_names() == "bucket/a/");
}

TEST_CASE("A location is in the buffer, on backing storage, or neither") {
  for (const char* text : {"$BB_JOB", "$BB_JOB/a", "$CHECKPOINTS/a", "$SNAPSHOTS/1/$BB_JOB/a"}) {
    CHECK(Location::parse(text).in_buffer());
    CHECK_FALSE(Location::parse(text).on_backing());
  }
  for (const char* text : {"/", "/$BB_JOB", "s3://bucket"}) {
    CHECK_FALSE(Location::parse(text).in_buffer());
    CHECK(Location::parse(text).on_backing());
  }
  for (const char* text : {"", "relative", "$BB_JOBS/a", "S3://bucket", "s3:/bucket"}) {
    CHECK_FALSE(Location::parse(text).in_buffer());
    CHECK_FALSE(Location::parse(text).on_backing());
  }
}

TEST_CASE("A location's path operations go by whole names, and stop at the top") {
  const Location root = Location::file_system("/");
  const Location out = join_path(Location::job_files(), "out");
  const Location file = join_path(out, "a/b");

  CHECK(join_path(root, "a").text() == "/a");
  CHECK(parent_of(join_path(root, "a")) == root);
  CHECK(parent_of(root).empty());
  CHECK(parent_of(Location::job_files()).empty());
  CHECK(name_of(file) == "b");
  CHECK(join_path(out, "").has_final_slash());

  CHECK(is_within(file, out));
  CHECK(is_within(out, out));
  CHECK_FALSE(is_within(out.with_suffix("put"), out));
  CHECK_FALSE(is_within(file, root));

  CHECK(file.suffix_after(out) == "/a/b");
  CHECK(file.rebased(out, Location::object_store("bucket")).text() == "s3://bucket/a/b");
  CHECK(file.truncated(out.text().size()) == out);
  CHECK(quote(join_path(root, "a\n")) == "'/a\\x0a'");
}

TEST_CASE("A location is encoded, fingerprinted and ordered exactly as its text is") {
  const std::string text = GENERATE(as<std::string>(), "", "/", "/a/", "/\xc3\xa9", "$BB_JOB/a",
                                    "$CHECKPOINTS", "s3://bucket/%s3/", "no known prefix");
  const Location location = Location::parse(text);
  const Record<std::string> plain{.path = text, .more = {text, ""}};
  const Record<Location> typed{.path = location, .more = {location, Location()}};

  CHECK(wire::encode(typed) == wire::encode(plain));
  CHECK(tagged::encode(typed) == tagged::encode(plain));
  for (const auto& decoded : {wire::decode<Record<Location>>(wire::encode(plain)),
                              tagged::decode<Record<Location>>(tagged::encode(plain))}) {
    REQUIRE(decoded);
    CHECK(decoded->path == location);
    CHECK(decoded->more == typed.more);
  }

  CHECK(fingerprint(location) == fingerprint(text));
  CHECK((location < Location::file_system("/a-b")) == (text < "/a-b"));
}

}  // namespace
}  // namespace cistern::locations
