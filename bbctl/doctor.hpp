// Declares the checks of `bbctl doctor`, and the list in which they collect their findings.
#pragma once

#include <string>
#include <vector>

#include "common/control/site_protocol.hpp"
#include "common/site/config.hpp"

namespace cistern::bbctl {

/// The result of one check.
struct Finding {
  /// With a warning the site works, but lacks something. A problem makes the doctor exit with 1.
  enum class Verdict : uint8_t { kOk, kWarning, kProblem };

  Verdict verdict = Verdict::kOk;
  /// What was checked, such as a setting or a device.
  std::string subject;
  /// What is wrong, and what to do.
  std::string advice{};
};

struct Findings {
  std::vector<Finding> all;

  /// Adds a finding that is ok if `holds`, and else a problem with `otherwise` as its advice.
  void require(bool holds, std::string subject, std::string otherwise) {
    add(holds, Finding::Verdict::kProblem, std::move(subject), std::move(otherwise));
  }
  /// Like require(), but a failure is only a warning.
  void recommend(bool holds, std::string subject, std::string otherwise) {
    add(holds, Finding::Verdict::kWarning, std::move(subject), std::move(otherwise));
  }
  void require(const Status& status, std::string subject) {
    require(static_cast<bool>(status), std::move(subject), status ? "" : status.error().message);
  }

 private:
  void add(bool holds, Finding::Verdict verdict, std::string subject, std::string otherwise) {
    all.push_back(holds ? Finding{.subject = std::move(subject)}
                        : Finding{verdict, std::move(subject), std::move(otherwise)});
  }
};

/// Checks Slurm's settings and, if the coordinator gave a `summary`, each of Slurm's nodes. Returns
/// true if this machine is one of those nodes, or if Slurm cannot be asked.
bool examine_slurm(const Config& config, const Result<Summary>& summary, Findings& findings);
/// Checks this machine as a compute node: its bbd, devices, FUSE, fabric and cgroups.
void examine_node(const Config& config, Findings& findings);

}  // namespace cistern::bbctl
