// Sets a buffer's variables in the shell that salloc starts, which expands `srun ls $BB_JOB`.
//
// No hook runs in salloc once the job has an id. But salloc puts that id in its own environment and
// then forks, so a fork handler does the work. It only sets variables, since a call to Slurm could
// need a lock that another handler has taken.
#include <pthread.h>

#include <cstdlib>

#include "common/plan/job_environment.hpp"
#include "common/plan/options.hpp"
#include "common/plan/parser.hpp"
#include "common/system/posix.hpp"
#include "spank-plugin/hook.hpp"

namespace cistern::spank {
namespace {

struct Request {
  Plan plan;
  std::string run_directory;
  /// The id of the job in which salloc itself runs, if any.
  std::string outer_job;
};

std::optional<Request>& own_request() {
  static std::optional<Request> request;
  return request;
}

/// Returns the lines that carry Slurm's own --bb or --bbf.
Result<std::string> slurm_text_given() {
  if (const std::string file = value_of_option("--bbf"); !file.empty())
    return carry_option("bbf", file);
  const std::string text = value_of_option("--bb");
  return carry_slurm_text(text.empty() ? environment_variable("SALLOC_BURST_BUFFER") : text);
}

void set_variables() noexcept try {
  const std::optional<Request>& request = own_request();
  const std::string id = environment_variable("SLURM_JOB_ID");
  const auto job = parse_count(id);
  if (!request || !job || id == request->outer_job) return;
  for (const std::string& name : buffer_variables_in(environ)) ::unsetenv(name.c_str());
  for (const auto& [name, value] :
       job_environment(job_root(request->run_directory, *job), request->plan))
    ::setenv(name.c_str(), value.c_str(), 1);
  ::setenv(kJobIdVariable, id.c_str(), 1);
} catch (const std::exception& error) {
  slurm_error("cistern: %s", error.what());
}

}  // namespace

void prepare_allocation(const Hook& hook, const std::string& options) {
  if (!is_program("salloc")) return;
  // A wrong request is ignored here. Whatever refuses it later gives the message.
  const auto text = slurm_text_given();
  const auto parsed = parse_script((text ? *text : "") + options, {.directory = "/"}, kGiB);
  const std::optional<Plan> plan = parsed ? parsed->plan : std::nullopt;
  if (!plan) return;
  own_request() = {*plan, run_directory(hook), environment_variable("SLURM_JOB_ID")};
  ::pthread_atfork(set_variables, nullptr, nullptr);
}

}  // namespace cistern::spank
