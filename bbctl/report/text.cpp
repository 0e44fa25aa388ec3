// A report for the terminal.
#include <algorithm>
#include <cmath>

#include "bbctl/report/curves.hpp"
#include "bbctl/report/forms.hpp"
#include "bbctl/report/sheets.hpp"
#include "bbctl/report/verdict.hpp"
#include "bbctl/report/words.hpp"
#include "common/base/text.hpp"

namespace cistern::report {
namespace {

constexpr size_t kMaxBars = 64;

/// Figures are aligned to the right, except in a last column that has no heading.
std::string table(const Sheet& sheet) {
  std::vector<size_t> widths(sheet.heading.size());
  std::vector<std::vector<std::string>> lines = sheet.rows;
  if (!lines.empty()) lines.insert(lines.begin(), sheet.heading);
  for (const std::vector<std::string>& line : lines) {
    for (size_t column = 0; column < widths.size(); ++column)
      widths[column] =
          sheet.heading[column].empty() ? 0 : std::max(widths[column], line[column].size());
  }
  std::string text = "\n" + sheet.title + "\n";
  for (const std::vector<std::string>& line : lines) {
    text += fmt::format("  {:<{}}", line.front(), widths.front());
    for (size_t column = 1; column < line.size(); ++column) {
      if (!line[column].empty()) text += fmt::format("  {:>{}}", line[column], widths[column]);
    }
    text += '\n';
  }
  return sheet.note.empty() ? text : text + "  " + sheet.note + "\n";
}

std::string sparkline(const Curve& curve) {
  constexpr std::array kBars{"·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const double top = curve.unit == Curve::Unit::kShare ? 1 : curve.peak();
  std::string line;
  for (const double value : curve.values)
    line += kBars.at(static_cast<size_t>(std::ceil(std::min(value / top, 1.0) * 8)));
  return line;
}

TimeSeries narrowed(const TimeSeries& series) {
  if (series.slots.size() <= kMaxBars) return series;
  TimeSeries coarser =
      TimeSeries::spanning(series.first_second, series.end_second() - 1, 2 * series.slot_seconds);
  coarser.add(series);
  return coarser;
}

Sheet curve_sheet(const Analysis& analysis) {
  Sheet sheet{"Over time", {"Node", "Figure", "Peak", ""}};
  for (const Totals& node : analysis.nodes) {
    for (const Curve& curve : curves_of(narrowed(node.series))) {
      if (curve.peak() == 0) continue;
      sheet.rows.push_back({printable(node.name), curve.name,
                            format_value(curve.unit, curve.peak()), sparkline(curve)});
    }
  }
  sheet.note =
      fmt::format("Each mark is {}.",
                  format_duration(narrowed(analysis.whole.series).slot_seconds * kSecondNs));
  return sheet;
}

std::string list(std::string_view title, const std::vector<std::string>& items) {
  std::string text = fmt::format("\n{}\n", title);
  for (const std::string& item : items) text += "  " + item + "\n";
  return text;
}

}  // namespace

std::string as_text(const Analysis& analysis) {
  std::string text = title_of(analysis) + "\n" + subtitle_of(analysis) + "\n";
  text += table(node_sheet(analysis));
  if (const Sheet curves = curve_sheet(analysis); !curves.rows.empty()) text += table(curves);
  text += table(read_sheet(analysis)) + table(wait_sheet(analysis)) + table(phase_sheet(analysis));
  if (!analysis.checkpoints.saves.empty()) text += table(checkpoint_sheet(analysis));
  if (!analysis.gaps.empty()) text += list(kGapsTitle, describe_gaps(analysis));
  text += list("What this cannot see", blind_spots(analysis));

  const Verdict verdict = judge(analysis);
  text += "\nVerdict: " + verdict.sentence + "\n";
  for (const std::string& advice : verdict.advice) text += "  Also, " + advice + "\n";
  return text;
}

}  // namespace cistern::report
