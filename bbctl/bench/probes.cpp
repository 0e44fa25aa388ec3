#include "bbctl/bench/probes.hpp"

#include <sys/socket.h>

#include <filesystem>
#include <random>

#include "common/site/private_site.hpp"
#include "common/slurm/job_step.hpp"
#include "common/system/process.hpp"

namespace cistern::bbctl::bench {

Probes::~Probes() {
  if (pid_ == 0) return;
  requests_.close();
  std::ignore = read_all(answers_.get(), kGiB);
  wait_for_exit(pid_);
}

std::vector<std::string> Probes::command(const std::vector<std::string>& devices) const {
  std::vector<std::string> words;
  const std::string list = join(nodes_, ",");
  if (list != kPrivateNode && list != environment_variable("SLURMD_NODENAME"))
    words = srun_on_each("bench", list, nodes_.size());
  const std::string tag = fmt::format("{:08x}", std::random_device()());
  words.insert(words.end(), {sibling_program("bbctl"), "probe", tag});
  words.insert(words.end(), nodes_.begin(), nodes_.end());
  for (const std::string& device : devices)
    words.push_back("--device=" + std::filesystem::absolute(device).string());
  return words;
}

Status Probes::start(const std::vector<std::string>& devices) {
  TRY_LET(requests, make_socket_pair());
  TRY_LET(answers, make_socket_pair());
  // srun gets a session of its own, since it would answer Ctrl-C with a question, or with SIGKILL.
  // It answers SIGPIPE with SIGKILL too, so it also holds the far end of its output, in case we
  // die.
  TRY_LET(pid, start_process(command(devices), [&]() -> Status {
            for (const char* name : {"SLURM_LABELIO", "SLURM_UNBUFFEREDIO"}) ::unsetenv(name);
            if (::setsid() < 0 || ::dup2(requests.second.get(), STDIN_FILENO) < 0 ||
                ::dup2(answers.second.get(), STDOUT_FILENO) < 0 || ::dup(answers.first.get()) < 0) {
              return fail_errno("cannot detach the probes");
            }
            return kDone;
          }));
  pid_ = pid;
  requests_ = std::move(requests.first);
  answers_ = std::move(answers.first);
  return kDone;
}

/// Skips lines that are not answers, which a site's task prolog may print.
Result<Answer> Probes::next_answer() {
  std::string line;
  for (char next = 0; ::read(answers_.get(), &next, 1) == 1;) {
    line += next;
    if (next != '\n') continue;
    const auto parsed = nlohmann::json::parse(std::exchange(line, ""), nullptr, false);
    if (parsed.contains("figure")) return parsed.get<Answer>();
  }
  return fail(EIO, "the measurement on {} was cut short", join(nodes_, ","));
}

Result<std::vector<double>> Probes::run_step(const StepRequest& request) {
  const std::string line = line_of(request);
  // If this fails, the probes are gone, and next_answer() reports that.
  ::send(requests_.get(), line.data(), line.size(), MSG_NOSIGNAL);
  std::vector<double> figures(nodes_.size());
  for (size_t answered = 0; answered < nodes_.size(); ++answered) {
    TRY_LET(answer, next_answer());
    if (!answer.failure.empty())
      return fail(EIO, "on {}: {}", nodes_.at(answer.node), answer.failure);
    figures.at(answer.node) = answer.figure;
  }
  return figures;
}

}  // namespace cistern::bbctl::bench
