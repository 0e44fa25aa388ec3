// Declares bbctl's commands, each with the struct that main.cpp fills in from its command line. A
// command returns its exit status, or an error, which main.cpp prints before it exits with 1.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/result.hpp"

namespace cistern::bbctl {

struct CheckOptions {
  /// The job script's path, or "-" for standard input.
  std::string script;
  bool json = false;
  bool quiet = false;
  bool array = false;
};
Result<int> check(const CheckOptions& options);

struct RunOptions {
  std::vector<std::string> directives;
  std::string device;
  /// The files to write the job's report to. Each name's extension chooses its format.
  std::vector<std::string> reports;
  std::vector<std::string> command;
};
Result<int> run(const RunOptions& options);

/// The options of the commands that take at most a job.
struct JobOptions {
  /// A job id, or the directory that a `bbctl run` left.
  std::string job;
  bool json = false;
  /// For retry, the directory to drain under in place of the plan's destinations.
  std::string destination;
  /// For wait, nodes to wait for in place of a job. Each entry may be a list such as "n[1-4]".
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
  /// For ls, whether to show permissions, sizes and times.
  bool details = false;
  bool json = false;
};
Result<int> list_files(const FilesOptions& options);
Result<int> copy_files(const FilesOptions& options);

struct ReportOptions {
  /// A job as in JobOptions, or ARRAY_TASK as in "40_2". Empty for the job that this process is in.
  std::string job;
  std::optional<uint32_t> restart;
  bool json = false;
  /// The file to write the report to as a page, if any.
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
  /// The device of `bbctl run`, whose datasets are meant in place of those on the site's nodes.
  std::string device;
  /// For warm, the options with which srun chooses the nodes.
  std::vector<std::string> srun;
  bool json = false;
};
Result<int> warm_dataset(const DatasetOptions& options);
Result<int> evict_dataset(const DatasetOptions& options);
Result<int> list_datasets(const DatasetOptions& options);

struct BenchOptions {
  /// How much each node writes, as the user typed it.
  std::optional<std::string> size;
  /// Directories to measure in place of the buffer's own.
  std::vector<std::string> devices;
  bool json = false;
};
Result<int> run_bench(const BenchOptions& options);

/// The options of the hidden command that bench runs on each of `nodes`.
struct ProbeOptions {
  /// A random name that keeps the files of two runs apart.
  std::string tag;
  std::vector<std::string> nodes;
  std::vector<std::string> devices;
};
Result<int> probe_node(const ProbeOptions& options);

/// The options of the hidden command that the Lua adapters and the SPANK plugin run.
struct SlurmOptions {
  std::string hook;
  /// A job's id or, for the status hook, a user's.
  std::optional<uint32_t> number;
  uint32_t nodes = 1;
  bool array = false;
  bool heterogeneous = false;
  /// For the wait hook, the jobs' SubmissionInfo::submission.
  uint64_t submission = 0;
};
Result<int> slurm(const SlurmOptions& options);

/// The options of the commands that read checkpoints on backing storage.
struct StoredOptions {
  /// A checkpoint destination, one checkpoint in it, or one version.
  std::string directory;
  bool json = false;
  /// For export, the HDF5 file to write.
  std::string file;
};
Result<int> checkpoints(const StoredOptions& options);
Result<int> verify(const StoredOptions& options);
Result<int> export_flat(const StoredOptions& options);

}  // namespace cistern::bbctl
