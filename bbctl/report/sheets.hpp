// What the text and the page both show: a report's tables and curves. All of it is printable.
#pragma once

#include "bbctl/report/analysis.hpp"

namespace cistern::report {

struct Sheet {
  std::string title;
  /// The first column is a name, and the others are figures.
  std::vector<std::string> heading{};
  std::vector<std::vector<std::string>> rows{};
  std::string note{};
};

/// "job 42 'name' of user: drained", and a sentence on which run this is, and how long.
std::string title_of(const Analysis& analysis);
std::string subtitle_of(const Analysis& analysis);

Sheet node_sheet(const Analysis& analysis);
Sheet read_sheet(const Analysis& analysis);
Sheet wait_sheet(const Analysis& analysis);
Sheet phase_sheet(const Analysis& analysis);
Sheet checkpoint_sheet(const Analysis& analysis);

/// A part of a buffer's life that it has begun.
struct Stretch {
  const char* name;
  int64_t from_ns;
  int64_t to_ns;
};
std::vector<Stretch> phases_of(const Analysis& analysis);

/// A figure over time.
struct Curve {
  enum class Unit : uint8_t { kBytesPerSecond, kPerSecond, kShare };

  const char* name;
  Unit unit;
  /// One for each slot.
  std::vector<double> values{};

  [[nodiscard]] double peak() const;
};
/// Always the same ones, in the same order. If the series adds up several `nodes`, its waiting is
/// their mean.
std::vector<Curve> curves_of(const Series& series, size_t nodes = 1);
std::string format_value(Curve::Unit unit, double value);

}  // namespace cistern::report
