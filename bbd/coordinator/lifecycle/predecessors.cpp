#include "bbd/coordinator/lifecycle/predecessors.hpp"

#include "common/base/text.hpp"
#include "common/plan/backing_paths.hpp"

namespace cistern::coordinator {
namespace {

/// A script that submits itself is about to end. One that submits another may well wait for it.
constexpr int64_t kOwnScriptWaitSeconds = 15 * 60L;
constexpr int64_t kOtherScriptWaitSeconds = 60;
constexpr size_t kMaxAliases = 4096;

int64_t seconds_since(int64_t moment_ns, const Observations& observed) {
  return observed.now - (moment_ns / 1'000'000'000);
}

/// Returns the paths, followed by the real paths to which their symbolic links lead.
std::vector<Location> with_aliases(std::vector<Location> paths, const Record& record) {
  for (const Alias& alias : record.aliases) {
    if (std::ranges::count(paths, alias.path) > 0) paths.push_back(alias.real_path);
  }
  return paths;
}

bool overlap(const Location& one, const Location& other) {
  return one.text() == "/" || other.text() == "/" ||  // A list may name objects too.
         is_within(one, other) || is_within(other, one);
}

bool have_same_owner(const Record& one, const Record& other) {
  return one.job.plan && other.job.plan && one.job.owner.uid == other.job.owner.uid;
}

}  // namespace

Dependencies::Dependencies(std::string_view text, uint32_t uid, std::string name,
                           std::string array_task)
    : uid_(uid), name_(std::move(name)), array_task_(std::move(array_task)) {
  std::string all = lowercase(text);
  std::ranges::replace(all, '?', ',');
  for (const std::string_view entry : split(all, ',')) {
    const std::vector<std::string_view> words = split(entry, ':');
    singleton_ = singleton_ || entry == "singleton";
    if (words.size() == 1) add("afterany", entry);  // The old form, a bare id.
    for (const std::string_view job : std::span(words).subspan(1)) add(words.front(), job);
  }
}

Dependencies::Dependencies(const Job& job)
    : Dependencies(job.submission_info.dependency, job.owner.uid,
                   job.plan ? job.plan->facts.name : "",
                   job.plan && job.plan->facts.is_array ? job.plan->facts.array_task_id : "") {}

void Dependencies::add(std::string_view type, std::string_view job) {
  if (type == "after" || type == "expand") return;  // These do not wait for its end.
  job = job.substr(0, std::min(job.find('+'), job.find("_*")));
  (type == "aftercorr" && !array_task_.empty() ? corresponding_ : jobs_).emplace(job);
}

bool Dependencies::include(const Record& writer) const {
  if (!is_undrained(writer) || backing_paths_written(*writer.job.plan).empty()) return false;
  const JobFacts& facts = writer.job.plan->facts;
  if (singleton_ && writer.job.owner.uid == uid_ && facts.name == name_) return true;
  if (!facts.is_array) return jobs_.contains(facts.job_id) || corresponding_.contains(facts.job_id);
  return jobs_.contains(facts.job_id) || jobs_.contains(facts.array_job_id) ||
         jobs_.contains(facts.array_job_id + "_" + facts.array_task_id) ||
         (corresponding_.contains(facts.array_job_id) && facts.array_task_id == array_task_);
}

bool has_input_for(const Record& writer, const Record& reader) {
  if (!is_undrained(writer) || !have_same_owner(writer, reader)) return false;
  const auto written = with_aliases(backing_paths_written(*writer.job.plan), writer);
  const auto read = with_aliases(backing_paths_read(*reader.job.plan), reader);
  return std::ranges::find_first_of(read, written, overlap) != read.end();
}

bool has_checkpoints_for(const Record& writer, const Record& reader) {
  const Phase phase = writer.desired.phase;
  if ((phase != Phase::kRunning && phase != Phase::kDraining) || !have_same_owner(writer, reader))
    return false;
  const std::optional<CheckpointPolicy>& ours = reader.job.plan->checkpoint;
  const std::optional<CheckpointPolicy>& theirs = writer.job.plan->checkpoint;
  if (!ours || !theirs) return false;
  const auto read = with_aliases({ours->destination}, reader);
  return std::ranges::find_first_of(read, with_aliases({theirs->destination}, writer)) !=
         read.end();
}

bool is_earlier_run(const Record& earlier, const Record& record) {
  return earlier.job.id.job == record.job.id.job && !record.persistence &&
         earlier.job.id.restart < record.job.id.restart && have_same_owner(earlier, record);
}

bool is_undrained(const Record& record) {
  const Phase phase = record.desired.phase;
  return phase >= Phase::kRunning && phase != Phase::kReleased && !record.persistence &&
         !is_set_aside(record);
}

bool is_set_aside(const Record& record) {
  return record.desired.phase == Phase::kHeld && (record.set_aside || record.evictable);
}

bool may_set_aside(const Record& record, const Observations& observed) {
  if (!record.awaits_node) return observed.requeued;
  return (observed.requeued || backing_paths_written(*record.job.plan).empty()) &&
         seconds_since(record.timestamps.ended_ns, observed) >= observed.node_wait;
}

Status check_predecessor(const Record& earlier, uint32_t follower, bool stages_in) {
  // A job's own earlier run is set aside in time.
  if (earlier.desired.phase != Phase::kHeld || earlier.job.id.job == follower) return kDone;
  const std::string job = std::to_string(earlier.job.id.job);
  return fail(ESTALE,
              "{} would read stale data, since the drain of job {}{} failed; {}; then submit this "
              "job again",
              stages_in ? "stage_in" : "this job", job,
              stages_in ? " to the same place" : ", which it depends on,",
              advice_on_held_data(job, earlier.desired.expires_at));
}

bool awaits_submitter(const Record& record, const Observations& observed) {
  if (observed.submitter == nullptr) return false;
  const bool own = observed.submitter->job.script_digest == record.job.script_digest;
  return seconds_since(record.timestamps.admitted_ns, observed) <
         (own ? kOwnScriptWaitSeconds : kOtherScriptWaitSeconds);
}

bool merge_aliases(Record& record, const WorkerReport& leader) {
  const size_t known = record.aliases.size();
  for (const Alias& alias : leader.aliases) {
    if (record.aliases.size() < kMaxAliases && std::ranges::count(record.aliases, alias) == 0)
      record.aliases.push_back(alias);
  }
  return record.aliases.size() > known;
}

}  // namespace cistern::coordinator
