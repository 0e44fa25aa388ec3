// An MPI program that uses libckpt as its arguments say, one step after another.
//
// Its state is one array, divided evenly, whose elements follow from their place and the version.
#include <fmt/format.h>

#include <algorithm>
#include <ckpt.hpp>
#include <csignal>
#include <fstream>
#include <functional>
#include <map>
#include <thread>

namespace {

using namespace std::chrono_literals;

class Actor {
 public:
  Actor() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    divide(600'000);
  }

  /// A step is VERB or VERB=ARGUMENT. Every rank prints the errors that it gets, and goes on.
  void act(const std::string& step) {
    const size_t equals = step.find('=');
    const std::string argument = equals == std::string::npos ? "" : step.substr(equals + 1);
    const auto number = [&] { return std::stoll(argument); };
    const std::map<std::string, std::function<void()>> verbs{
        {"elements", [&] { divide(number()); }},
        {"open", [&] { open(argument); }},
        {"odd-bytes", [&] { protect_odd_bytes(); }},
        {"restore", [&] { restore(); }},
        {"save", [&] { save(number(), &cistern::Checkpoint::save); }},
        {"defer", [&] { save(number(), &cistern::Checkpoint::save_deferred); }},
        {"save-up-to", [&] { save_up_to(number()); }},
        {"captured", [&] { checkpoint_->wait(CKPT_CAPTURED); }},
        {"protected", [&] { checkpoint_->wait(CKPT_PROTECTED); }},
        {"drained", [&] { checkpoint_->wait(CKPT_DRAINED); }},
        {"close", [&] { checkpoint_->close(); }},
        {"save-files", [&] { save_files(number()); }},
        {"restore-files", [&] { restore_files(); }},
        {"stage-in", [&] { checkpoint_->stage_in(argument, ".").wait(); }},
        {"stage-out", [&] { stage_out(argument); }},
        {"until-stop", [&] { until_stop(); }},
        {"pause", [&] { pause(argument); }},
        {"crash-on", [&] { crash_on(number()); }},
        {"die", [&] { die(); }}};
    try {
      verbs.at(step.substr(0, equals))();
    } catch (const cistern::CheckpointError& error) {
      say(fmt::format("{} failed: {}", step, error.what()));
      if (!checkpoint_) MPI_Finalize(), std::exit(1);
    }
  }

  /// It ends as a careless program does, with its handle open.
  void forget() { std::ignore = checkpoint_.release(); }

 private:
  static void say(const std::string& line) {
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }

  void divide(int64_t elements) {
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    elements_ = elements;
    first_ = elements * rank_ / ranks;
    state_.resize(static_cast<size_t>((elements * (rank_ + 1) / ranks) - first_));
  }

  [[nodiscard]] std::vector<int64_t> state_at(int64_t version) const {
    std::vector<int64_t> state(state_.size());
    int64_t place = first_;
    for (int64_t& element : state) element = (1'000'000 * version) + place++;
    return state;
  }

  void open(const std::string& options) {
    checkpoint_ = std::make_unique<cistern::Checkpoint>(MPI_COMM_WORLD, "actor", options);
    checkpoint_->protect_array("state", state_, {{elements_}, {first_}, {std::ssize(state_)}});
  }

  /// Regions of the rank's own, of 0, 1 and 4,097 bytes in an order that differs from rank to rank.
  void protect_odd_bytes() {
    odd_ = odd_bytes_at(0);
    for (size_t region = 0; region < odd_.size(); ++region)
      checkpoint_->protect(fmt::format("odd{}", region), odd_[region]);
  }

  [[nodiscard]] std::vector<std::vector<char>> odd_bytes_at(int64_t version) const {
    std::vector<std::vector<char>> regions;
    for (const size_t length : {0UL, 1UL, 4097UL})
      regions.emplace_back(length, static_cast<char>((version * 8) + rank_));
    std::ranges::rotate(regions, regions.begin() + (rank_ % 3));
    return regions;
  }

  void restore() {
    version_ = checkpoint_->restore().value_or(0);
    if (version_ != 0 && state_ != state_at(version_)) MPI_Abort(MPI_COMM_WORLD, 3);
    if (!odd_.empty() && odd_ != odd_bytes_at(version_)) MPI_Abort(MPI_COMM_WORLD, 4);
    if (rank_ == 0) say(fmt::format("restored {}", version_));
  }

  void save(int64_t version, void (cistern::Checkpoint::*how)(int64_t)) {
    std::ranges::copy(state_at(version_ = version), state_.begin());
    for (size_t region = 0; region < odd_.size(); ++region)
      std::ranges::copy(odd_bytes_at(version)[region], odd_[region].begin());
    std::invoke(how, *checkpoint_, version);
  }

  void save_up_to(int64_t last) {
    while (version_ < last) save(version_ + 1, &cistern::Checkpoint::save);
  }

  void save_files(int64_t version) {
    checkpoint_->begin_save(version);
    std::ofstream(checkpoint_->path(fmt::format("deep/{}", rank_))) << version;
    checkpoint_->end(true);
  }

  void restore_files() {
    checkpoint_->begin_restore();
    std::string saved;
    std::ifstream(checkpoint_->path(fmt::format("deep/{}", rank_))) >> saved;
    checkpoint_->end(true);
    say("restored the file of " + saved);
  }

  void stage_out(const std::string& destination) const {
    ckpt_transfer_t* never_waited_for = nullptr;
    if (rank_ == 0)
      ckpt_stage_out(checkpoint_->get(), "$BB_JOB", destination.c_str(), &never_waited_for);
  }

  void until_stop() {
    while (!checkpoint_->should_stop()) std::this_thread::sleep_for(50ms);
    if (rank_ == 0) say("told to stop");
  }

  /// Makes the file NAME.reached, and waits for NAME.go in the listing, which no client caches.
  void pause(const std::string& name) const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_ == 0) std::ofstream{name + ".reached"};
    const auto is_go = [&](const auto& entry) { return entry.path().filename() == name + ".go"; };
    while (std::ranges::none_of(std::filesystem::directory_iterator("."), is_go))
      std::this_thread::sleep_for(20ms);
  }

  /// One rank crashes, and the launcher ends the others.
  void crash_on(int64_t version) const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (version_ == version && rank_ == 1) std::raise(SIGKILL);
    MPI_Barrier(MPI_COMM_WORLD);
  }

  static void die() { std::raise(SIGKILL); }

  int rank_ = 0;
  int64_t elements_ = 0;
  int64_t first_ = 0;
  int64_t version_ = 0;
  std::vector<int64_t> state_;
  std::vector<std::vector<char>> odd_;
  std::unique_ptr<cistern::Checkpoint> checkpoint_;
};

}  // namespace

int main(int argc, char** argv) try {
  MPI_Init(&argc, &argv);
  static Actor actor;
  for (const char* step : std::span(argv + 1, argv + argc)) actor.act(step);
  actor.forget();
  MPI_Finalize();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "actor: %s\n", error.what());
  return 2;
}
