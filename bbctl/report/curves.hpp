// What the text and the page both draw: a series' figures as rates and shares.
#pragma once

#include "common/report/trace.hpp"

namespace cistern::report {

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
std::vector<Curve> curves_of(const TimeSeries& series, size_t nodes = 1);
std::string format_value(Curve::Unit unit, double value);

}  // namespace cistern::report
