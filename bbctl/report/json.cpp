// Formats a report as JSON. Points in time are in seconds since 1970.
#include "bbctl/output/json.hpp"

#include "bbctl/output/words.hpp"
#include "bbctl/report/forms.hpp"
#include "bbctl/report/verdict.hpp"
#include "bbctl/report/words.hpp"

namespace cistern::report {
namespace {

using bbctl::Json;
using bbctl::or_null;

Json moment(int64_t at_ns) { return at_ns != 0 ? Json(seconds_of(at_ns)) : Json(); }
Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }
double seconds_in(uint64_t nanoseconds) { return seconds_of(static_cast<int64_t>(nanoseconds)); }

Json figures_of(const Slot& slot) {
  return {{"read_bytes", slot.read_bytes},
          {"written_bytes", slot.written_bytes},
          {"saved_bytes", slot.saved_bytes},
          {"staged_in_bytes", slot.staged_in_bytes},
          {"drained_bytes", slot.drained_bytes},
          {"reads", slot.reads},
          {"writes", slot.writes},
          {"operations", slot.operations()},
          {"waited_seconds", seconds_in(slot.waited_ns)},
          {"gpu_percent", or_null(gpu_percent(slot))}};
}

/// An array for each figure.
Json columns_of(const TimeSeries& series) {
  Json columns;
  for (const Slot& slot : series.slots) {
    const Json figures = figures_of(slot);
    for (const auto& figure : figures.items()) columns[figure.key()].push_back(figure.value());
  }
  return columns;
}

Json reads_of(const Reads& reads) {
  const uint64_t count = reads.latency.total();
  Json latency;
  for (const Percentile& percentile : kPercentiles) {
    if (count > 0)
      latency[percentile.name] = seconds_in(reads.latency.percentile_ns(percentile.fraction));
  }
  return {{"reads", count}, {"bytes", reads.bytes}, {"latency_seconds", latency}};
}

Json totals_json(const Analysis& analysis, const Totals& totals, size_t nodes) {
  const Slot total = totals.series.total();
  Json object = figures_of(total);
  object["waited_share"] = analysis.share(total.waited_ns / std::max<size_t>(nodes, 1));
  for (uint8_t cause = 0; cause < kCauses; ++cause)
    object["waited_seconds_in"][words_for(Cause{cause}).key] =
        seconds_in(totals.tally.waited_ns[cause]);
  Reads all;
  for (size_t source = 0; source < kSources; ++source) {
    object["reads_from"][kSourceKeys.at(source)] = reads_of(totals.tally.reads[source]);
    all.add(totals.tally.reads[source]);
  }
  object["reads_from"]["all"] = reads_of(all);
  object["peak_bytes"] = totals.peak_bytes;
  object["intercepted"] = {{"calls", totals.intercepted.calls},
                           {"bytes", totals.intercepted.bytes}};
  object["enospc_calls"] = totals.tally.enospc_calls;
  object["gpus"] = totals.gpus;
  return object;
}

Json nodes_json(const Analysis& analysis) {
  Json nodes = Json::array();
  for (const Totals& node : analysis.nodes) {
    Json& object = nodes.emplace_back(Json{{"name", node.name}});
    object.update(totals_json(analysis, node, 1));
    object["series"] = columns_of(node.series);
  }
  return nodes;
}

Json checkpoints_json(const SaveLog& log) {
  Json saves = Json::array();
  for (const Save& save : log.saves) {
    saves.push_back({{"name", save.name},
                     {"version", save.version},
                     {"bytes", save.bytes},
                     {"captured", moment(save.captured_ns)},
                     {"protected", moment(save.protected_ns)},
                     {"drained", moment(save.drained_ns)},
                     {"superseded", is_superseded(log, save)}});
  }
  return saves;
}

Json gaps_json(const std::vector<Gap>& gaps) {
  constexpr std::array kReasons{"restarted", "lost", "silent"};
  Json list = Json::array();
  for (const Gap& gap : gaps) {
    list.push_back({{"node", gap.node},
                    {"why", kReasons.at(raw(gap.why))},
                    {"from", moment(gap.from_ns)},
                    {"to", moment(gap.to_ns)}});
  }
  return list;
}

}  // namespace

std::string as_json(const Analysis& analysis) {
  const Run& run = analysis.run;
  const Verdict verdict = judge(analysis);
  return bbctl::json_text(
      {{"job", run.id.job},
       {"restart", run.id.restart},
       {"restarts", run.restarts},
       {"array_task", unless_empty(run.array_task)},
       {"name", run.name},
       {"user", bbctl::user_of(run.uid)},
       {"state", bbctl::state_of(run.phase, run.failure)},
       {"failure", unless_empty(run.failure)},
       {"run_seconds", seconds_of(analysis.run_ns())},
       {"capacity_bytes", analysis.capacity_bytes()},
       {"timeline",
        {{"admitted", moment(run.timestamps.admitted_ns)},
         {"stage_in_began", moment(run.timestamps.staging_ns)},
         {"run_began", moment(run.timestamps.running_ns)},
         {"run_ended", moment(run.timestamps.ended_ns)},
         {"drain_ended", moment(run.timestamps.settled_ns)}}},
       {"checkpoints", checkpoints_json(analysis.checkpoints)},
       {"checkpoints_omitted", analysis.checkpoints.omitted},
       {"total", totals_json(analysis, analysis.whole, analysis.nodes.size())},
       {"series_began", analysis.whole.series.first_second},
       {"slot_seconds", analysis.whole.series.slot_seconds},
       {"nodes", nodes_json(analysis)},
       {"gaps", gaps_json(analysis.gaps)},
       {"cannot_see", blind_spots(analysis)},
       {"verdict",
        {{"held_back", or_null(verdict.held_back)},
         {"cause", verdict.cause ? Json(words_for(*verdict.cause).key) : Json()},
         {"text", verdict.sentence},
         {"advice", verdict.advice}}}});
}

}  // namespace cistern::report
