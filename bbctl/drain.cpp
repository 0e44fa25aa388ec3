// bbctl wait, retry and discard: wait for a drain, try a failed one again, or give its data up.
#include <filesystem>
#include <thread>

#include "bbctl/commands.hpp"
#include "bbctl/site.hpp"
#include "common/base/text.hpp"
#include "common/plan/object_path.hpp"
#include "common/system/process.hpp"

namespace cistern::bbctl {

namespace {

Result<int> wait_for_nodes(const std::vector<std::string>& lists) {
  FindBuffersOnNodes request;
  for (const std::string& list : lists) {
    TRY(output_of({"scontrol", "show", "node", list}));  // A wrong name would seem to hold nothing.
    TRY_LET(names, output_of({"scontrol", "show", "hostnames", list}));
    for (const std::string_view name : split(names, '\n')) request.nodes.emplace_back(name);
  }
  TRY_LET(site, Site::find());
  bool warned = false;
  for (std::vector<BufferId> announced;; std::this_thread::sleep_for(1s)) {
    const auto answer = site.coordinator().ask(request);
    // An outage must not end the wait, since the caller may then power the nodes down.
    if (answer.code() == ENOTCONN) {
      if (!std::exchange(warned, true))
        fmt::print(stderr, "cistern: {}; waiting\n", printable(answer.error().message));
      continue;
    }
    TRY_LET(buffers, answer);
    if (buffers.empty()) return 0;
    for (const BufferId id : buffers) {
      if (std::ranges::count(announced, id) > 0) continue;
      fmt::print(stderr, "cistern: waiting for {}\n",
                 id.job == 0 ? "a persistent buffer to be destroyed"
                             : fmt::format("the buffer of job {}", id.job));
    }
    announced = buffers;
  }
}

}  // namespace

Result<int> wait(const JobOptions& options) {
  if (!options.nodes.empty()) return wait_for_nodes(options.nodes);
  TRY_LET(job, find_job(options.job));
  return await_success(job.site, job.id, options.job, WrittenOff::kWarns);
}

Result<int> retry(const JobOptions& options) {
  TRY_LET(job, find_job(options.job));
  RetryDrain request{.job = job.id};
  if (Location::parse(options.destination).in_object_store()) {
    TRY_LET(directory, read_object_directory(options.destination));
    request.redirect = directory;
  } else if (!options.destination.empty()) {
    std::error_code error;
    std::string path = std::filesystem::absolute(options.destination, error);
    if (error) return fail(error.value()).within("cannot find the working directory");
    if (path.size() > 1 && path.ends_with('/')) path.pop_back();
    request.redirect = Location::file_system(path);
  }
  const Status retried = job.site.coordinator().ask(request);
  // A bbctl run that was killed has had no drain yet.
  TRY(retried.code() == EINVAL && !job.directory.empty() ? end_private_job(job.site, job.directory)
                                                         : retried);
  TRY(await_success(job.site, job.id, options.job));
  if (retried && !request.redirect.empty())
    fmt::print("drained under {}\n", printable(request.redirect));
  return 0;
}

Result<int> discard(const JobOptions& options) {
  TRY_LET(job, find_job(options.job));
  TRY(job.site.coordinator().ask(DiscardBuffer{job.id}));
  TRY(job.site.await(job.id));
  return 0;
}

}  // namespace cistern::bbctl
