// Which jobs have a persistent buffer, and what each side is told of the other. All of it is pure.
#pragma once

#include "bbd/coordinator/lifecycle/lifecycle.hpp"

namespace cistern::coordinator {

/// A job's use of a persistent buffer.
struct Use {
  BufferId host;
  bool writes = false;
  /// In the job's plan.
  size_t volume = 0;
};

/// Those that it has or waits for. One lasts beyond the job only for a stage-out.
std::vector<Use> uses_of(const Record& record);
bool conflict(std::span<const Use> ours, std::span<const Use> theirs);

/// Gives a job its turn, a persistent buffer its guests, and both their orders.
void advance_attachments(Record& record, const Observations& observed);
/// Whether a job has all that it needs of persistent buffers. An error if it never will.
Result<bool> are_hosts_ready(const Record& record, const Observations& observed);

/// It is persistent, and has not been destroyed.
bool is_live_persistent(const Record& record);
void destroy(Record& record, const std::string& reason);

}  // namespace cistern::coordinator
