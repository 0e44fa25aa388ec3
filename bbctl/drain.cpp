// bbctl wait, retry and discard: the three ways to see a drain to its end.
#include <filesystem>

#include "bbctl/commands.hpp"
#include "bbctl/site.hpp"

namespace cistern::bbctl {

Result<int> wait(const JobOptions& options) {
  TRY_LET(job, find_job(options.job));
  return await_success(job.site, job.id, options.job);
}

Result<int> retry(const JobOptions& options) {
  TRY_LET(job, find_job(options.job));
  RetryDrain request{.job = job.id};
  if (!options.destination.empty()) {
    std::error_code error;
    request.redirect = std::filesystem::absolute(options.destination, error);
    if (error) return fail(error.value()).within("cannot find the working directory");
    if (request.redirect.size() > 1 && request.redirect.ends_with('/')) request.redirect.pop_back();
  }
  TRY(job.site.coordinator().ask(request));
  return await_success(job.site, job.id, options.job);
}

Result<int> discard(const JobOptions& options) {
  TRY_LET(job, find_job(options.job));
  TRY(job.site.coordinator().ask(DiscardBuffer{job.id}));
  TRY(job.site.await(job.id));
  return 0;
}

}  // namespace cistern::bbctl
