// Turns a time series into curves of rates and shares, which both the text and the HTML report
// draw.
#pragma once

#include "common/report/trace.hpp"

namespace cistern::report {

/// A figure over time.
struct Curve {
  enum class Unit : uint8_t { kBytesPerSecond, kPerSecond, kShare };

  const char* name;
  Unit unit;
  /// One value for each slot of the series.
  std::vector<double> values{};

  [[nodiscard]] double peak() const;
};
/// Returns these curves, in this order: bytes read, written, saved, staged in and drained;
/// operations; the share of the time spent waiting; and the share in which the GPUs were busy. If
/// the series adds up several `nodes`, the waiting is their mean.
std::vector<Curve> curves_of(const TimeSeries& series, size_t nodes = 1);
std::string format_value(Curve::Unit unit, double value);

}  // namespace cistern::report
