// bbctl's commands, a file each. A command returns its exit status, or an error that means 1.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::bbctl {

struct CheckOptions {
  /// "-" is standard input.
  std::string script;
  bool json = false;
  bool quiet = false;
  bool array = false;
};
Result<int> check(const CheckOptions& options);

struct RunOptions {
  std::vector<std::string> directives;
  std::string device;
  /// Files to write its report to. See form_for.
  std::vector<std::string> reports;
  std::vector<std::string> command;
};
Result<int> run(const RunOptions& options);

/// `job` is a job id or, for retry and discard, the directory that a `bbctl run` left.
struct JobOptions {
  std::string job;
  bool json = false;
  std::string destination;
  /// For wait, in place of a job. Each may be a list as Slurm writes them.
  std::vector<std::string> nodes;
};
Result<int> status(const JobOptions& options);
Result<int> wait(const JobOptions& options);
Result<int> retry(const JobOptions& options);
Result<int> discard(const JobOptions& options);
Result<int> doctor(const JobOptions& options);
Result<int> metrics(const JobOptions& options);

struct FilesOptions {
  /// JOB[:PATH], where JOB is as in JobOptions.
  std::string source;
  std::string destination;
  std::optional<uint32_t> restart;
  bool details = false;
  bool json = false;
};
Result<int> list_files(const FilesOptions& options);
Result<int> copy_files(const FilesOptions& options);

struct ReportOptions {
  /// As in JobOptions, or ARRAY_TASK. Empty for the job that this process is in.
  std::string job;
  std::optional<uint32_t> restart;
  bool json = false;
  std::string html;
};
Result<int> report_job(const ReportOptions& options);

struct PersistentOptions {
  std::string name;
  std::string capacity;
  std::string protection;
  std::string losses;
  std::string group;
  std::string user;
  bool json = false;
};
Result<int> create_persistent(const PersistentOptions& options);
Result<int> destroy_persistent(const PersistentOptions& options);
Result<int> list_persistent(const PersistentOptions& options);

struct DatasetOptions {
  std::string name;
  std::string source;
  /// That of `bbctl run`, in place of the site's nodes.
  std::string device;
  std::vector<std::string> srun;
  bool json = false;
};
Result<int> warm_dataset(const DatasetOptions& options);
Result<int> evict_dataset(const DatasetOptions& options);
Result<int> list_datasets(const DatasetOptions& options);

struct BenchOptions {
  /// What each node writes.
  std::optional<std::string> size;
  /// Directories to measure in place of the buffer's own.
  std::vector<std::string> devices;
  bool json = false;
};
Result<int> run_bench(const BenchOptions& options);

/// How bench runs itself on each of `nodes`. The tag keeps the files of two runs apart.
struct ProbeOptions {
  std::string tag;
  std::vector<std::string> nodes;
  std::vector<std::string> devices;
};
Result<int> probe_node(const ProbeOptions& options);

struct SlurmOptions {
  std::string hook;
  /// A job's id or, for status, a user's.
  std::optional<uint32_t> number;
  uint32_t nodes = 1;
  bool array = false;
  bool heterogeneous = false;
  /// See SubmissionInfo.
  uint64_t submission = 0;
};
Result<int> slurm(const SlurmOptions& options);

/// See find_stored for `directory`.
struct StoredOptions {
  std::string directory;
  bool json = false;
  std::string file;
};
Result<int> checkpoints(const StoredOptions& options);
Result<int> verify(const StoredOptions& options);
Result<int> export_flat(const StoredOptions& options);

}  // namespace cistern::bbctl
