// Times checkpoints against baselines that take turns with them, on all ranks at once.
//
// A time runs from the first rank's start to the last rank's end, by the one machine's clock, so
// ranks that wait for a core are counted. Each figure is a ratio of medians.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <ckpt.hpp>
#include <cstring>
#include <fstream>
#include <thread>

#include "tests/bench/subject.hpp"

namespace bench {
namespace {

constexpr size_t kMiB = 1 << 20;

struct Settings {
  std::string device;
  std::string destination;
  std::vector<std::string> figures;
  size_t mebibytes = 256;
  size_t regions = 1;
  int rounds = 7;
  std::string options;
  std::string scr;
  std::string veloc;
};

double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Ranks that have finished must not spin on the cores that the others still need.
void meet() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done == 0;) {
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

template <class Work>
double time_on_all_ranks(Work work) {
  meet();
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = now_seconds();
  work();
  std::array<double, 2> span{-start, now_seconds()};
  meet();
  MPI_Allreduce(MPI_IN_PLACE, span.data(), 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return span[0] + span[1];
}

struct Comparison {
  std::vector<double> ours;
  std::vector<double> baseline;

  void print(std::string_view label) {
    if (my_rank() != 0) return;
    const double first = ours.front();
    std::ranges::sort(ours);
    std::ranges::sort(baseline);
    const double median = ours[ours.size() / 2];
    const double base = baseline[baseline.size() / 2];
    fmt::print(
        "  {:<34} {:6.3f}   {:.1f} ms ({:.1f} to {:.1f}, first {:.1f}) / {:.1f} ms ({:.1f} to "
        "{:.1f})\n",
        label, median / base, 1e3 * median, 1e3 * ours.front(), 1e3 * ours.back(), 1e3 * first,
        1e3 * base, 1e3 * baseline.front(), 1e3 * baseline.back());
    std::fflush(stdout);
  }
};

double status_mebibytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kibibytes;
  }
  return kibibytes / 1024;
}

class Libckpt final : public Subject {
 public:
  Libckpt(const Settings& settings, std::span<char> state)
      : checkpoint(MPI_COMM_WORLD, "bench",
                   "keep=1 destination='" + settings.destination + "' " + settings.options),
        directory(settings.destination + "/bench") {
    const auto length = static_cast<int64_t>(state.size() / settings.regions);
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (size_t region = 0; region < settings.regions; ++region) {
      checkpoint.protect_array(
          fmt::format("region{}", region),
          state.subspan(region * static_cast<size_t>(length), static_cast<size_t>(length)),
          {{ranks * length}, {my_rank() * length}, {length}});
    }
    if (settings.figures.front() != "resume") checkpoint.restore();  // As any program does.
  }

  void save(int version) override { checkpoint.save(version); }
  void await_drained() override { checkpoint.wait(CKPT_DRAINED); }

