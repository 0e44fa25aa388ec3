// bbctl's command line. It exits with 0 for success, 1 for failure and 2 for wrong usage.
#include <CLI/CLI.hpp>

#include "bbctl/commands.hpp"
#include "common/base/text.hpp"

namespace cistern::bbctl {
namespace {

constexpr int kWrongUsage = 2;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", CISTERN_VERSION);
    app_.require_subcommand(1);

    CLI::App& checking = add("check", "Print a script's plan without submitting it", check, check_);
    checking.add_option("SCRIPT", check_.script, "A job script, or - for standard input")
        ->required();
    checking.add_flag("--json", check_.json, "Print JSON");
    checking.add_flag("--quiet", check_.quiet, "Print only mistakes and notes");
    checking.add_flag("--array", check_.array, "The script will be submitted as a job array");

    CLI::App& running =
        add("run", "Run a command with a buffer, here or on the allocation's nodes", run, run_);
    running.add_option("--bb", run_.directives, "A directive, without #BB; may be repeated")
        ->allow_extra_args(false);
    running.add_option("--device", run_.device, "Where the buffer's data goes (default: $TMPDIR)");
    running
        .add_option("--report", run_.reports,
                    "Write its report to this file: .html, .json or text; - is standard output")
        ->allow_extra_args(false);
    running.add_option("COMMAND", run_.command, "The command and its arguments, after --")
        ->required();

    CLI::App& showing = add("status", "Show buffers and their progress", status, job_);
    showing.add_option("JOB", job_.job, "A job id (default: all of your unfinished buffers)");
    showing.add_flag("--json", job_.json, "Print JSON");

    add_report_command();

    CLI::App& waiting = add("wait", "Wait until a job's data has drained", wait, job_);
    waiting.add_option("JOB", job_.job, "A job id");
    waiting
        .add_option("--node", job_.nodes, "Or until these nodes hold no job's data, as in n[1-4]")
        ->allow_extra_args(false);
    waiting.require_option(1);

    const std::string held = "A job id, or the directory that bbctl run named";
    CLI::App& retrying = add("retry", "Try a failed drain again, and wait for it", retry, job_);
    retrying.add_option("JOB", job_.job, held)->required();
    retrying.add_option("--destination", job_.destination,
                        "Drain under this directory, each destination at its whole path");
    add("discard", "Give up the data of a failed drain", discard, job_)
        .add_option("JOB", job_.job, held)
        ->required();

    add_file_commands();

    const std::string stored = "A checkpoint destination, one checkpoint in it, or one version";
    CLI::App& listing =
        add("checkpoints", "List the versions of checkpoints", checkpoints, stored_);
    CLI::App& verifying = add("verify", "Check every byte of checkpoints", verify, stored_);
    CLI::App& exporting =
        add("export", "Write the latest version as one flat HDF5 file", export_flat, stored_);
    for (CLI::App* command : {&listing, &verifying, &exporting}) {
      command->add_option("DIR", stored_.directory, stored)->required();
    }
    for (CLI::App* command : {&listing, &verifying})
      command->add_flag("--json", stored_.json, "Print JSON");
    exporting.add_option("FILE", stored_.file, "The file to write")->required();

    add_persistent_commands();
    add_dataset_commands();

    add("doctor", "Check Slurm's set-up, and this node's", doctor, job_)
        .add_flag("--json", job_.json, "Print JSON");
    add("metrics", "Print the site's figures for Prometheus", metrics, job_);
    add_bench_commands();

    CLI::App& hooks = *add("slurm", "", slurm, slurm_).group("");
    hooks.add_option("HOOK", slurm_.hook)
        ->required()
        ->check(CLI::IsMember(
            {"submit", "data-in", "pre-run", "data-out", "teardown", "pools", "status", "wait"}));
    hooks.add_option("NUMBER", slurm_.number);
    hooks.add_option("--nodes", slurm_.nodes)->check(CLI::PositiveNumber);
    hooks.add_flag("--array", slurm_.array);
    hooks.add_flag("--heterogeneous", slurm_.heterogeneous);
    hooks.add_option("--submission", slurm_.submission);
  }

