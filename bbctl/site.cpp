#include "bbctl/site.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "bbctl/output/words.hpp"
#include "bbctl/progress.hpp"
#include "common/base/text.hpp"
#include "common/control/munge_authenticator.hpp"
#include "common/site/private_site.hpp"
#include "common/system/process.hpp"

namespace cistern::bbctl {

Site::Site(const std::string& address, std::unique_ptr<Authenticator> authenticator)
    : authenticator_(std::move(authenticator)),
      coordinator_("the coordinator", address, authenticator_.get()) {}

Result<Site> Site::find() {
  if (const std::string site = environment_variable(kPrivateSiteVariable); site.starts_with('/')) {
    return Site(private_config(site).coordinator, nullptr);
  }
  const auto config = load_config(default_config_path());
  if (config.code() == ENOENT) {
    return fail(ENOENT, "{}; Cistern is not set up on this machine, or CISTERN_CONF is wrong",
                config.error().message);
  }
  if (!config) return config.error();
  Site site(config->coordinator,
            std::make_unique<MungeAuthenticator>(config->munge_socket, config->slurm_user));
  site.coordinator_.add_standby(config->standby_coordinator);
  return site;
}

Result<Site> Site::start_private(const std::string& directory) {
  const std::string log_path = join_path(directory, "log");
  TRY_LET(log, open_file(log_path, O_WRONLY | O_CREAT | O_APPEND, 0600));
  const auto log_start = static_cast<size_t>(::lseek(log.get(), 0, SEEK_END));
  TRY_LET(ends, make_socket_pair());
  Fd ours = std::move(ends.first);
  Fd theirs = std::move(ends.second);
  // Its own session keeps the terminal's Ctrl-C from ending the drain along with the command.
  TRY_LET(pid, start_process({sibling_program("bbd"), "--private", directory}, [&]() -> Status {
            if (::setsid() < 0 || ::dup2(theirs.get(), STDIN_FILENO) < 0 ||
                ::dup2(log.get(), STDOUT_FILENO) < 0 || ::dup2(log.get(), STDERR_FILENO) < 0) {
              return fail_errno("cannot detach bbd");
            }
            return kDone;
          }));
  theirs.close();

  Site site(private_config(directory).coordinator, nullptr);
  site.daemon_.reset(new Daemon{pid, std::move(ours)});
  char ready = 0;
  if (::read(site.daemon_->lifeline.get(), &ready, 1) == 1) return site;
  const auto log_text = read_file(log_path, kGiB);
  const std::string new_lines =
      log_text ? log_text->substr(std::min(log_text->size(), log_start)) : "";
  return fail(EIO, "bbd did not start:\n{}",
              new_lines.substr(0, new_lines.find_last_not_of('\n') + 1));
}

void Site::StopDaemon::operator()(Daemon* daemon) const {
  const std::unique_ptr<Daemon> owned(daemon);
  owned->lifeline.close();
  wait_for_exit(owned->pid);
}

Result<std::vector<BufferStatus>> Site::await(uint32_t job) const {
  const Progress progress(coordinator_, job);
  for (;;) {
    TRY_LET(buffers, coordinator_.ask(AwaitBuffers{job}));
    if (std::ranges::all_of(buffers, &BufferStatus::is_settled)) return std::move(buffers);
  }
}

Result<NamedJob> find_job(const std::string& name) {
  if (const auto id = parse_count(name)) {
    TRY_LET(site, Site::find());
    return NamedJob{std::move(site), *id};
  }
  std::error_code error;
  const std::string directory = std::filesystem::canonical(name, error);
  if (error || ::access(private_job_file(directory).c_str(), R_OK) != 0) {
    return fail(EINVAL,
                "{} is neither a job id nor a directory that bbctl run left; for a task of "
                "an array, use its own id, from squeue -o %A",
                quote(name));
  }
  TRY_LET(site, Site::start_private(directory));
  return NamedJob{std::move(site), kPrivateJob.job, directory};
}

Status end_private_job(const Site& site, const std::string& directory, bool failed) {
  TRY(mark_ended(directory, failed));
  return status_of(site.coordinator().ask(RefreshJob{kPrivateJob.job}));
}

Result<int> await_success(const Site& site, uint32_t job, const std::string& name,
                          WrittenOff written_off) {
  TRY_LET(buffers, site.await(job));
  for (auto run = buffers.begin(); run + 1 < buffers.end(); ++run) {
    if (!run->written_off || written_off == WrittenOff::kFails) continue;
    print_warning(
        fmt::format("an earlier run (restart {0}) lost a node, and did not drain in full; "
                    "see 'bbctl status {1}', or give it up with 'bbctl discard {1}'",
                    run->id.restart, name));
    run->phase = Phase::kReleased;
  }
  const bool kept = buffers.back().kept;
  for (BufferStatus& run : buffers) {
    if (run.kept) run.phase = Phase::kReleased;
  }
  Outcome outcome;
  const auto held = std::ranges::find(buffers, Phase::kHeld, &BufferStatus::phase);
  for (const BufferStatus& buffer : buffers) {
    // Of a requeued job's earlier runs, only data that is still held matters.
    if (buffer.phase == Phase::kHeld || &buffer == &buffers.back()) {
      outcome.add({buffer.failure, buffer.warnings});
    }
  }
  if (held != buffers.end()) outcome.add({.failure = advice_on_held_data(name, held->expires_at)});
  for (const std::string& warning : outcome.warnings) {
    print_warning(warning);
  }
  if (kept) print_note(advice_on_leftovers(name));
  if (outcome.failure.empty()) return 0;
  return Error{EIO, outcome.failure};
}

}  // namespace cistern::bbctl
