// Formats a report as an HTML page. Its charts are SVG that stretches to fit, and their labels are
// outside the SVG so that they do not stretch. All text from outside this file goes through
// escaped().
#include <algorithm>

#include "bbctl/report/curves.hpp"
#include "bbctl/report/forms.hpp"
#include "bbctl/report/sheets.hpp"
#include "bbctl/report/style.hpp"
#include "bbctl/report/verdict.hpp"
#include "bbctl/report/words.hpp"
#include "common/base/text.hpp"

namespace cistern::report {
namespace {

/// With more nodes than this, each node's charts start out folded.
constexpr size_t kMaxOpenNodes = 8;
/// With more saves than this, all versions of a checkpoint share a lane.
constexpr size_t kMaxLanes = 16;
constexpr uint8_t kUnits = 3;

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool special = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    safe += special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return safe;
}

/// Sets what is in backquotes as code.
std::string prose(std::string_view text) {
  std::string html;
  bool code = false;
  for (const std::string_view piece : split(text, '`')) {
    html += code ? "<code>" + escaped(piece) + "</code>" : escaped(piece);
    code = !code;
  }
  return html;
}

std::string bullets(const std::vector<std::string>& items) {
  std::string html;
  for (const std::string& item : items) html += "<li>" + prose(item) + "</li>";
  return items.empty() ? "" : "<ul>" + html + "</ul>\n";
}

std::string note(std::string_view text) {
  return text.empty() ? "" : "<p class=note>" + escaped(text) + "</p>\n";
}

std::string section(const Sheet& sheet, const std::string& picture = {}) {
  const auto row = [](std::string_view tag, const std::vector<std::string>& cells) {
    std::string html = "<tr>";
    for (const std::string& cell : cells) html += fmt::format("<{0}>{1}</{0}>", tag, escaped(cell));
    return html + "</tr>\n";
  };
  std::string html = "<h2>" + escaped(sheet.title) + "</h2>\n" + picture;
  if (!sheet.rows.empty()) {
    html += "<div class=scroll><table>" + row("th", sheet.heading);
    for (const std::vector<std::string>& cells : sheet.rows) html += row("td", cells);
    html += "</table></div>\n";
  }
  return html + note(sheet.note);
}

std::string key(size_t colour, std::string_view name) {
  return fmt::format("<span class='key c{}'>{}</span> ", colour, escaped(name));
}

/// Everything is drawn on one axis, from the buffer's admission to the end of its drain.
class Painter {
 public:
  explicit Painter(const Analysis& analysis) : analysis_(analysis) {
    for (const Totals& node : analysis.nodes) raise(tops_, curves_of(node.series));
  }

  [[nodiscard]] std::string charts() const {
    std::string html = "<h2>Over time</h2>\n";
    if (analysis_.nodes.size() > 1) {
      const std::vector<Curve> curves = curves_of(analysis_.whole.series, analysis_.nodes.size());
      Tops tops{};
      raise(tops, curves);
      html += panel("all nodes", curves, tops, true);
    }
    for (const Totals& node : analysis_.nodes)
      html +=
          panel(node.name, curves_of(node.series), tops_, analysis_.nodes.size() <= kMaxOpenNodes);
    return html + note(fmt::format("Each step is {}. Nodes share their scales{}.",
                                   format_duration(analysis_.whole.series.slot_seconds * kSecondNs),
                                   analysis_.gaps.empty() ? "" : ", and gaps are grey"));
  }

  [[nodiscard]] std::string phases() const {
    constexpr std::array<size_t, 4> kColours{5, 3, 0, 4};
    std::string html;
    size_t index = 0;
    for (const PhaseSpan& phase : phases_of(analysis_))
      html += lane(phase.name, bar(kColours.at(index++), phase.from_ns, phase.to_ns));
    return lanes(html);
  }

  [[nodiscard]] std::string saves() const {
    const std::vector<Save>& saves = analysis_.checkpoints.saves;
    std::vector<std::pair<std::string, std::string>> rows;
    for (const Save& save : saves) {
      const std::string name =
          saves.size() > kMaxLanes ? save.name : fmt::format("{} {}", save.name, save.version);
      auto row = std::ranges::find(rows, name, &std::pair<std::string, std::string>::first);
      if (row == rows.end()) row = rows.insert(row, {name, ""});
      row->second +=
          bar(4, save.protected_ns != 0 ? save.protected_ns : save.drained_ns, save.drained_ns) +
          bar(2, save.captured_ns, save.protected_ns);
    }
    std::string html;
    for (const auto& [name, bars] : rows) html += lane(name, bars);
    return "<p class=note>" + key(2, "captured, until protected") +
           key(4, "protected, until drained") + "</p>" + lanes(html);
  }

 private:
  /// The height of a chart, by its unit.
  using Tops = std::array<double, kUnits>;

  static void raise(Tops& tops, const std::vector<Curve>& curves) {
    for (const Curve& curve : curves) {
      double& top = tops.at(raw(curve.unit));
      top = curve.unit == Curve::Unit::kShare ? 1 : std::max(top, curve.peak());
    }
  }

