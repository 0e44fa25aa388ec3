// The wording of a report: how it formats its figures, and what it calls the causes of waits.
#pragma once

#include <array>

#include "bbctl/report/analysis.hpp"

namespace cistern::report {

/// What a report says about one Cause.
struct CauseWords {
  /// The cause's key in JSON.
  const char* key;
  /// The cause's name in a sentence, where it follows "of the time in".
  const char* name;
  const char* advice;
};

const CauseWords& words_for(Cause cause);

/// The JSON key and the name of each Source.
inline constexpr std::array<const char*, kSources> kSourceKeys{"local", "remote", "backing"};
inline constexpr std::array<const char*, kSources> kSourceNames{"this node", "another node",
                                                                "backing storage"};

struct Percentile {
  const char* name;
  double fraction;
};
inline constexpr std::array<Percentile, 5> kPercentiles{
    {{"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"p99.9", 0.999}, {"max", 1}}};

double seconds_of(int64_t nanoseconds);
/// Formats a duration as in "840 us", "12.5 s" or "3.2 h".
std::string format_duration(int64_t nanoseconds);
inline std::string format_duration(uint64_t nanoseconds) {
  return format_duration(static_cast<int64_t>(nanoseconds));
}
/// Formats a fraction as in "41%" or "0.3%".
std::string format_share(double share);
/// Formats a point in time as the time since the run's buffer was admitted.
std::string format_moment(const Analysis& analysis, int64_t moment_ns);

inline constexpr std::string_view kGapsTitle = "Gaps, so the totals may be too low";
/// Returns one sentence for each gap.
std::vector<std::string> describe_gaps(const Analysis& analysis);

}  // namespace cistern::report
