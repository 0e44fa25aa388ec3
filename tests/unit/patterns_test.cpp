// include= and exclude=.
#include "common/plan/patterns.hpp"

#include "common/base/text.hpp"
#include "common/plan/parser.hpp"
#include "tests/catch.hpp"

namespace cistern {
namespace {

Result<ParsedScript> parse_stage_out(const std::string& keys) {
  return parse_script(
      "#BB buffer capacity=1GiB\n#BB stage_out source=$BB_JOB/out destination=/x " + keys,
      {.name = "a*", .job_id = "42"});
}

bool is_wanted(const std::string& keys, std::string_view file) {
  const auto parsed = parse_stage_out(keys);
  REQUIRE(parsed);
  const Patterns patterns = parsed->plan.value_or(Plan{}).stage_out.at(0).patterns;
  Verdict verdict = verdict_on_top(patterns);
  for (size_t end = 0; verdict != Verdict::kExcluded && end != std::string_view::npos;) {
    end = file.find('/', end + 1);
    verdict = judge(patterns, verdict, file.substr(0, end), end != std::string_view::npos);
  }
  return verdict == Verdict::kIncluded;
}

TEST_CASE("Patterns choose files as those of a .gitignore do") {
  const auto [keys, wanted, unwanted] = GENERATE(table<const char*, const char*, const char*>({
      {"include=*.h5", "a.h5 d/e/b.h5 .h5 d.h5/x", "a.h5.tmp d/h5"},
      {"include=*.h5,*.log", "a.h5 d/b.log", "a.txt"},
      {"include='*.h5, *.log'", "a.h5 d/b.log", "a.txt"},
      {"include=*.h5 include=*.log exclude=tmp*", "a.h5 b.log", "tmp.h5 tmp/b.log d/tmp1/a.h5"},
      {"exclude=core", "cores d/score", "core d/core core/x"},
      {"exclude=core/", "core d/core", "core/x d/core/x"},
      {"exclude=/core", "d/core", "core core/x"},
      {"exclude=./core", "d/core", "core"},
      {"exclude=$BB_JOB/out/core", "d/core", "core/x"},
      {"include=d/*.h5", "d/a.h5", "a.h5 e/d/a.h5 d/e/a.h5"},
      {"include=d/**/*.h5", "d/a.h5 d/e/f/a.h5", "e/a.h5"},
      {"include=**/e/*", "e/a d/e/a d/e/e/a", "d/e"},
      {"include=d/**", "d/a d/e/a", "a e/d/a"},
      {"include=[a,b]x,c[,]d", "ax ,x c,d", "cx d"},
      {"include=run-%j.*,%x,${SLURM_JOB_ID}", "run-42.out a* 42", "run-43.out ab"},
  }));
  CAPTURE(keys);
  for (const std::string_view file : split(wanted, ' ')) {
    CAPTURE(file);
    CHECK(is_wanted(keys, file));
  }
  for (const std::string_view file : split(unwanted, ' ')) {
    CAPTURE(file);
    CHECK_FALSE(is_wanted(keys, file));
  }
}

TEST_CASE("A pattern that would silently match nothing is refused") {
  const auto [keys, reason] = GENERATE(table<const char*, const char*>({
      {"include=*.{h5,log}", "list the patterns"},
      {"include=*.h5,", "is no pattern"},
      {"include=../x", "is no pattern"},
      {"exclude=!keep", "is no pattern"},
      {"exclude=$BB_JOB/other", "is not under the source"},
      {"include=$PATTERN", "cannot be known at submission"},
      {"type=file include=*.h5", "remove it, or type=file"},
  }));
  const auto parsed = parse_stage_out(keys);
  REQUIRE_FALSE(parsed);
  CHECK_THAT(parsed.error().message, Catch::StartsWith("line 2: ") && Catch::Contains(reason));
}

}  // namespace
}  // namespace cistern
