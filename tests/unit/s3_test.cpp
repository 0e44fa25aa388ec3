// What S3 needs that no server can show: paths, profiles, addresses and the sizes of parts.

#include "common/plan/parser.hpp"
#include "stage/s3/digest.hpp"
#include "stage/s3/multipart.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern::stage::s3 {
namespace {

using Catch::Contains;
using fakes::must;

std::string source_of(const std::string& written) {
  const auto parsed = parse_script(
      fmt::format("#BB buffer capacity=1G\n#BB stage_in source={} destination=$BB_JOB", written),
      {.directory = "/work", .user = "ada"});
  return parsed ? parsed->plan.value_or(Plan{}).stage_in.at(0).source.text()
                : parsed.error().message;
}

TEST_CASE("A path in S3 names its key exactly, and has no name that leads elsewhere") {
  CHECK(source_of("s3://Old_b.1/%u/in/") == "s3://Old_b.1/ada/in/");
  CHECK(source_of("s3://b/../a//.") == "s3://b/..%s3/a/%s3/.%s3");
  for (const std::string key : {"", "/", "a//", "..", "%s3", ".%s3/x%s3", "a b+%2F"})
    CHECK(object_at(must(read_object_path("s3://b/" + key))).key == key);
  CHECK(redirected(Location::parse("s3://b/key"), Location::parse("/rescue")).text() ==
        "/rescue/s3/b/key");
}

TEST_CASE("What S3 cannot do is refused at submission") {
  for (const char* path : {"s3://", "s3:///key", "s3://../key", "S3://b/k", "s3://me:hush@host/b"})
    CHECK_THAT(source_of(path), Contains("write s3://BUCKET/KEY") && !Contains("hush"));
  CHECK_THAT(source_of("s3://b/" + std::string(1025, 'k')), Contains("at most 1024 bytes"));
  const auto parsed =
      parse_script("#BB buffer capacity=1G\n#BB checkpoint destination=s3://b max_restarts=2", {});
  REQUIRE_FALSE(parsed);
  CHECK_THAT(parsed.error().message, Contains("max_restarts="));
}

TEST_CASE("Parts grow so that the largest object has at most 10,000") {
  CHECK(part_bytes_for(100 * kGiB, 32 * kMiB) == 32 * kMiB);
  CHECK(part_bytes_for(kGiB, kMiB) == 5 * kMiB);
  for (const uint64_t size : {(320'000 * kMiB) + 1, 5 * kKiB * kGiB})
    CHECK(divide_up(size, part_bytes_for(size, 32 * kMiB)) <= 10'000);
}

TEST_CASE("A bucket is in the host's name only where a certificate can cover it") {
  Profile profile{.region = "eu-west-1"};
  const auto url = [&](const char* bucket, const char* key) {
    return sign({"GET", {bucket, key}}, profile, 0).url;
  };
  CHECK(url("data", "a b/+") == "https://data.s3.eu-west-1.amazonaws.com/a%20b/%2B");
  CHECK(url("data", "") == "https://data.s3.eu-west-1.amazonaws.com/");
  CHECK(url("my.data", "k") == "https://s3.eu-west-1.amazonaws.com/my.data/k");
  profile.endpoint = "http://store.invalid:9000/base";
  CHECK(url("data", "k") == "http://store.invalid:9000/base/data/k");
  profile.addressing = Addressing::kVirtual;
  CHECK(url("data", "k") == "http://data.store.invalid:9000/base/k");
}

TEST_CASE("A request is signed as in the example in S3's reference") {
  const Profile profile{
      .credentials = {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
      .endpoint = "https://s3.amazonaws.com",
      .addressing = Addressing::kVirtual};
  const UnsignedRequest request{"GET",
                                {"examplebucket", "test.txt"},
                                {},
                                {{"range", "bytes=0-9"}},
                                hash_of(Hash::kSha256, {})};
  CHECK_THAT(sign(request, profile, 1'369'353'600).headers.at("authorization"),
             Contains("f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"));
}

TEST_CASE("A profile is read as the AWS tools read it") {
  const fakes::Scratch home;
  home.put(".aws/credentials",
           "[work]\r\naws_access_key_id=ID\r\naws_secret_access_key = a/b=\r\n");
  home.put(
      ".aws/config",
      "# Mine.\n[profile  work] ; Theirs.\nregion = eu-north-1 # Near.\nservices = own\n"
      "endpoint_url = http://all.invalid\ns3 =\n  addressing_style = virtual\nca_bundle = ~/ca\n"
      "[services own]\ns3 =\n  endpoint_url = https://s3.invalid:1/\n"
      "[profile role]\nrole_arn = arn:aws:iam::1:role/r\n");
  UserEnvironment user{home / "", "/", {{"AWS_PROFILE", "work"}}};
  const Profile profile = must(read_profile(user));
  CHECK(profile.credentials.secret == "a/b=");
  CHECK(profile.region == "eu-north-1");
  CHECK(profile.endpoint == "https://s3.invalid:1");
  CHECK(profile.addressing == Addressing::kVirtual);
  CHECK(profile.ca_bundle == user.home + "/ca");

  user.variables["AWS_ENDPOINT_URL"] = "http://mine.invalid";
  CHECK(must(read_profile(user)).endpoint == "http://mine.invalid");
  user.variables["AWS_PROFILE"] = "role";
  CHECK_THAT(read_profile(user).error().message, Contains("role_arn"));
  user.variables["AWS_PROFILE"] = "absent";
  CHECK_THAT(read_profile(user).error().message, Contains("no profile 'absent'"));
  home.put(".aws/credentials", "[default]\nhush\n");
  CHECK_THAT(read_profile(user).error().message, Contains("line 2") && !Contains("hush"));
}

}  // namespace
}  // namespace cistern::stage::s3
