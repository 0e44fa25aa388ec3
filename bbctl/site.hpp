// Finds the coordinator that a command talks to, and waits for jobs there. A *site* is either the
// cluster, or the private site that a `bbctl run` starts for itself: see
// common/site/private_site.hpp.
#pragma once

#include <memory>

#include "common/control/client.hpp"
#include "common/control/site_protocol.hpp"

namespace cistern::bbctl {

/// `bbctl run` sets this to its private site's directory, for the command that it runs.
inline constexpr const char* kPrivateSiteVariable = "CISTERN_SITE";

/// A client of one site's coordinator. Each command makes its own.
class Site {
 public:
  /// Returns the private site that this process runs in, or else the cluster that bbd.toml names.
  static Result<Site> find();
  /// Starts a private site's bbd, which runs until the Site is destroyed or this process dies.
  static Result<Site> start_private(const std::string& directory);

  [[nodiscard]] const Client& coordinator() const { return coordinator_; }

  /// Blocks until each of the job's buffers is gone or held, and shows progress on a terminal.
  [[nodiscard]] Result<std::vector<BufferStatus>> await(uint32_t job) const;

 private:
  /// A private site's bbd.
  struct Daemon {
    pid_t pid;
    /// A socket to bbd's standard input. bbd exits when it is closed.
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

/// A job that was named on the command line, and the site that knows it.
struct NamedJob {
  Site site;
  uint32_t id = 0;
  /// The private site's directory. Empty for a job of the cluster.
  std::string directory{};
};

/// Tells a private site that its command is over, so that the drain may begin.
Status end_private_job(const Site& site, const std::string& directory, bool failed = false);

/// Resolves a job id, or the directory that a `bbctl run` left. For a directory, it starts that
/// private site's bbd again.
Result<NamedJob> find_job(const std::string& name);

/// Says whether it is an error or only a warning that an earlier run lost a node, and the job went
/// on without that run's data.
enum class WrittenOff : uint8_t { kFails, kWarns };

/// Waits for the job's buffers, and prints their warnings. Returns 0 if all of them drained, and
/// otherwise an error. `name` is what advice should call the job.
Result<int> await_success(const Site& site, uint32_t job, const std::string& name,
                          WrittenOff written_off = WrittenOff::kFails);

}  // namespace cistern::bbctl
