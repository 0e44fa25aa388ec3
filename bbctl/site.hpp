// The coordinator that a command talks to: the cluster's, or the private one of a `bbctl run`.
#pragma once

#include <memory>

#include "common/control/client.hpp"
#include "common/control/site_protocol.hpp"

namespace cistern::bbctl {

/// Names a private site to the command that runs in it.
inline constexpr const char* kPrivateSiteVariable = "CISTERN_SITE";

class Site {
 public:
  /// The private site that this process runs in, or else the cluster of bbd.toml.
  static Result<Site> find();
  /// Starts a private site's bbd, which stays until the Site goes or this process dies.
  static Result<Site> start_private(const std::string& directory);

  [[nodiscard]] const Client& coordinator() const { return coordinator_; }

  /// Blocks until each of the job's buffers is gone or held, and shows progress on a terminal.
  [[nodiscard]] Result<std::vector<BufferStatus>> await(uint32_t job) const;

 private:
  struct Daemon {
    pid_t pid;
    Fd lifeline;
  };
  struct StopDaemon {
    void operator()(Daemon* daemon) const;
  };

  Site(const std::string& address, std::unique_ptr<Authenticator> authenticator);

  std::unique_ptr<Authenticator> authenticator_;
  Client coordinator_;
  std::unique_ptr<Daemon, StopDaemon> daemon_;
};

struct NamedJob {
  Site site;
  uint32_t id = 0;
  /// Of a private site.
  std::string directory{};
};

/// Its command is over, and the drain may begin.
Status end_private_job(const Site& site, const std::string& directory, bool failed = false);

/// `name` is a job id, or the directory that a `bbctl run` left.
Result<NamedJob> find_job(const std::string& name);

/// What it means if an earlier run lost a node, and the job went on without that run's data.
enum class WrittenOff : uint8_t { kFails, kWarns };

/// Waits for the job's buffers, and prints their warnings. An error unless all of them drained.
Result<int> await_success(const Site& site, uint32_t job, const std::string& name,
                          WrittenOff written_off = WrittenOff::kFails);

}  // namespace cistern::bbctl
