// Requests beyond a script's directives: options, plan files, lists, and a site's rules.

#include "common/plan/list_file.hpp"
#include "common/plan/options.hpp"
#include "common/plan/site_rules.hpp"
#include "tests/catch.hpp"
#include "tests/fakes/fake_buffer.hpp"

namespace cistern {
namespace {

using Catch::Contains;
using Catch::StartsWith;
using fakes::must;

JobFacts in_work() { return {.directory = "/work", .job_id = "42"}; }

std::string option(std::string_view name, std::string_view value) {
  return must(carry_option(name, value));
}

Result<Plan> request(const std::string& script, const std::string& site = "", uint32_t nodes = 2) {
  const Config config = must(parse_config("[site]\ncoordinator = 'c'\n" + site, "n1"));
  TRY_LET(parsed, parse_at_site(script, in_work(), nodes, config));
  return parsed.plan.value_or(Plan{});
}

Result<Plan> request_by_plan(std::string_view saved) {
  const fakes::Scratch files;
  files.put("plan", saved);
  TRY_LET(lines, carry_option("bb-plan", files / "plan"));
  return request(lines);
}

TEST_CASE("Interception is asked for by a key, an option or the site, and needs no buffer") {
  const std::string buffer = "#BB buffer capacity=1GiB";
  const std::string by_default = "[jobs]\ndefault_intercept = true\n";
  const std::string asked = option("bb-intercept", "yes");
  CHECK(must(request(buffer)).intercept == false);
  CHECK(must(request(buffer + " intercept=yes")).intercept == true);
  CHECK(must(request(buffer + " intercept=no\n" + asked)).intercept == true);
  CHECK(must(request(buffer, by_default)).intercept == true);
  CHECK(must(request(buffer + " intercept=no", by_default)).intercept == false);
  CHECK_THAT(request(buffer + " intercept=on").error().message,
             Catch::Contains("intercept= cannot be"));
  CHECK_THAT(request(asked).error().message,
             Catch::StartsWith("--bb-intercept: a buffer needs one size"));
  const Plan bare = must(request("#BB dataset name=d source=d\n" + asked,
                                 "[datasets]\ndevice = '/d'\ncapacity = '1GiB'\n"));
  CHECK((bare.is_bare && bare.intercept == true));
}

TEST_CASE("Options override a script's directives, and do not count as its lines") {
  const Plan plan = must(
      request("#!/bin/sh\n#CISTERN_JOB 1 GiB\n" + option("bb-capacity", "2GiB") +
              "#BB buffer capacity_per_node=9GiB cores=3\n#BB checkpoint destination=a keep=5\n"
              "#BB stage_in source=x destination=$BB_JOB\ntrue\n" +
              option("bb-checkpoint", "b") + option("bb-stage-in", "in put") +
              option("bb-stage-out", "out,r/%j/")));
  CHECK(plan.bytes_per_node(2) == kGiB);
  CHECK(plan.cores == 3U);
  const CheckpointPolicy policy = plan.checkpoint.value_or(CheckpointPolicy{});
  CHECK(std::pair(policy.destination.text(), policy.keep) == std::pair(std::string("/work/b"), 5U));
  CHECK(plan.stage_in.at(0).written_at == "line 4");
  CHECK(plan.stage_in.at(1).written_at == "--bb-stage-in");
  CHECK(plan.stage_in.at(1).source.text() == "/work/in put");
  CHECK(plan.stage_in.at(1).destination.text() == "$BB_JOB");
  CHECK(plan.stage_out.at(0).source.text() == "$BB_JOB/out");
  CHECK(plan.stage_out.at(0).destination.text() == "/work/r/42");
}

TEST_CASE("A wrong option is named, with its fix") {
  const auto [name, value, message] = GENERATE(table<const char*, const char*, const char*>(
      {{"bb-cores", "1", "--bb-cores: a buffer needs one size"},
       {"bb-stage-in", "a",
        "--bb-stage-in: stage_in needs a buffer, and none was asked for; add --bb-capacity"},
       {"bb-stage-in", "a,b,c", "--bb-stage-in: 'a,b,c' is not SRC,DST"},
       {"bb-stage-out", "a", "--bb-stage-out: 'a' is not SRC,DST"},
       {"bb-stage-out", ",b", "--bb-stage-out: '' is not in the buffer"},
       {"bb-capacity", "", "--bb-capacity: it has no value"},
       {"bb", "capacity=1G\nswap", "--bb, line 2: Cistern offers no swap"}}));
  CHECK_THAT(request(option(name, value)).error().message, StartsWith(message));
  CHECK(carry_option("bb-checkpoint", "a\ntouch b").code() == EINVAL);
}

TEST_CASE("A plan file reads the same however it was saved") {
  const Plan plan = must(request_by_plan(GENERATE(
      "#BB buffer capacity=1G\n#BB stage_in source=é destination=$BB_JOB\n",
      "\xEF\xBB\xBF#DW jobdw capacity=1G\r\n\r\n#DW stage_in source=é destination=$BB_JOB\r\n\x1A",
      "#BB buffer capacity=1G\r#BB stage_in source=é destination=$BB_JOB",
      "# A title\n\n buffer\tcapacity=1G \nstage_in source=é \\\n  destination=$BB_JOB # "
      "why\n\n\n")));
  CHECK(plan.capacity_bytes == kGiB);
  REQUIRE(plan.stage_in.size() == 1);
  CHECK(plan.stage_in[0].source.text() == "/work/é");
}

TEST_CASE("A plan file that cannot be read as meant is refused with the cause") {
  using namespace std::string_literals;
  const auto [saved, cause] = GENERATE(table<std::string, const char*>(
      {{"\xFF\xFE#\0B\0B\0"s, "UTF-16"},
       {"#BB\u00A0buffer capacity=1G", "line 1: a no-break"},
       {"buffer capacity=\u201C1G\u201D", "line 1: a curly quote"},
       {"# Nothing.", "it has no directive"},
       {std::string(kMiB, 'x'), "options can carry 64 KiB at most"}}));
  CHECK_THAT(request_by_plan(saved).error().message, StartsWith("--bb-plan") && Contains(cause));
}

TEST_CASE("Oversized scripts and lists are refused") {
  std::string many = "#BB buffer capacity=1G\n";
  for (int count = 0; count < 10'000; ++count)
    many += "#BB stage_in source=a destination=$BB_JOB\n";
  CHECK_THAT(request(many).error().message, StartsWith("line 10001: more than 10000 directives"));
  const std::string line(kMiB, 'x');
  CHECK_THAT(request("#BB " + line).error().message, StartsWith("line 1: it is longer than"));
  CHECK_THAT(read_list(line, {}, in_work()).error().message,
             StartsWith("line 1: it is longer than"));
}

TEST_CASE("A list has a source and a destination on each line") {
  const Staging list =
      must(request("#BB buffer capacity=1G\n#BB stage_out source=l type=list")).stage_out.at(0);
  CHECK(list.source.text() == "/work/l");
  const auto entries =
      must(read_list("\xEF\xBB\xBF# Why\r\n\r\n$BB_JOB/a\t'r %j/' \r\n", list, in_work()));
  REQUIRE(entries.size() == 1);
  CHECK(entries[0].source.text() == "$BB_JOB/a");
  CHECK(entries[0].destination.text() == "/work/r 42");
  CHECK(entries[0].into_directory);
  CHECK(entries[0].missing == IfMissing::kWarn);
  CHECK_THAT(read_list("\n$BB_JOB/a,b", list, in_work()).error().message,
             StartsWith("line 2: it has 1 word"));
  CHECK_THAT(read_list("a $BB_JOB/b", list, in_work()).error().message,
             Contains("not in the buffer"));
}

TEST_CASE("A site's defaults fill a plan in, and its limits say what is possible") {
  const std::string site =
      "[node]\ncapacity = '10GiB'\n[pool.big]\ncapacity = '1TiB'\n[jobs]\n"
      "default_capacity_per_node = '1GiB'\ndefault_cores = 2\nmax_memory = '1GiB'\nmax_capacity = "
      "'1TiB'";
  const Plan plain = must(request("#BB checkpoint destination=a", site));
  CHECK(plain.total_bytes(2) == 2 * kGiB);
  CHECK(plain.cores == 2U);
  CHECK(plain.memory_bytes == kGiB);
  CHECK(must(request("#BB buffer pool=wlm_pool cores=0", site)).pool == "default");
  CHECK(must(request("#BB buffer capacity=1TiB pool=big", site)).pool == "big");
  CHECK(request("#BB buffer capacity=20480MiB", site));
  CHECK(request("#BB buffer capacity=21GiB", site).error().message ==
        "line 1: the buffer needs 10.5 GiB on each of 2 nodes, and the most that is possible is 10 "
        "GiB, or capacity=20480MiB for the job; lower its capacity, or spread it over --nodes=3 or "
        "more");
  CHECK_THAT(request("#BB buffer capacity_per_node=1TiB pool=big", site).error().message,
             Contains("a job can have at most 1 TiB"));
}

}  // namespace
}  // namespace cistern
