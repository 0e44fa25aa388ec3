#include "common/plan/site_rules.hpp"

#include "common/base/text.hpp"

namespace cistern {
namespace {

Error no_persistent_buffers() {
  return fail(ENOTSUP, "this site has no nodes for persistent buffers; stage in and out instead");
}

Result<std::string> find_pool(const std::string& asked, const Config& config) {
  if (config.pools.contains(asked)) return asked;
  if (std::ranges::count(config.pool_aliases, asked) > 0) return std::string(kDefaultPool);
  std::vector<std::string_view> names;
  names.reserve(config.pools.size());
  for (const auto& pool : config.pools) names.push_back(pool.first);
  return fail(EINVAL, "this site has no pool {}; {}", quote(asked), suggest(asked, names));
}

Status check_size(const Plan& plan, uint32_t nodes, const Config& config) {
  const JobRules& rules = config.jobs;
  const uint64_t for_node =
      std::min(config.pools.at(plan.pool).capacity_bytes.value_or(UINT64_MAX) / kMiB * kMiB,
               rules.max_bytes_per_node.value_or(UINT64_MAX));
  const uint64_t for_job = rules.max_bytes.value_or(UINT64_MAX);
  if (plan.total_bytes(nodes) > for_job) {
    return fail(ENOSPC, "the buffer needs {}, and a job can have at most {}; lower its capacity",
                format_size(plan.total_bytes(nodes)),
                format_size(std::min(for_job / nodes, for_node) * nodes));
  }
  if (plan.bytes_per_node(nodes) <= for_node) return kDone;
  return fail(ENOSPC,
              "the buffer needs {} on each of {} node{}, and the most that is possible is {}, or "
              "capacity={}MiB for the job; lower its capacity{}",
              format_size(plan.bytes_per_node(nodes)), nodes, nodes == 1 ? "" : "s",
              format_size(for_node), for_node / kMiB * nodes,
              plan.capacity_is_per_node
                  ? ""
                  : fmt::format(", or spread it over --nodes={} or more",
                                divide_up(plan.capacity_bytes, std::max(for_node, kMiB))));
}

Status check_volumes(const Plan& plan, const Config& config) {
  for (const Volume& volume : plan.volumes) {
    if (volume.is_persistent()) {
      if (config.persistent.nodes.empty()) return no_persistent_buffers().within(volume.written_at);
    } else if (config.datasets.device.empty()) {
      return fail(ENOTSUP, "{}: this site has no room for datasets; use stage_in mode=lazy",
                  volume.written_at);
    }
  }
  for (const PersistentSpec& spec : plan.creations) {
    const Status allowed = check_quota(spec.capacity_bytes, 0, config);
    if (!allowed) return allowed.error().within(spec.written_at);
  }
  return kDone;
}

Status check_worker(Plan& plan, uint32_t nodes, const JobRules& rules) {
  if (plan.cores.value_or(0) > rules.max_cores.value_or(UINT32_MAX)) {
    return fail(EINVAL, "a buffer can have at most cores={} here", rules.max_cores.value_or(0));
  }
  if (!plan.cores) plan.cores = rules.default_cores;
  if (!plan.intercept) plan.intercept = rules.default_intercept;

  const uint64_t least = plan.min_memory_bytes(nodes);
  const uint64_t most = rules.max_memory_bytes.value_or(UINT64_MAX);
  if (least > most) {
    return fail(EINVAL, "its workers need {} of memory, and can have {} here; lower the capacity",
                format_size(least), format_size(most));
  }
  if (plan.memory_bytes.value_or(least) < least) {
    return fail(EINVAL, "this buffer's workers need memory={}MiB or more", divide_up(least, kMiB));
  }
  if (plan.memory_bytes.value_or(0) > most) {
    return fail(EINVAL, "a worker can have at most memory={}MiB here", most / kMiB);
  }
  if (!plan.memory_bytes && (rules.default_memory_bytes || rules.max_memory_bytes))
    plan.memory_bytes = std::clamp(rules.default_memory_bytes.value_or(most), least, most);
  return kDone;
}

}  // namespace

Result<ParsedScript> parse_at_site(std::string_view script, const JobFacts& job, uint32_t nodes,
                                   const Config& config) {
  TRY_LET(parsed, parse_script(script, job, config.jobs.default_bytes_per_node));
  if (!parsed.plan) return parsed;
  Plan& plan = *parsed.plan;
  const auto apply_rules = [&]() -> Status {
    TRY_LET(pool, find_pool(plan.pool, config));
    plan.pool = pool;
    TRY(check_size(plan, nodes, config));
    return check_worker(plan, nodes, config.jobs);
  };
  if (const Status applied = apply_rules(); !applied)
    return applied.error().within(parsed.buffer_written_at);
  TRY(check_volumes(plan, config));
  return parsed;
}

Status check_quota(uint64_t bytes, uint64_t taken_bytes, const Config& config) {
  if (config.persistent.nodes.empty()) return no_persistent_buffers();
  const uint64_t quota = config.persistent.quota_bytes.value_or(UINT64_MAX);
  if (bytes <= quota - std::min(quota, taken_bytes)) return kDone;
  return fail(EDQUOT, "a user's persistent buffers can have {} here{}; lower the capacity",
              format_size(quota),
              taken_bytes == 0 ? "" : fmt::format(", and yours have {}", format_size(taken_bytes)));
}

std::string gres_of(const std::string& pool) {
  return pool == kDefaultPool ? "cistern" : "cistern_" + pool;
}

}  // namespace cistern