  int execute(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kWrongUsage;
    }
    const Result<int> status = command_();
    if (status) return *status;
    std::fputs(prefixed("cistern: ", status.error().message).c_str(), stderr);
    return 1;
  }

 private:
  void add_file_commands() {
    CLI::App& listing =
        add("ls", "List files in a running or held job's buffer", list_files, files_);
    listing.add_option("SOURCE", files_.source, "JOB, or JOB:PATH with a PATH relative to $BB_JOB")
        ->required();
    listing.add_flag("-l,--long", files_.details, "Show permissions, sizes and times");
    listing.add_flag("--json", files_.json, "Print JSON");
    CLI::App& copying =
        add("cp", "Copy files out of a running or held job's buffer", copy_files, files_);
    copying
        .add_option("SOURCE", files_.source,
                    "JOB:PATH, for a file, a directory or a pattern relative to $BB_JOB")
        ->required();
    copying.add_option("DEST", files_.destination, "Where it goes, as with cp -r")->required();
    for (CLI::App* command : {&listing, &copying})
      command->add_option("--restart", files_.restart,
                          "Which run of a requeued job, from 0 (default: the latest)");
  }

  void add_report_command() {
    CLI::App& reporting = add("report", "Say whether storage held a job back", report_job, report_);
    reporting.add_option("JOB", report_.job,
                         "A job id, or ARRAY_TASK (default: the job that this runs in)");
    reporting.add_option("--restart", report_.restart,
                         "Which run of a requeued job, from 0 (default: the latest)");
    reporting.add_flag("--json", report_.json, "Print JSON");
    reporting.add_option("--html", report_.html, "Write one self-contained page to this file");
  }

  void add_bench_commands() {
    CLI::App& measuring =
        add("bench", "Measure the devices and fabric of the buffer that this runs in", run_bench,
            bench_);
    measuring.add_option("--size", bench_.size,
                         "What each node writes (default: 1GiB, or less in a small buffer)");
    measuring
        .add_option("--device", bench_.devices,
                    "A directory of yours on each node's device; may be repeated")
        ->allow_extra_args(false);
    measuring.add_flag("--json", bench_.json, "Print JSON");
    CLI::App& probing = *add("probe", "", probe_node, probe_).group("");
    probing.add_option("TAG", probe_.tag)->required();
    probing.add_option("NODE", probe_.nodes)->required();
    probing.add_option("--device", probe_.devices)->allow_extra_args(false);
  }

  void add_persistent_commands() {
    CLI::App& parent =
        *app_.add_subcommand("persistent", "Buffers that outlive jobs")->require_subcommand(1);
    CLI::App& creating = add(parent, "create", "Make one, and wait until it is ready",
                             create_persistent, persistent_);
    creating.add_option("NAME", persistent_.name, "What jobs attach it by")->required();
    creating.add_option("--capacity", persistent_.capacity, "Its size, replicas included")
        ->required();
    creating.add_option("--protection", persistent_.protection, "none, mirror or parity");
    creating.add_option("--losses", persistent_.losses, "How many nodes may be lost at once");
    creating.add_option("--group", persistent_.group, "A group whose members may attach it");
    CLI::App& destroying =
        add(parent, "destroy", "Delete one and its data", destroy_persistent, persistent_);
    destroying.add_option("NAME", persistent_.name, "One that no job is using")->required();
    destroying.add_option("--user", persistent_.user, "Its owner, for an administrator");
    add(parent, "list", "Show those that you can attach", list_persistent, persistent_)
        .add_flag("--json", persistent_.json, "Print JSON");
  }

  void add_dataset_commands() {
    CLI::App& parent =
        *app_.add_subcommand("dataset", "Datasets that the nodes keep")->require_subcommand(1);
    CLI::App& warming =
        add(parent, "warm", "Copy one to nodes ahead of its jobs", warm_dataset, dataset_);
    CLI::App& evicting = add(parent, "evict", "Take one off all nodes", evict_dataset, dataset_);
    CLI::App& listing =
        add(parent, "list", "Show yours, and where they are", list_datasets, dataset_);
    for (CLI::App* command : {&warming, &evicting})
      command->add_option("NAME", dataset_.name, "The dataset's name")->required();
    warming.add_option("SOURCE", dataset_.source, "A directory, or s3://BUCKET/PREFIX")->required();
    warming.add_option("SRUN", dataset_.srun,
                       "After --, options with which srun chooses the nodes");
    listing.add_flag("--json", dataset_.json, "Print JSON");
    for (CLI::App* command : {&warming, &evicting, &listing})
      command->add_option("--device", dataset_.device,
                          "That of bbctl run, in place of the site's nodes");
  }

  template <class Options>
  CLI::App& add(const char* name, const char* purpose, Result<int> (*command)(const Options&),
                const Options& options) {
    return add(app_, name, purpose, command, options);
  }

  template <class Options>
  CLI::App& add(CLI::App& parent, const char* name, const char* purpose,
                Result<int> (*command)(const Options&), const Options& options) {
    return *parent.add_subcommand(name, purpose)->callback([this, command, &options] {
      command_ = [command, &options] { return command(options); };
    });
  }

  CLI::App app_{"Checks, runs and watches Cistern's burst buffers.", "bbctl"};
  CheckOptions check_;
  RunOptions run_;
  JobOptions job_;
  FilesOptions files_;
  ReportOptions report_;
  StoredOptions stored_;
  PersistentOptions persistent_;
  DatasetOptions dataset_;
  BenchOptions bench_;
  ProbeOptions probe_;
  SlurmOptions slurm_;
  std::function<Result<int>()> command_;
};

}  // namespace
}  // namespace cistern::bbctl

int main(int argc, char** argv) try {
  return cistern::bbctl::CommandLine().execute(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "cistern: %s\n", error.what());
  return 1;
}
