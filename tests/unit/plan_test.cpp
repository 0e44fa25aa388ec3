// Directives, as people type them and mistype them.

#include "common/plan/job_environment.hpp"
#include "common/plan/parser.hpp"
#include "tests/catch.hpp"

namespace cistern {
namespace {

using Catch::Contains;

JobFacts job() {
  return {.directory = "/work",
          .user = "ada",
          .home = "/home/ada",
          .name = "$HOME%j",
          .job_id = "42",
          .restart_count = "1"};
}

Plan plan_of(const std::string& script, const JobFacts& facts = job()) {
  const auto parsed = parse_script(script, facts);
  if (!parsed) FAIL(parsed.error().message);
  return parsed->plan.value_or(Plan{});
}

std::string refusal_of(const std::string& script, const JobFacts& facts = job()) {
  const auto parsed = parse_script(script, facts);
  return parsed ? "accepted" : parsed.error().message;
}

std::string with_buffer(const std::string& line) { return "#BB buffer capacity=1G\n#BB " + line; }

TEST_CASE("A cache names its directory, and stages nothing else") {
  const std::string cache = "#DW jobdw capacity=1G type=cache pfs=data";
  CHECK(plan_of(cache).cache()->source.text() == "/work/data");
  CHECK_FALSE(plan_of(cache + " access_mode=ldbalance").has_local);
  CHECK(plan_of(with_buffer("stage_in source=a destination=$BB_JOB mode=LAZY")).is_lazy());
  CHECK_THAT(refusal_of("#BB buffer capacity=1G type=cache"), Contains("add pfs=DIR"));
  CHECK_THAT(refusal_of("#BB buffer capacity=1G pfs=data"), Contains("add type=cache"));
  CHECK_THAT(refusal_of("#BB buffer capacity=1G access=ldbalance"), Contains("add type=cache"));
  CHECK_THAT(refusal_of("#BB buffer capacity=1G type=cache pfs=s3://b/k"), Contains("mode=lazy"));
  const std::string out = "#BB stage_out source=$BB_JOB destination=a";
  CHECK_THAT(refusal_of(cache + "\n" + out), Contains("line 2: type=cache stages its own"));
  CHECK_THAT(refusal_of(out + "\n" + cache), Contains("line 2: type=cache stages its own"));
}

TEST_CASE("Datasets and persistent buffers need no buffer of the job's own") {
  const Plan plan = plan_of(
      "#BB dataset name=image-net source=data\n"
      "#DW stage_in source=in destination=${DW_PERSISTENT_STRIPED_db}in\n"
      "#DW persistentdw name=db\n"
      "#BB create_persistent name=db capacity=1G access=striped type=scratch");
  CHECK(plan.is_bare);
  CHECK(plan.creations.at(0).capacity_bytes == kGiB);
  CHECK(plan.volumes.at(0).stage_in.at(0).destination.text() == "$BB_JOB/in");
  std::string variables;
  for (const auto& [name, value] : job_environment("/r", plan))
    variables += fmt::format("{}={} ", name, value);
  CHECK(variables ==
        "BB_ROOT=/r BB_PERSISTENT_db=/r/volume-0 DW_PERSISTENT_STRIPED_db=/r/volume-0/ "
        "BB_DATASET_image_net=/r/volume-1 ");

  const auto [script, cause] = GENERATE(table<std::string, std::string>(
      {{"dataset name=a.b source=x", "cannot be part of a variable"},
       {"dataset name=a", "source= is missing"},
       {"dataset name=a-b source=x\n#BB dataset name=a_b source=y", "the same variable"},
       {"dataset name=a source=x\n#BB checkpoint destination=c",
        "line 2: checkpoint needs a buffer"},
       {"persistentdw name=a mode=ro\n#BB stage_in source=x destination=$BB_PERSISTENT_a",
        "mode=rw"},
       {"persistentdw name=a\n#BB stage_out source=$BB_PERSISTENT_ab destination=x",
        "did not ask for"},
       {"create_persistent name=a", "capacity= is missing"}}));
  CHECK_THAT(refusal_of("#BB " + script), Contains(cause));
}

TEST_CASE("access_mode says whether each node has a private directory") {
  CHECK_FALSE(plan_of("#BB buffer capacity=1G access_mode=striped").has_local);
  CHECK(plan_of("#BB buffer capacity=1G access=PRIVATE").has_local);
  CHECK(plan_of("#DW jobdw capacity=1G access_mode=striped,private").has_local);
  CHECK(plan_of("#DW jobdw capacity=1G access_mode=striped(MFS=1GB,MFC=9),private(x)").has_local);
  CHECK_THAT(refusal_of("#BB buffer capacity=1G access_mode=privat"), Contains("private"));
}

TEST_CASE("Checkpoints are protected on two nodes or more, at least as well as the files") {
  const auto protection = [](const std::string& buffer, const std::string& checkpoint,
                             uint32_t nodes) {
    const Plan plan = plan_of("#BB buffer capacity=1G " + buffer +
                              "\n#BB checkpoint destination=a " + checkpoint);
    return plan.protection_for(plan.checkpoint.value_or(CheckpointPolicy{}), nodes);
  };
  CHECK(protection("", "", 1) == Protection::kNone);
  CHECK(protection("", "", 2) == Protection::kMirror);
  CHECK(protection("protection=parity", "", 4) == Protection::kParity);
  CHECK(protection("protection=mirror", "protection=NONE", 4) == Protection::kNone);
  CHECK(plan_of("#BB buffer capacity=1G losses=2").replica_count(8) == 2);
  CHECK_THAT(refusal_of("#BB buffer capacity=1G losses=0"), Contains("use 1 to 4"));
}

TEST_CASE("Sizes are read exactly") {
  const auto [text, bytes] =
      GENERATE(table<const char*, uint64_t>({{"400GiB", 429'496'729'600},
                                             {"1.5TB", 1'500'000'000'000},
                                             {"3.5tb", 3'500'000'000'000},
                                             {"2K", 2048},
                                             {"2kb", 2000},
                                             {".5M", 524'288},
                                             {"0.1KiB", 103},
                                             {"7B", 7},
                                             {"9007199254740993B", 9'007'199'254'740'993}}));
  CHECK(*parse_size(text) == bytes);
}

TEST_CASE("What is not clearly a size is refused") {
  CHECK(parse_size(
            GENERATE("", "100", "GiB", "1,5G", "1.2.3G", "-1G", "1GiBs", "1e3G", "8192P", ".G"))
            .code() == EINVAL);
}

TEST_CASE("A plan holds what the directives say, and the defaults") {
  const Plan plan = plan_of(
      "#!/bin/bash\n#SBATCH -N4\n#BB buffer capacity=10MiB cores=1\n"
      "#BB stage_in source=inputs destination=$BB_JOB/in\n"
      "#BB stage_out source=$BB_JOB/out destination=results/%j/\n"
      "#BB checkpoint destination=~/saved\nsrun ./simulate\n");
  CHECK(plan.bytes_per_node(3) == 3'495'254);
  CHECK(plan.cores == 1U);
  CHECK(plan.stage_in.at(0).source.text() == "/work/inputs");
  CHECK(plan.stage_in.at(0).destination.text() == "$BB_JOB/in");
  CHECK(plan.stage_in.at(0).missing == IfMissing::kFail);
  CHECK(plan.stage_out.at(0).written_at == "line 5");
  CHECK(plan.stage_out.at(0).destination.text() == "/work/results/42");
  CHECK(plan.stage_out.at(0).into_directory);
  CHECK(plan.stage_out.at(0).missing == IfMissing::kWarn);
  const CheckpointPolicy policy = plan.checkpoint.value_or(CheckpointPolicy{});
  CHECK(policy.destination.text() == "/home/ada/saved");
  CHECK(policy.keep == 2);
}

TEST_CASE("The same directives may be typed in many ways") {
  const Plan plan = plan_of(GENERATE(
      "#DW jobdw capacity=1G access=striped type=scratch max_mds=2\n#DW stage_in source=/a "
      "destination=${DW_JOB_STRIPED}b",
      "\xEF\xBB\xBF#BB buffer capacity=1G\r\n#BB stage_in source=/a destination=$BB_JOB/b\r\n",
      "#BB\tBUFFER  Capacity=1gib \n\n# note\n##BB no\n# #BB no\n #BB Stage_In "
      "destination=${BB_JOB}//x/../b/ source='/a' # why",
      "#BB buffer capacity=1024M\n#BB stage_in \\\n#BB source=/./a/ \\\n#BB   "
      "destination=\"$BB_JOB/b\""));
  CHECK(plan.capacity_bytes == kGiB);
  REQUIRE(plan.stage_in.size() == 1);
  CHECK(plan.stage_in[0].source.text() == "/a");
  CHECK(plan.stage_in[0].destination.text() == "$BB_JOB/b");
}

TEST_CASE("Values are substituted once, and stay text") {
  const auto [written, resolved] = GENERATE(table<const char*, const char*>(
      {{"%x", "/work/$HOME%j"},
       {"$HOME/%u.%r.%%j", "/home/ada/ada.1.%j"},
       {"\"50% d\xC3\xA9j\xC3\xA0 `vu`\"", "/work/50% d\xC3\xA9j\xC3\xA0 `vu`"},
       {"../${SLURM_JOB_ID}x%", "/work/../42x%"},
       {"%4j.%2r%20a", "/work/0042.01%20a"},
       {"a#b", "/work/a#b"}}));
  CHECK(plan_of(with_buffer(std::string("stage_out source=$BB_JOB destination=") + written))
            .stage_out.at(0)
            .destination.text() == resolved);
}

TEST_CASE("A mistake is refused with its line, cause and fix") {
  const auto [line, message] = GENERATE(table<const char*, const char*>(
      {{"stagein source=a", "unknown directive 'stagein'; did you mean 'stage_in'?"},
       {"stage_in source=a destnation=b", "unknown key 'destnation'; did you mean 'destination'?"},
       {"stage_in source= destination=$BB_JOB", "'source=' has no value; write one"},
       {"stage_in source = a", "'source' is not key=value; put no spaces"},
       {"stage_in source=a source=b", "source= is given twice; keep one"},
       {"stage_in source=a", "destination= is missing; add it"},
       {"stage_in source='a", "a quote is never closed; add"},
       {"stage_in source=a \\", "it ends in '\\', so start the next line with #BB"},
       {"stage_in source=a destination=$BB_JOB type=dir",
        "type= cannot be 'dir'; use one of: file, directory, list"},
       {"stage_in source=a destination=$BB_JOBS/x",
        "$BB_JOBS cannot be known at submission; write its value out, or did you mean 'BB_JOB'?"},
       {"stage_in source=$(id) destination=$BB_JOB", "a '$' that starts no plain variable"},
       {"stage_in source=a destination=/tmp",
        "'/tmp' is not in the buffer; start it with $BB_JOB/"},
       {"stage_in source=a destination=$BB_JOB/a/../..", "'$BB_JOB/a/../..' leaves the buffer"},
       {"stage_in source=a destination=${BB_JOB}x", "'${BB_JOB}x' is beside the buffer"},
       {"stage_in source=a destination=$BB_LOCAL",
        "$BB_LOCAL is another directory on each node, and is not staged"},
       {"stage_in source=a destination=$BB_PERSISTENT_x",
        "$BB_PERSISTENT_x is a buffer that the job did not ask for"},
       {"stage_out source=$BB_JOB destination=$BB_JOB/x", "$BB_JOB cannot stand here"},
       {"stage_out source=$BB_JOB destination=%a", "the job is no array"},
       {"checkpoint destination=a keep=0", "keep=0 is too few; use 1 or more"},
       {"checkpoint destination=a drain_every=0", "drain_every=0 is too few; use 1 or more"},
       {"checkpoint destination=a interval=10", "'10' is not a time; write a number and one of"},
       {"checkpoint destination=a interval=1h mtbf=1d",
        "interval= and mtbf= both say when to save"},
       {"checkpoint destination=a protection=mirorr",
        "protection= cannot be 'mirorr'; did you mean 'mirror'?"},
       {"buffer capacity=1G", "the job already has a buffer, from line 1"},
       {"swap 10GiB", "Cistern offers no swap space"},
       {"\x1b[2J", "unknown directive '\\x1b[2j'"}}));
  CHECK_THAT(refusal_of(with_buffer(line)), Catch::StartsWith(std::string("line 2: ") + message));
}

TEST_CASE("Times are read in their units") {
  CHECK(*parse_seconds("250ms") == Approx(0.25));
  CHECK(*parse_seconds("10MIN") == Approx(600));
  CHECK(*parse_seconds("1.5h") == Approx(5400));
  for (const char* wrong : {"", "s", "-1s", "1.2.3s", "1 week"}) CHECK_FALSE(parse_seconds(wrong));
}

TEST_CASE("No directive is dropped in silence") {
  CHECK_THAT(refusal_of("#!/bin/sh\r#BB buffer capacity=1G\r"), Contains("a bare carriage return"));
  CHECK_THAT(refusal_of("#!/bin/sh\nset -e\n#BB buffer capacity=1G"),
             Contains("line 3: a directive below the first command; move it above line 2"));
  CHECK_THAT(refusal_of("#BB checkpoint destination=a"),
             Contains("line 1: checkpoint needs a buffer"));
  CHECK_THAT(refusal_of("#BB bufer\n#BB swap"), Contains("line 1: ") && Contains("\nline 2: "));
  for (const std::string start : {"#bb ", "#BB: ", "#DW"})
    CHECK_THAT(refusal_of(start + "buffer capacity=1G"), Contains("start a directive with '#BB '"));
  CHECK_FALSE(parse_script("#BBQ at noon\necho '#BB'", job())->plan.has_value());
}

TEST_CASE("An array's tasks may share a checkpoint destination only on purpose") {
  JobFacts array = job();
  array.is_array = true;
  CHECK_THAT(refusal_of(with_buffer("checkpoint destination=%A"), array), Contains("put %a"));
  const std::string destination = GENERATE("%a", "%j", "$SLURM_ARRAY_TASK_ID", "all shared=yes");
  CHECK(refusal_of(with_buffer("checkpoint destination=" + destination), array) == "accepted");
}

}  // namespace
}  // namespace cistern
