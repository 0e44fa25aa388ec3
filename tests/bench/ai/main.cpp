// Counts the simulated accelerators that a dataset keeps busy, and those that the bare device does,
// in trials that take turns.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <ckpt.hpp>
#include <map>

#include "common/base/units.hpp"
#include "tests/bench/ai/search.hpp"
#include "tests/bench/ai/training.hpp"
#include "tests/bench/subject.hpp"

namespace bench::ai {
namespace {

/// Below this, a trial has measured a cache.
constexpr double kMinFromDisk = 0.95;

struct Settings {
  std::string shape;
  std::string bare;
  std::string dataset;
  std::string dataset_cache;
  double gibibytes = 4;
  double seconds = 5;
  int rounds = 1;
};

/// As a program with no library might: it waits only for a copy in memory, and the file is written
/// and synced behind it, in one burst. That file goes nowhere else.
Checkpointing plain_checkpoints(std::span<const char> model, const std::string& path) {
  const auto copy = std::make_shared<std::vector<char>>(model.size());
  return {[=] { std::ranges::copy(model, copy->begin()); },
          [=] {
            write_file(path + ".new", *copy, true);
            std::filesystem::rename(path + ".new", path);
          }};
}

/// Into the job's buffer, and from there to backing storage.
Checkpointing buffered_checkpoints(std::span<char> model) {
  const auto checkpoint = std::make_shared<cistern::Checkpoint>(MPI_COMM_WORLD, "model");
  checkpoint->protect("weights", model);
  return {[=, version = 0]() mutable { checkpoint->save(++version); },
          [=] { checkpoint->wait(CKPT_DRAINED); }};
}

/// One of the four things that are compared, and its number in each round.
struct Contender {
  std::string_view name;
  TrainingSet& set;
  const Checkpointing* checkpointing = nullptr;
  std::vector<double> loads{};
  bool settled = true;

  /// One with a checkpoint must span the time from that to the next.
  [[nodiscard]] double length_of_trial(double seconds) const {
    return checkpointing == nullptr ? seconds / 2 : seconds;
  }