  void tidy() override {
    const auto retired = [](const auto& entry) {
      return entry.path().filename().string().starts_with(".cistern-");
    };
    while (std::ranges::any_of(std::filesystem::directory_iterator(directory), retired)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  cistern::Checkpoint checkpoint;
  std::string directory;
};

class Benchmark {
 public:
  explicit Benchmark(const Settings& settings)
      : settings_(settings),
        state_(settings.mebibytes * kMiB / settings.regions * settings.regions, 1),
        copy_(std::min(state_.size(), 256 * kMiB), 2),
        resident_before_(status_mebibytes("VmRSS:")) {
    const PeerSetup setup{settings.scr + settings.veloc, settings.device, settings.destination,
                          settings.figures.front() == "drained", state_};
    if (!settings.scr.empty()) {
      subject_ = open_scr(setup);
    } else if (!settings.veloc.empty()) {
      subject_ = open_veloc(setup);
    } else {
      auto ours = std::make_unique<Libckpt>(settings, state_);
      checkpoint_ = &ours->checkpoint;
      subject_ = std::move(ours);
    }
  }

  void measure(const std::string& figure) {
    require(checkpoint_ != nullptr || figure == "blocked" || figure == "drained",
            "no such figure for a peer");
    const auto save = [&] { subject_->save(version_++); };
    const auto drain = [&] { subject_->await_drained(); };
    const auto copy = [&] { return time_on_all_ranks([&] { copy_state(); }); };
    if (figure == "blocked") {
      compare("blocked / memcpy", copy, save, drain);
    } else if (figure == "deferred") {
      compare(
          "blocked, deferred / memcpy", copy, [&] { checkpoint_->save_deferred(version_++); },
          drain);
    } else if (figure == "drained") {
      compare(
          "save to drained / write + fsync",
          [&] { return time_plain_write(settings_.destination); }, [&] { save(), drain(); }, [] {});
    } else if (figure == "protected") {
      compare(
          "save to protected / device write", [&] { return time_plain_write(settings_.device); },
          [&] { save(), checkpoint_->wait(CKPT_PROTECTED); }, drain);
    } else if (figure == "leave") {
      std::ranges::fill(state_, static_cast<char>(my_rank()));
      save(), checkpoint_->wait(CKPT_PROTECTED);
    } else if (figure == "resume") {
      measure_resume();
    } else if (figure == "back-to-back") {
      measure_back_to_back();
    } else if (figure == "restore") {
      measure_restore();
    } else {
      measure_memory();
    }
  }

 private:
  /// `settle` keeps work that was left behind from slowing the next baseline.
  template <class Baseline, class Work, class Settle>
  void compare(std::string_view label, Baseline baseline, Work work, Settle settle) {
    Comparison times;
    for (int round = 0; round < settings_.rounds; ++round) {
      std::ranges::fill(state_, static_cast<char>(version_ + my_rank()));
      times.baseline.push_back(baseline());
      times.ours.push_back(time_on_all_ranks(work));
      settle();
      subject_->tidy();
    }
    times.print(label);
  }

  /// A state of over 256 MiB goes to the same place piece by piece, to save memory.
  void copy_state() {
    for (size_t at = 0; at < state_.size(); at += copy_.size()) {
      std::memcpy(copy_.data(), &state_[at], std::min(copy_.size(), state_.size() - at));
    }
  }

  static std::string plain_file_in(const std::string& directory) {
    return fmt::format("{}/plain-{}", directory, my_rank());
  }

  double time_plain_write(const std::string& directory) {
    const std::string path = plain_file_in(directory);
    const double seconds = time_on_all_ranks([&] { write_file(path, state_, true); });
    std::filesystem::remove(path);
    write_file(path, {}, true);  // So that the file system has finished with the removal.
    std::filesystem::remove(path);
    return seconds;
  }

  void measure_back_to_back() {
    Comparison times;
    for (int round = 0; round < settings_.rounds; ++round) {
      times.baseline.push_back(time_on_all_ranks([&] { copy_state(); }));
    }
    subject_->save(version_++);
    for (int round = 0; round < settings_.rounds; ++round) {
      times.ours.push_back(time_on_all_ranks([&] { subject_->save(version_++); }));
    }
    subject_->await_drained();
    subject_->tidy();
    times.print("blocked, back to back / memcpy");
  }

  void measure_restore() {
    std::ranges::fill(state_, static_cast<char>(my_rank()));
    subject_->save(version_++);
    subject_->await_drained();
    subject_->tidy();
    const std::string path = plain_file_in(settings_.device);
    write_file(path, state_, true);
    Comparison times;
    for (int round = 0; round < settings_.rounds; ++round) {
      std::ranges::fill(state_, -1);
      times.baseline.push_back(time_on_all_ranks([&] { read_file(path, state_); }));
      std::ranges::fill(state_, -1);
      times.ours.push_back(time_on_all_ranks([&] { checkpoint_->restore(); }));
      require(std::ranges::count(state_, my_rank()) == std::ssize(state_), "the restore is wrong");
    }
    std::filesystem::remove(path);
    times.print("verified restore / read");
  }

  /// Of what "leave" has left. It can be had only once for each loss.
  void measure_resume() {
    Comparison times;
    times.ours.push_back(time_on_all_ranks([&] { checkpoint_->restore(); }));
    require(std::ranges::count(state_, my_rank()) == std::ssize(state_), "the restore is wrong");
    std::this_thread::sleep_for(std::chrono::seconds(10));  // For the rebuild to end.
    for (int round = 0; round < settings_.rounds; ++round)
      times.baseline.push_back(time_plain_write(settings_.device));
    times.print("restore after a loss / device write");
  }

  void measure_memory() const {
    const double arena = status_mebibytes("RssShmem:") - shared_before_;
    std::array<double, 2> most{arena, status_mebibytes("VmHWM:") - resident_before_ - arena};
    MPI_Allreduce(MPI_IN_PLACE, most.data(), 2, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (my_rank() != 0) return;
    fmt::print("  {:<34} an arena of {:.0f} MiB + {:.1f} MiB\n", "peak extra memory of a rank",
               most[0], most[1]);
  }

  const Settings& settings_;
  std::vector<char> state_;
  std::vector<char> copy_;
  double resident_before_;
  double shared_before_ = status_mebibytes("RssShmem:");
  int version_ = 0;
  std::unique_ptr<Subject> subject_;
  /// Null for a peer.
  cistern::Checkpoint* checkpoint_ = nullptr;
};

int run(int argc, char** argv) {
  Settings settings;
  CLI::App app("Times checkpoints; tests/bench/run.sh runs it.");
  app.add_option("DEVICE", settings.device, "A directory on the buffer's device")->required();
  app.add_option("DESTINATION", settings.destination, "A directory on backing storage")->required();
  app.add_option("FIGURE", settings.figures)
      ->required()
      ->check(CLI::IsMember({"blocked", "deferred", "drained", "back-to-back", "restore", "memory",
                             "protected", "leave", "resume"}));
  app.add_option("--mib", settings.mebibytes, "Of each rank")->check(CLI::PositiveNumber);
  app.add_option("--regions", settings.regions)->check(CLI::PositiveNumber);
  app.add_option("--rounds", settings.rounds)->check(CLI::PositiveNumber);
  app.add_option("--options", settings.options, "For ckpt_open_with");
  app.add_option("--scr", settings.scr, "Time the SCR under this prefix")
      ->excludes(app.add_option("--veloc", settings.veloc, "Time the VELOC under this prefix"));
  CLI11_PARSE(app, argc, argv);

  Benchmark benchmark(settings);
  for (const std::string& figure : settings.figures) benchmark.measure(figure);
  return 0;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  int provided = 0;  // VELOC's thread calls MPI.
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  const int status = bench::run(argc, argv);
  MPI_Finalize();
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench: %s\n", error.what());
  return 1;
}
