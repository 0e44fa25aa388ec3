#include "libckpt/mpi/mpi_group.hpp"

#include <algorithm>
#include <numeric>
#include <thread>

#include "common/async/clock.hpp"

namespace cistern::ckpt {
namespace {

constexpr Duration kSpinTimeout = 200us;
constexpr Duration kLongestSleep = 1ms;

/// Waits for a request. MPI's own waits spin, which would take the CPU from the worker or thread
/// that is being waited for. After 200 us this sleeps between tests, for 1/64 of the time that it
/// has waited so far, and at most 1 ms.
void await(MPI_Request request) {
  const Instant begun = std::chrono::steady_clock::now();
  for (int done = 0;;) {
    // Each round of a collective needs a test of its own.
    for (int tests = 0; tests < 4 && done == 0; ++tests)
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    if (done != 0) return;
    const Duration waited = std::chrono::steady_clock::now() - begun;
    if (waited > kSpinTimeout) std::this_thread::sleep_for(std::min(waited / 64, kLongestSleep));
  }
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): await() completes the requests.
class MpiGroup final : public Group {
 public:
  explicit MpiGroup(MPI_Comm communicator) {
    MPI_Comm_dup(communicator, &communicator_);
    // After a collective has failed the ranks cannot even agree that it did.
    MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size_);
    MPI_Comm node = MPI_COMM_NULL;
    MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &ranks_on_node_);
    MPI_Comm_free(&node);
  }
  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;
  ~MpiGroup() override {
    if (check_mpi_is_running()) MPI_Comm_free(&communicator_);
  }

  [[nodiscard]] uint32_t rank() const override { return static_cast<uint32_t>(rank_); }
  [[nodiscard]] uint32_t size() const override { return static_cast<uint32_t>(size_); }
  [[nodiscard]] uint32_t ranks_on_node() const override {
    return static_cast<uint32_t>(ranks_on_node_);
  }

  void maximize(std::span<int64_t> values) override {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T,
                   MPI_MAX, communicator_, &request);
    await(request);
  }

  void broadcast(Bytes& bytes, uint32_t from) override {
    auto length = static_cast<int>(bytes.size());
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(&length, 1, MPI_INT, static_cast<int>(from), communicator_, &request);
    await(request);
    bytes.resize(static_cast<size_t>(length));
    MPI_Bcast(bytes.data(), length, MPI_BYTE, static_cast<int>(from), communicator_);
  }

  std::vector<Bytes> gather(ByteView bytes) override {
    const auto length = static_cast<int>(bytes.size());
    std::vector<int> lengths(rank_ == 0 ? size() : 0);
    MPI_Gather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, 0, communicator_);
    std::vector<int> starts(lengths.size() + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    Bytes all(static_cast<size_t>(starts.back()));
    MPI_Gatherv(bytes.data(), length, MPI_BYTE, all.data(), lengths.data(), starts.data(), MPI_BYTE,
                0, communicator_);
    std::vector<Bytes> each(lengths.size());
    for (size_t i = 0; i < each.size(); ++i) {
      each[i].assign(all.begin() + starts[i], all.begin() + starts[i + 1]);
    }
    return each;
  }

 private:
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  int ranks_on_node_ = 1;
};
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace

Result<std::unique_ptr<Group>> make_mpi_group(MPI_Comm communicator) {
  TRY(check_mpi_is_running());
  if (communicator == MPI_COMM_NULL) return fail(EINVAL, "the communicator is MPI_COMM_NULL");
  return std::unique_ptr<Group>(std::make_unique<MpiGroup>(communicator));
}

Status check_mpi_is_running() {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (initialized != 0 && finalized == 0) return kDone;
  return fail(EINVAL, "libckpt must be called between MPI_Init and MPI_Finalize");
}

}  // namespace cistern::ckpt
