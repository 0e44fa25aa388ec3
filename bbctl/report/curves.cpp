#include "bbctl/report/curves.hpp"

#include <algorithm>
#include <functional>

#include "bbctl/report/analysis.hpp"
#include "bbctl/report/words.hpp"
#include "common/base/units.hpp"

namespace cistern::report {

double Curve::peak() const { return values.empty() ? 0 : std::ranges::max(values); }

std::vector<Curve> curves_of(const TimeSeries& series, size_t nodes) {
  using enum Curve::Unit;
  std::vector<Curve> curves;
  const auto add = [&](const char* name, Curve::Unit unit, double divisor, auto figure) {
    Curve& curve = curves.emplace_back(Curve{name, unit});
    for (const Slot& slot : series.slots)
      curve.values.push_back(static_cast<double>(std::invoke(figure, slot)) / divisor);
  };
  const auto seconds = static_cast<double>(series.slot_seconds);
  add("read", kBytesPerSecond, seconds, &Slot::read_bytes);
  add("written", kBytesPerSecond, seconds, &Slot::written_bytes);
  add("saved", kBytesPerSecond, seconds, &Slot::saved_bytes);
  add("staged in", kBytesPerSecond, seconds, &Slot::staged_in_bytes);
  add("drained", kBytesPerSecond, seconds, &Slot::drained_bytes);
  add("operations", kPerSecond, seconds, &Slot::operations);
  add("waiting", kShare, seconds * kSecondNs * static_cast<double>(nodes), &Slot::waited_ns);
  add("GPU busy", kShare, 100, [](const Slot& slot) { return gpu_percent(slot).value_or(0); });
  return curves;
}

std::string format_value(Curve::Unit unit, double value) {
  if (unit == Curve::Unit::kShare) return format_share(std::min(value, 1.0));
  if (unit == Curve::Unit::kPerSecond) return fmt::format("{:.{}f}/s", value, value < 10 ? 1 : 0);
  return format_size(static_cast<uint64_t>(value)) + "/s";
}

}  // namespace cistern::report
