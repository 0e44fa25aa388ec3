#include "bbctl/report/sheets.hpp"

#include <algorithm>

#include "bbctl/output/words.hpp"
#include "bbctl/report/verdict.hpp"
#include "bbctl/report/words.hpp"
#include "common/base/text.hpp"

namespace cistern::report {
namespace {

double fraction(uint64_t part, uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::vector<std::string> node_row(const Analysis& analysis, const Totals& node, size_t nodes) {
  const Slot total = node.series.total();
  std::vector<std::string> row{printable(node.name),
                               format_size(total.read_bytes),
                               format_size(total.written_bytes),
                               format_size(total.saved_bytes),
                               format_size(total.staged_in_bytes),
                               format_size(total.drained_bytes),
                               std::to_string(total.operations()),
                               format_share(analysis.share(total.waited_ns / nodes)),
                               format_size(node.peak_bytes)};
  if (analysis.whole.gpus > 0) {
    const std::optional<double> busy = gpu_percent(total);
    row.push_back(busy ? format_share(*busy / 100) : "-");
  }
  return row;
}

std::vector<std::string> read_row(const char* name, const Reads& reads, uint64_t all_bytes) {
  const uint64_t count = reads.latency.total();
  std::vector<std::string> row{name, std::to_string(count), format_size(reads.bytes),
                               format_share(fraction(reads.bytes, all_bytes))};
  for (const Percentile& percentile : kPercentiles)
    row.push_back(count > 0 ? format_duration(reads.latency.percentile_ns(percentile.fraction))
                            : "-");
  return row;
}

}  // namespace

std::string title_of(const Analysis& analysis) {
  const Run& run = analysis.run;
  return fmt::format("job {}{}{}{} of {}: {}", run.id.job,
                     run.array_task.empty() ? "" : " (task " + printable(run.array_task) + ")",
                     run.id.restart == 0 ? "" : fmt::format(" (restart {})", run.id.restart),
                     run.name.empty() ? "" : " " + quote(run.name),
                     printable(bbctl::user_of(run.uid)), bbctl::state_of(run.phase, run.failure));
}

std::string subtitle_of(const Analysis& analysis) {
  const Run& run = analysis.run;
  std::string text =
      fmt::format("From {}, it {} for {} on {} node{}.",
                  bbctl::format_time(run.timestamps.admitted_ns / kSecondNs),
                  analysis.is_over() ? "ran" : "has run", format_duration(analysis.run_ns()),
                  run.nodes.size(), run.nodes.size() == 1 ? "" : "s");
  if (run.restarts.size() > 1) {
    text += fmt::format(" This is one of {} runs; choose with --restart, from {} to {}.",
                        run.restarts.size(), run.restarts.front(), run.restarts.back());
  }
  return text;
}

Sheet node_sheet(const Analysis& analysis) {
  Sheet sheet{"Nodes",
              {"Node", "Read", "Written", "Saved", "Staged in", "Drained", "Operations", "Waited",
               "Peak space"}};
  if (analysis.whole.gpus > 0) sheet.heading.emplace_back("GPU busy");
  for (const Totals& node : analysis.nodes) sheet.rows.push_back(node_row(analysis, node, 1));
  if (analysis.nodes.size() > 1)
    sheet.rows.push_back(node_row(analysis, analysis.whole, analysis.nodes.size()));
  if (const uint64_t capacity = analysis.capacity_bytes(); capacity > 0) {
    sheet.note = fmt::format("Space peaked at {} of the {} requested ({}){}.",
                             format_size(analysis.whole.peak_bytes), format_size(capacity),
                             format_share(fraction(analysis.whole.peak_bytes, capacity)),
                             analysis.nodes.size() > 1 ? ", adding each node's own peak" : "");
  }
  if (const Intercepted& intercepted = analysis.whole.intercepted; intercepted.calls > 0) {
    sheet.note += fmt::format("{}{} reads and writes were intercepted, with {}.",
                              sheet.note.empty() ? "" : " ", intercepted.calls,
                              format_size(intercepted.bytes));
  }
  return sheet;
}

Sheet read_sheet(const Analysis& analysis) {
  Sheet sheet{"Reads and their latency", {"From", "Reads", "Bytes", "Share"}};
  for (const Percentile& percentile : kPercentiles) sheet.heading.emplace_back(percentile.name);
  const std::vector<Reads>& sources = analysis.whole.tally.reads;
  Reads all;
  for (const Reads& reads : sources) all.add(reads);
  if (all.latency.total() + all.bytes == 0)
    return {.title = sheet.title, .note = "No read reached Cistern."};
  for (size_t source = 0; source < kSources; ++source)
    sheet.rows.push_back(read_row(kSourceNames.at(source), sources[source], all.bytes));
  sheet.rows.push_back(read_row("all", all, all.bytes));
  return sheet;
}

Sheet wait_sheet(const Analysis& analysis) {
  const Totals& node = slowest(analysis);
  const size_t nodes = analysis.nodes.size();
  Sheet sheet{"Waiting for storage", {"In", "Time", "Of the run"}};
  const auto add = [&](const char* name, uint64_t longest_ns, uint64_t all_ns) {
    if (all_ns == 0) return;
    sheet.rows.push_back(
        {name, format_duration(longest_ns), format_share(analysis.share(longest_ns))});
    if (nodes > 1) sheet.rows.back().push_back(format_share(analysis.share(all_ns / nodes)));
  };
  for (uint8_t cause = 0; cause < kCauses; ++cause)
    add(words_for(Cause{cause}).name, node.tally.waited_ns[cause],
        analysis.whole.tally.waited_ns[cause]);
  add("all", node.series.total().waited_ns, analysis.whole.series.total().waited_ns);
  if (sheet.rows.empty()) return {.title = sheet.title, .note = "No process waited for Cistern."};
  if (nodes > 1) {
    sheet.heading = {"In", "Time on " + printable(node.name), "Of the run", "Mean of nodes"};
    sheet.note = printable(node.name) + " waited longest. ";
  }
  sheet.note += "Waits that overlap count once.";
  return sheet;
}

std::vector<PhaseSpan> phases_of(const Analysis& analysis) {
  const Timestamps& timestamps = analysis.run.timestamps;
  const int64_t drain_ns = timestamps.running_ns != 0 ? timestamps.ended_ns : 0;
  std::vector<PhaseSpan> phases;
  for (const auto& [name, from_ns] :
       {std::pair("start", timestamps.admitted_ns), std::pair("stage-in", timestamps.staging_ns),
        std::pair("run", timestamps.running_ns), std::pair("drain", drain_ns)}) {
    if (from_ns == 0) continue;
    if (!phases.empty()) phases.back().to_ns = from_ns;
    phases.push_back({name, from_ns, std::max(from_ns, analysis.last_ns())});
  }
  return phases;
}

Sheet phase_sheet(const Analysis& analysis) {
  Sheet sheet{"Timeline", {"Phase", "From", "To", "Took"}};
  for (const PhaseSpan& phase : phases_of(analysis)) {
    sheet.rows.push_back({phase.name, format_moment(analysis, phase.from_ns),
                          format_moment(analysis, phase.to_ns),
                          format_duration(phase.to_ns - phase.from_ns)});
  }
  if (!analysis.run.failure.empty()) sheet.note = "It failed: " + printable(analysis.run.failure);
  return sheet;
}

Sheet checkpoint_sheet(const Analysis& analysis) {
  const SaveLog& log = analysis.checkpoints;
  Sheet sheet{"Checkpoints", {"Name", "Version", "Size", "Captured", "Protected", "Drained"}};
  const auto moment = [&](int64_t at_ns) {
    return at_ns != 0 ? format_moment(analysis, at_ns) : "-";
  };
  for (const Save& save : log.saves) {
    sheet.rows.push_back({printable(save.name), std::to_string(save.version),
                          save.protected_ns != 0 ? format_size(save.bytes) : "-",
                          moment(save.captured_ns), moment(save.protected_ns),
                          is_superseded(log, save) ? "superseded" : moment(save.drained_ns)});
  }
  if (log.omitted > 0)
    sheet.note =
        fmt::format("{} saves after the first {} are left out.", log.omitted, SaveLog::kFirst);
  return sheet;
}

}  // namespace cistern::report
