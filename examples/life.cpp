// Conway's Life on a torus, checkpointed through the C++ header. It may resume on any number of
// ranks.
//
//   life SIDE GENERATIONS [OPTIONS]
//
// libckpt says when to save, and when to stop for the job's time limit or a signal. A save is
// deferred: the board is copied while the next generation is computed from it.
//
//   mpicxx -std=c++20 life.cpp -o life $(pkg-config --cflags --libs ckpt)
#include <ckpt.hpp>
#include <iostream>

namespace {

/// One rank's rows of the board, with a ghost cell all round.
class Strip {
 public:
  Strip(int64_t side, int rank, int ranks)
      : rank_(rank),
        ranks_(ranks),
        side_(side),
        first_row_(side * rank / ranks),
        rows_((side * (rank + 1) / ranks) - first_row_),
        now_(static_cast<size_t>((rows_ + 2) * (side + 2))),
        next_(now_.size()) {
    for (int64_t row = 1; row <= rows_; ++row) {
      for (int64_t column = 1; column <= side_; ++column) {
        const auto cell = static_cast<uint64_t>(((first_row_ + row) * side_) + column);
        now_[at(row, column)] = (cell * cell * 0x9E3779B97F4A7C15U >> 40U) % 3 == 0 ? 1 : 0;
      }
    }
  }

  void protect(cistern::Checkpoint& checkpoint) {
    checkpoint.protect_array("board", now_,
                             {.global = {side_, side_},
                              .offset = {first_row_, 0},
                              .count = {rows_, side_},
                              .extent = {rows_ + 2, side_ + 2},
                              .start = {1, 1}});
  }

  /// It changes only ghost cells of the present board, and then makes the other one present.
  void advance() {
    fill_ghosts();
    for (int64_t row = 1; row <= rows_; ++row) {
      for (int64_t column = 1; column <= side_; ++column) {
        int block = 0;
        for (const int64_t near : {row - 1, row, row + 1}) {
          block += now_[at(near, column - 1)] + now_[at(near, column)] + now_[at(near, column + 1)];
        }
        next_[at(row, column)] = block == 3 || (block == 4 && now_[at(row, column)] == 1) ? 1 : 0;
      }
    }
    now_.swap(next_);
  }

  [[nodiscard]] int64_t population() const {
    int64_t alive = 0;
    for (int64_t row = 1; row <= rows_; ++row) {
      for (int64_t column = 1; column <= side_; ++column) alive += now_[at(row, column)];
    }
    MPI_Allreduce(MPI_IN_PLACE, &alive, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    return alive;
  }

 private:
  [[nodiscard]] size_t at(int64_t row, int64_t column) const {
    return static_cast<size_t>((row * (side_ + 2)) + column);
  }

  void fill_ghosts() {
    for (int64_t row = 1; row <= rows_; ++row) {
      now_[at(row, 0)] = now_[at(row, side_)];
      now_[at(row, side_ + 1)] = now_[at(row, 1)];
    }
    pass_row(1, rows_ + 1, ranks_ - 1);
    pass_row(rows_, 0, 1);
  }

  void pass_row(int64_t from, int64_t into, int distance) {
    const auto width = static_cast<int>(side_ + 2);
    MPI_Sendrecv(&now_[at(from, 0)], width, MPI_UINT8_T, (rank_ + distance) % ranks_, 0,
                 &now_[at(into, 0)], width, MPI_UINT8_T, (rank_ + ranks_ - distance) % ranks_, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  int rank_;
  int ranks_;
  int64_t side_;
  int64_t first_row_;
  int64_t rows_;
  std::vector<uint8_t> now_;
  std::vector<uint8_t> next_;
};

void play(int64_t side, int64_t generations, const std::string& options) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  std::optional<Strip> board;  // It outlives the checkpoint, which may be copying it.
  cistern::Checkpoint checkpoint(MPI_COMM_WORLD, "life", options);
  if (const auto saved = checkpoint.query("board")) side = saved->global[0];
  if (side < ranks) throw std::invalid_argument("the board has fewer rows than there are ranks");

  Strip& strip = board.emplace(side, rank, ranks);
  strip.protect(checkpoint);
  int64_t generation = checkpoint.restore().value_or(0);
  bool stop = checkpoint.should_stop();
  if (rank == 0) std::cout << "from generation " << generation << '\n' << std::flush;

  for (bool saving = false; generation < generations && !stop;) {
    strip.advance();
    ++generation;
    if (saving) checkpoint.wait(CKPT_CAPTURED);  // The next generation overwrites that board.
    stop = checkpoint.should_stop();
    saving = checkpoint.should_save() || stop || generation == generations;
    if (!saving) continue;
    strip.protect(checkpoint);
    checkpoint.save_deferred(generation);
  }
  checkpoint.close();

  const int64_t alive = strip.population();
  if (rank != 0) return;
  std::cout << (generation < generations ? "stopped" : "finished") << " at generation "
            << generation << " with " << alive << " alive\n";
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    if (argc < 3) throw std::invalid_argument("usage: life SIDE GENERATIONS [OPTIONS]");
    play(std::stoll(argv[1]), std::stoll(argv[2]), argc > 3 ? argv[3] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "life: %s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
  return 0;
}
