// bbctl check: the plan that a script's directives resolve to. Its text shows every default.
#include <unistd.h>

#include "bbctl/commands.hpp"
#include "bbctl/output/json.hpp"
#include "bbctl/output/words.hpp"
#include "bbctl/submission.hpp"
#include "common/base/ids.hpp"
#include "common/base/text.hpp"
#include "common/plan/directive.hpp"
#include "common/plan/location.hpp"
#include "common/plan/site_rules.hpp"
#include "common/plan/volumes.hpp"
#include "common/system/posix.hpp"

namespace cistern::bbctl {
namespace {

std::string_view word_for(SourceType type) {
  return std::array{"inferred", "file", "directory", "list", "list"}.at(raw(type));
}

std::string_view word_for(IfMissing missing) {
  return std::array{"fail", "warn", "skip"}.at(raw(missing));
}

std::string_view word_for(IfExisting existing) {
  return std::array{"replace", "backup", "fail"}.at(raw(existing));
}

Json to_json(const std::vector<Staging>& directives) {
  Json list = Json::array();
  for (const Staging& staging : directives) {
    list.push_back(
        {{"source", staging.source.text()}, {"destination", staging.destination.text()}});
  }
  return list;
}

std::string_view access_mode_of(const Plan& plan) {
  return plan.has_local ? "striped,private" : "striped";
}

std::string_view mode_of(const Volume& volume) {
  if (volume.is_persistent()) return volume.kind == Volume::Kind::kReading ? "ro" : "rw";
  return volume.waits ? "wait" : "lazy";
}

void add_volumes(const Plan& plan, Json& whole) {
  for (const char* key : {"dataset", "persistentdw", "create_persistent", "destroy_persistent"})
    whole[key] = Json::array();
  for (const Volume& volume : plan.volumes) {
    Json one{{"name", volume.name}, {"mode", mode_of(volume)}};
    one.update(volume.is_persistent() ? Json{{"stage_in", to_json(volume.stage_in)},
                                             {"stage_out", to_json(volume.stage_out)}}
                                      : Json{{"source", volume.source.text()}});
    whole[volume.is_persistent() ? "persistentdw" : "dataset"].push_back(one);
  }
  for (const PersistentSpec& spec : plan.creations) {
    whole["create_persistent"].push_back({{"name", spec.name},
                                          {"capacity_bytes", spec.capacity_bytes},
                                          {"protection", to_string(spec.protection)}});
  }
  for (const PersistentSpec& spec : plan.destructions)
    whole["destroy_persistent"].push_back(Json::object({{"name", spec.name}}));
}

Json to_json(const ParsedScript& parsed, uint32_t nodes) {
  const Plan plan = parsed.plan.value_or(Plan{});
  Json checkpoint;
  if (plan.checkpoint) {
    checkpoint = {
        {"destination", plan.checkpoint->destination.text()},
        {"keep", plan.checkpoint->keep},
        {"drain_every", plan.checkpoint->drain_every},
        {"max_restarts",
         plan.checkpoint->max_restarts == 0 ? Json() : Json(plan.checkpoint->max_restarts)},
        {"interval_seconds", or_null(plan.checkpoint->interval_seconds)},
        {"mtbf_seconds", plan.checkpoint->mtbf_seconds},
        {"protection", to_string(plan.protection_for(*plan.checkpoint, nodes))}};
  }
  Json whole{{"capacity_bytes", plan.total_bytes(nodes)},
             {"capacity_per_node_bytes", plan.bytes_per_node(nodes)},
             {"nodes", nodes},
             {"access_mode", access_mode_of(plan)},
             {"type", plan.cache() != nullptr ? "cache" : "scratch"},
             {"protection", to_string(plan.protection)},
             {"losses", plan.losses.value_or(1)},
             {"pool", plan.pool},
             {"memory_bytes", or_null(plan.memory_bytes)},
             {"cores", or_null(plan.cores)},
             {"intercept", plan.intercept.value_or(false)},
             {"stage_in", to_json(plan.stage_in)},
             {"stage_out", to_json(plan.stage_out)},
             {"checkpoint", checkpoint},
             {"notes", parsed.notes}};
  add_volumes(plan, whole);
  return whole;
}

/// `top` is what to call the top of the buffer: "$BB_JOB", or a persistent buffer's variable.
void print_staging(std::string_view verb, const Staging& staging, std::string_view more,
                   const std::string& top = Location::job_files().text()) {
  const auto shown = [&](const Location& location) {
    return location.in_job_files() ? top + printable(location.suffix_after(Location::job_files()))
                                   : printable(location);
  };
  fmt::print("{:<11} {} -> {}\n{:<11} type={} missing={} {}\n", verb, shown(staging.source),
             staging.is_list() ? "as listed" : shown(staging.destination), "",
             word_for(staging.type), word_for(staging.missing), more);
}

std::string outward_keys(const Staging& staging) {
  std::string keys = fmt::format("when={} existing={}", staging.when_closed ? "closed" : "end",
                                 word_for(staging.existing));
  for (const std::string& pattern : staging.patterns.include) keys += " include=" + quote(pattern);
  for (const std::string& pattern : staging.patterns.exclude) keys += " exclude=" + quote(pattern);
  return keys;
}

void print_checkpoint(const CheckpointPolicy& policy, Protection protection) {
  fmt::print(
      "checkpoint  {}\n            keep={} protection={} drain_every={} max_restarts={} {}={}s\n",
      printable(policy.destination), policy.keep, to_string(protection), policy.drain_every,
      policy.max_restarts == 0 ? "off" : std::to_string(policy.max_restarts),
      policy.interval_seconds ? "interval" : "mtbf",
      policy.interval_seconds.value_or(policy.mtbf_seconds));
}

void print_volumes(const Plan& plan) {
  for (const PersistentSpec& spec : plan.destructions) fmt::print("destroy     {}\n", spec.name);
  for (const PersistentSpec& spec : plan.creations) {
    fmt::print("create      {}: {} protection={} losses={}{}\n", spec.name,
               format_size(spec.capacity_bytes), to_string(spec.protection),
               spec.losses.value_or(1),
               spec.group.empty() ? "" : " group=" + printable(spec.group));
  }
  for (const Volume& volume : plan.volumes) {
    const std::string variable = "$" + variable_of(volume);
    fmt::print("{:<11} {} -> {} mode={}\n", volume.is_persistent() ? "persistent" : "dataset",
               volume.is_persistent() ? volume.name : printable(volume.source), variable,
               mode_of(volume));
    for (const Staging& staging : volume.stage_in)
      print_staging("stage_in", staging, "mode=wait", variable);
    for (const Staging& staging : volume.stage_out)
      print_staging("stage_out", staging, outward_keys(staging), variable);
  }
}

void print_plan(const Plan& plan, std::optional<uint32_t> stated_nodes) {
  const uint32_t nodes = stated_nodes.value_or(1);
  if (plan.is_bare) {
    print_volumes(plan);
    return;
  }
  fmt::print("buffer      {}: {} on each of {} node{}{}\n", format_size(plan.total_bytes(nodes)),
             format_size(plan.bytes_per_node(nodes)), nodes, nodes == 1 ? "" : "s",
             stated_nodes ? "" : " (the script has no --nodes)");
  fmt::print("            access_mode={} type={} protection={} losses={} pool={}\n",
             access_mode_of(plan),
             plan.cache() != nullptr ? "cache pfs=" + quote(plan.cache()->source) : "scratch",
             to_string(plan.protection), plan.losses.value_or(1), printable(plan.pool));
  fmt::print("memory      {}\n",
             plan.memory_bytes ? format_size(*plan.memory_bytes) + " for each worker" : "no limit");
  fmt::print("cores       the site's specialised ones, or {}\n",
             plan.cores ? fmt::format("{} on each node", *plan.cores)
                        : "1 on a node where the job has 8 or more; else unpinned");
  fmt::print("intercept   {}\n", plan.intercept.value_or(false) ? "yes" : "no");
  print_volumes(plan);
  for (const Staging& staging : plan.stage_in) {
    if (staging.mode != Mode::kCache)
      print_staging("stage_in", staging, staging.mode == Mode::kLazy ? "mode=lazy" : "mode=wait");
  }
  for (const Staging& staging : plan.stage_out)
    print_staging("stage_out", staging, outward_keys(staging));
  if (plan.checkpoint)
    print_checkpoint(*plan.checkpoint, plan.protection_for(*plan.checkpoint, nodes));
}

}  // namespace

Result<int> check(const CheckOptions& options) {
  const bool piped = options.script == "-";
  TRY_LET(script, piped ? read_all(STDIN_FILENO, kMaxScriptBytes)
                        : read_file(options.script, kMaxScriptBytes));
  if (script.substr(0, 4).find('\0') != std::string::npos) {
    return fail(EINVAL, "line 1: the script is in UTF-16; save it as UTF-8");
  }
  JobFacts facts = facts_here(piped ? "sbatch" : name_of(options.script));
  facts.is_array = options.array;
  TRY_LET(submission, read_submission(script, std::move(facts)));
  const auto config = load_config(default_config_path());
  if (!config && config.code() != ENOENT) return config.error();
  const std::string request = script + "\n" + submission.options;
  // Away from a site its pools and limits are unknown.
  TRY_LET(parsed,
          config ? parse_at_site(request, submission.facts, submission.nodes.value_or(1), *config)
                 : parse_script(request, submission.facts));

  if (options.json) {
    print_json(to_json(parsed, submission.nodes.value_or(1)));
    return 0;
  }
  for (const std::string& note : parsed.notes) print_note(note);
  if (options.quiet) return 0;
  if (parsed.plan) {
    print_plan(*parsed.plan, submission.nodes);
  } else {
    fmt::print("no buffer: the script has no #BB or #DW directives\n");
  }
  return 0;
}

}  // namespace cistern::bbctl