  [[nodiscard]] double median() const {
    std::vector<double> sorted = loads;
    std::ranges::sort(sorted);
    return sorted[sorted.size() / 2];
  }
};

void try_next_load(const Contender& contender, Search& search, double seconds) {
  const double load = search.next_load();
  const Trial trial =
      train(contender.set, load, contender.length_of_trial(seconds), contender.checkpointing);
  const bool passes = search.record(trial.busy);
  fmt::print(stderr,
             "    {:<24} {:6.2f} {} {:5.1f}% busy, {:4.0f} MB/s, {:.2f} of it from disk{}\n",
             contender.name, load, passes ? "pass" : "fail", 100 * trial.busy,
             trial.bytes_per_second / 1e6, trial.from_disk,
             contender.checkpointing == nullptr
                 ? ""
                 : fmt::format(", checkpoint in {:.1f} s", trial.checkpoint_seconds));
  require(trial.from_disk >= kMinFromDisk,
          "those reads came from memory; --disk must be on a local disk");
}

void run_round(const Shape& shape, std::span<Contender> contenders, double seconds) {
  std::map<const TrainingSet*, double> supplies;
  std::vector<Search> searches;
  for (const Contender& contender : contenders) {
    const auto [supply, is_new] = supplies.try_emplace(&contender.set);
    if (is_new) {
      const double speed = read_flat_out(contender.set, seconds / 2).bytes_per_second;
      fmt::print(stderr, "    {:<24} flat out, {:.0f} MB/s\n", contender.name, speed / 1e6);
      supply->second = speed / shape.bytes_per_second();
    }
    searches.emplace_back(shape.least_busy, supply->second);
  }
  while (!std::ranges::all_of(searches, &Search::is_over)) {
    for (size_t index = 0; index < contenders.size(); ++index) {
      if (!searches[index].is_over()) try_next_load(contenders[index], searches[index], seconds);
    }
  }
  for (size_t index = 0; index < contenders.size(); ++index) {
    contenders[index].loads.push_back(searches[index].best_load());
    if (!searches[index].has_settled()) contenders[index].settled = false;
  }
}

/// A baseline that may be too low gives only a bound, which the chart does not take for a ratio.
void report(std::string_view title, const Contender& ours, const Contender& baseline) {
  std::string ratio = "none";
  if (baseline.median() > 0)
    ratio = fmt::format("{}{:.2f}", baseline.settled ? "" : "<", ours.median() / baseline.median());
  fmt::print("  {:<48} {:>6}   {:.2f} / {:.2f} accelerators\n", title, ratio, ours.median(),
             baseline.median());
}

void compare(const Shape& shape, unsigned files, const Settings& settings) {
  std::vector<char> model(kModelBytes);
  fill_with_noise(std::as_writable_bytes(std::span(model)), 1);
  const Checkpointing plain = plain_checkpoints(model, settings.bare + ".checkpoint");
  const Checkpointing buffered = buffered_checkpoints(model);
  for (const Checkpointing* first : {&plain, &buffered}) first->capture(), first->complete();

  TrainingSet bare(shape, settings.bare, settings.bare, files);
  TrainingSet dataset(shape, settings.dataset, settings.dataset_cache, files);
  std::array contenders{Contender{"device", bare}, Contender{"dataset", dataset},
                        Contender{"device, checkpoints", bare, &plain},
                        Contender{"dataset, checkpoints", dataset, &buffered}};
  for (int round = 0; round < settings.rounds; ++round)
    run_round(shape, contenders, settings.seconds);

  const auto& [device, ours, saving_device, saving_ours] = contenders;
  fmt::print(
      "{}: {} files of {:.1f} MB; an accelerator takes {:.0f} MB/s, and must be {:.0f}% busy\n",
      shape.name, files, static_cast<double>(shape.sample_bytes) / 1e6,
      shape.bytes_per_second() / 1e6, 100 * shape.least_busy);
  report("alone / the device alone", ours, device);
  report("with checkpoints / the device with checkpoints", saving_ours, saving_device);
  report("with checkpoints / the device alone", saving_ours, device);
  for (const Contender& one : contenders) {
    if (!one.settled) fmt::print("  '{}' ran out of trials, and may be too low\n", one.name);
  }
}

int run(int argc, char** argv) {
  Settings settings;
  std::map<std::string, const Shape*> shapes;
  for (const Shape& shape : kShapes) shapes.emplace(shape.name, &shape);
  CLI::App app("Simulates training; tests/bench/ai/run.sh runs it.");
  app.add_option("SHAPE", settings.shape)->required()->check(CLI::IsMember(shapes));
  app.add_option("BARE", settings.bare, "The training set, on the device")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--gib", settings.gibibytes, "Its size")->check(CLI::Range(0.5, 1e6));
  auto* dataset_cache =
      app.add_option("--dataset-cache", settings.dataset_cache, "Where the node keeps datasets");
  app.add_option("--dataset", settings.dataset, "The same as a dataset; without it, makes BARE")
      ->needs(dataset_cache->check(CLI::ExistingDirectory));
  app.add_option("--seconds", settings.seconds, "Between checkpoints")->check(CLI::PositiveNumber);
  app.add_option("--rounds", settings.rounds)->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  const Shape& shape = *shapes.at(settings.shape);
  const auto files = static_cast<unsigned>(
      static_cast<uint64_t>(settings.gibibytes * cistern::kGiB) / shape.sample_bytes);
  if (settings.dataset.empty()) {
    make_training_set(shape, settings.bare, files);
  } else {
    compare(shape, files, settings);
  }
  return 0;
}

}  // namespace
}  // namespace bench::ai

int main(int argc, char** argv) try {
  int provided = 0;  // Another thread waits for each checkpoint.
  MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
  const int status = bench::ai::run(argc, argv);
  MPI_Finalize();
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench: %s\n", error.what());
  return 1;
}
