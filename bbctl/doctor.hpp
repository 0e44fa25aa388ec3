// What the parts of `bbctl doctor` share.
#pragma once

#include <string>
#include <vector>

#include "common/control/site_protocol.hpp"
#include "common/site/config.hpp"

namespace cistern::bbctl {

struct Finding {
  /// A site works with a warning, but lacks something.
  enum class Verdict : uint8_t { kOk, kWarning, kProblem };

  Verdict verdict = Verdict::kOk;
  std::string subject;
  /// What is wrong, and what to do.
  std::string advice{};
};

struct Findings {
  std::vector<Finding> all;

  void require(bool holds, std::string subject, std::string otherwise) {
    add(holds, Finding::Verdict::kProblem, std::move(subject), std::move(otherwise));
  }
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

/// Slurm's settings, and each of its nodes as the coordinator knows it, if `summary` is there.
/// Returns whether this machine is one of those.
bool examine_slurm(const Config& config, const Result<Summary>& summary, Findings& findings);
/// This machine, as a compute node.
void examine_node(const Config& config, Findings& findings);

}  // namespace cistern::bbctl
