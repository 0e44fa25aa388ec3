#include "common/plan/paths.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "common/base/text.hpp"
#include "common/plan/object_path.hpp"

namespace cistern {
namespace {

constexpr auto kVariables = std::to_array<std::string_view>(
    {"BB_JOB", "DW_JOB_STRIPED", "HOME", "USER", "SLURM_JOB_ID", "SLURM_JOBID", "SLURM_JOB_NAME",
     "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"});

/// Takes "$NAME" or "${NAME}" off the front of `text`. The name is empty if neither is there.
std::string_view take_variable(std::string_view& text) {
  if (!text.starts_with('$')) return {};
  const bool braced = text.starts_with("${");
  const std::string_view rest = text.substr(braced ? 2 : 1);
  const std::string_view name(rest.begin(), std::ranges::find_if(rest, [](unsigned char c) {
                                return std::isalnum(c) == 0 && c != '_';
                              }));
  if (braced && !rest.substr(name.size()).starts_with('}')) return {};
  text = rest.substr(name.size() + (braced ? 1 : 0));
  return name;
}

bool names_the_buffer(std::string_view variable) {
  return variable == "BB_JOB" || variable == "DW_JOB_STRIPED";
}

Error unknown_variable(std::string_view name) {
  if (name.empty()) return fail(EINVAL, "a '$' that starts no plain variable; write the path out");
  return fail(EINVAL, "${} cannot be known at submission; write its value out, or {}", name,
              suggest(name, kVariables));
}

/// Returns the value of a % code. An unknown code stands for itself.
Result<std::string> value_of_code(char code, const JobFacts& job) {
  switch (code) {
    case '%':
      return std::string("%");
    case 'j':
      return job.job_id;
    case 'u':
      return job.user;
    case 'x':
      return job.name;
    case 'r':
      return job.restart_count;
    case 'A':
      return job.is_array ? job.array_job_id : job.job_id;
    case 'a':
      if (job.is_array) return job.array_task_id;
      return fail(EINVAL, "the job is no array, so it has no task id; use %j, or add --array");
    default:
      return std::string{'%', code};
  }
}

Result<std::string> value_of_variable(std::string_view name, const JobFacts& job) {
  if (name == "HOME") return job.home;
  if (name == "USER") return job.user;
  if (name == "SLURM_JOB_ID" || name == "SLURM_JOBID") return job.job_id;
  if (name == "SLURM_JOB_NAME") return job.name;
  if (name == "SLURM_ARRAY_JOB_ID") return value_of_code('A', job);
  if (name == "SLURM_ARRAY_TASK_ID") return value_of_code('a', job);
  if (names_the_buffer(name)) {
    return fail(EINVAL,
                "${} cannot stand here; stage_in goes from backing storage to the buffer, "
                "stage_out and checkpoint from the buffer to backing storage",
                name);
  }
  if (name == "BB_LOCAL" || name == "DW_JOB_PRIVATE") {
    return fail(EINVAL, "${} is another directory on each node, and is not staged; use $BB_JOB",
                name);
  }
  if (name.starts_with("BB_DATASET_"))
    return fail(EINVAL, "${} is a dataset, which is not staged; name its source", name);
  if (name.starts_with("BB_PERSISTENT_") || name.starts_with("DW_PERSISTENT_")) {
    return fail(EINVAL,
                "${} is a buffer that the job did not ask for, or cannot stand here; with "
                "persistentdw, it may start the buffer's side of a stage_in or stage_out",
                name);
  }
  return unknown_variable(name);
}

/// True if `text` starts with a zero-padded code such as "%3a", as in the name of a job's output.
bool is_padded_code(std::string_view text) {
  return text.size() > 2 && text[0] == '%' && text[1] >= '1' && text[1] <= '9' &&
         std::string_view("jAar").find(text[2]) != std::string_view::npos;
}

}  // namespace

Result<std::string> expand(std::string_view text, const JobFacts& job) {
  std::string path;
  while (!text.empty()) {
    if (text.starts_with('$')) {
      TRY_LET(value, value_of_variable(take_variable(text), job));
      path += value;
    } else if (is_padded_code(text)) {
      TRY_LET(value, value_of_code(text[2], job));
      path += value.starts_with('%') ? value : fmt::format("{:0>{}}", value, text[1] - '0');
      text.remove_prefix(3);
    } else if (text.starts_with('%') && text.size() > 1 && text[1] != '$') {
      TRY_LET(value, value_of_code(text[1], job));
      path += value;
      text.remove_prefix(2);
    } else {
      path += text.front();
      text.remove_prefix(1);
    }
  }
  return path;
}

Result<Location> resolve_buffer_path(std::string_view written, const JobFacts& job) {
  std::string_view rest = written;
  const std::string_view variable = take_variable(rest);
  if (!names_the_buffer(variable)) {
    if (!variable.empty()) TRY(value_of_variable(variable, job));
    return fail(EINVAL, "{} is not in the buffer; start it with $BB_JOB/", quote(written));
  }
  // DataWarp's variable ends in a slash and ours does not.
  if (variable == "BB_JOB" && !rest.empty() && !rest.starts_with('/')) {
    return fail(EINVAL, "{} is beside the buffer; put a '/' after the variable", quote(written));
  }
  TRY_LET(expanded, expand(rest, job));
  Location path = Location::job_files();
  for (const std::string_view name : split(expanded, '/')) {
    if (name.empty() || name == ".") continue;
    path = name == ".." ? parent_of(path) : join_path(path, name);
    if (path.empty()) return fail(EINVAL, "{} leaves the buffer; remove the '..'", quote(written));
  }
  return path;
}

Result<Location> resolve_backing_path(std::string_view written, const JobFacts& job) {
  if (Location::parse(lowercase(written)).in_object_store()) {
    TRY_LET(address, expand(written, job));
    return read_object_path(address);
  }
  const bool in_home = written == "~" || written.starts_with("~/");
  if (written.starts_with('~') && !in_home) {
    return fail(EINVAL, "{} names a home directory by its user; write it out", quote(written));
  }
  TRY_LET(expanded, expand(written.substr(in_home ? 1 : 0), job));
  if (in_home) expanded = job.home + expanded;
  if (!expanded.starts_with('/')) expanded = join_path(job.directory, expanded);

  Location path = Location::file_system("/");
  for (const std::string_view name : split(expanded, '/')) {
    // ".." stays: after a symbolic link, only the file system knows where it leads.
    if (!name.empty() && name != ".") path = join_path(path, name);
  }
  return path;
}

bool differs_between_tasks(std::string_view written) {
  JobFacts one;
  one.is_array = true;
  JobFacts other = one;
  other.job_id = other.array_task_id = "other";
  const auto first = expand(written, one);
  const auto second = expand(written, other);
  return first && second && *first != *second;
}

}  // namespace cistern