  /// Returns a time's position on the axis, from 0 to 100.
  [[nodiscard]] double position_of(int64_t at_ns) const {
    const int64_t first_ns = analysis_.run.timestamps.admitted_ns;
    const int64_t span_ns = std::max<int64_t>(analysis_.last_ns() - first_ns, 1);
    return 100 * std::clamp(seconds_of(at_ns - first_ns) / seconds_of(span_ns), 0.0, 1.0);
  }

  [[nodiscard]] std::string axis() const {
    return fmt::format("<div class=axis><span>0</span><span>{}</span></div>",
                       format_duration(analysis_.last_ns() - analysis_.run.timestamps.admitted_ns));
  }

  [[nodiscard]] std::string steps(const Curve& curve, double top, size_t colour) const {
    const TimeSeries& series = analysis_.whole.series;
    std::string path = "M0 100";
    int64_t second = series.first_second;
    for (const double value : curve.values) {
      second += series.slot_seconds;
      path += fmt::format("V{:.0f}H{:.1f}", 100 - (96 * std::min(value / top, 1.0)),
                          position_of(second * kSecondNs));
    }
    return fmt::format("<path class=c{} d='{}V100'/>", colour, path);
  }

  [[nodiscard]] std::string panel(const std::string& node, const std::vector<Curve>& curves,
                                  const Tops& tops, bool open) const {
    constexpr std::array kTitles{"Throughput", "Operations", "Share of time"};
    std::string gaps;
    for (const Gap& gap : analysis_.gaps) {
      if (gap.node != node) continue;
      gaps +=
          fmt::format("<rect x='{:.1f}' width='{:.1f}' height='100'/>", position_of(gap.from_ns),
                      position_of(gap.to_ns) - position_of(gap.from_ns));
    }
    std::string html;
    for (uint8_t unit = 0; unit < kUnits; ++unit) {
      std::string keys;
      std::string paths;
      for (size_t index = 0; index < curves.size(); ++index) {
        if (raw(curves[index].unit) != unit || curves[index].peak() == 0) continue;
        keys += key(index, curves[index].name);
        paths += steps(curves[index], tops.at(unit), index);
      }
      html += fmt::format(
          "<figure><figcaption>{0}, up to {1}<br>{2}&nbsp;</figcaption><svg viewBox='0 0 100 100' "
          "preserveAspectRatio='none' role='img' aria-label='{0}'>{3}{4}</svg>{5}</figure>\n",
          kTitles.at(unit), format_value(Curve::Unit{unit}, tops.at(unit)), keys, gaps, paths,
          axis());
    }
    return fmt::format("<details{}><summary>{}</summary><div class=charts>{}</div></details>\n",
                       open ? " open" : "", escaped(printable(node)), html);
  }

  [[nodiscard]] std::string bar(size_t colour, int64_t from_ns, int64_t to_ns) const {
    if (from_ns == 0 || to_ns == 0) return {};
    return fmt::format("<i class=c{} style='left:min({:.2f}%,100% - 3px);width:{:.2f}%'></i>",
                       colour, position_of(from_ns), position_of(to_ns) - position_of(from_ns));
  }

  static std::string lane(std::string_view name, const std::string& bars) {
    return fmt::format("<span>{}</span><div class=lane>{}</div>\n", escaped(printable(name)), bars);
  }

  [[nodiscard]] std::string lanes(const std::string& html) const {
    return "<div class=lanes>" + html + "<span></span>" + axis() + "</div>\n";
  }

  const Analysis& analysis_;
  Tops tops_{};
};

std::string verdict_box(const Verdict& verdict, const std::string& more) {
  const char* look = verdict.held_back.value_or(false) ? "held" : "clear";
  // An undecided verdict may quote a failure, whose backquotes come from the user and are not
  // markup.
  return fmt::format("<div class='verdict {}'><p>{}</p>{}</div>\n", verdict.held_back ? look : "",
                     verdict.held_back ? prose(verdict.sentence) : escaped(verdict.sentence), more);
}

}  // namespace

std::string as_html(const Analysis& analysis) {
  const Verdict verdict = judge(analysis);
  const Painter painter(analysis);
  std::string html = fmt::format(
      "<!DOCTYPE html>\n<html lang=en><head><meta charset=utf-8>\n"
      "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
      "'unsafe-inline'\">\n<meta name=viewport content='width=device-width,initial-scale=1'>\n"
      "<title>{0}</title><style>{1}</style></head><body>\n<h1>{0}</h1>\n",
      escaped(title_of(analysis)), kStyle);
  html += note(subtitle_of(analysis)) + verdict_box(verdict, "") + section(node_sheet(analysis)) +
          painter.charts() + section(read_sheet(analysis)) + section(wait_sheet(analysis)) +
          section(phase_sheet(analysis), painter.phases());
  if (!analysis.checkpoints.saves.empty())
    html += section(checkpoint_sheet(analysis), painter.saves());
  if (!analysis.gaps.empty())
    html += "<h2>" + std::string(kGapsTitle) + "</h2>" + bullets(describe_gaps(analysis));
  html += "<h2>What this cannot see</h2>" + bullets(blind_spots(analysis));
  return html + "<h2>Verdict</h2>" + verdict_box(verdict, bullets(verdict.advice)) +
         "</body></html>\n";
}

}  // namespace cistern::report
