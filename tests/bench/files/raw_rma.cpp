#include "tests/bench/files/raw_rma.hpp"

#include <mpi.h>
#include <rdma/fi_rma.h>
#include <sodium.h>

#include <array>
#include <stdexcept>

#include "bbd/worker/fabric/endpoint.hpp"
#include "common/base/units.hpp"
#include "common/site/config.hpp"

using cistern::kMiB;

double time_raw_rma(size_t mebibytes) {
  constexpr size_t kInFlight = 8;
  cistern::Bytes memory(kInFlight * kMiB, std::byte{1});
  if (sodium_init() < 0) throw std::runtime_error("libsodium does not start");
  auto opened = cistern::fabric::Endpoint::open(
      {.provider = "tcp", .source = cistern::short_host_name()}, memory);
  if (!opened) throw std::runtime_error(opened.error().message);
  const cistern::fabric::Endpoint& self = *opened;

  std::array<uint64_t, 2> region{self.remote_address(memory.data()), self.key()};
  cistern::Bytes address = self.address;
  MPI_Bcast(region.data(), region.size(), MPI_UINT64_T, 1, MPI_COMM_WORLD);
  MPI_Bcast(address.data(), static_cast<int>(address.size()), MPI_BYTE, 1, MPI_COMM_WORLD);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  fi_addr_t peer{};
  if (rank == 0) fi_av_insert(self.peers.get(), address.data(), 1, &peer, 0, nullptr);

  std::array<fi_context2, kInFlight> contexts{};
  fi_cq_msg_entry completion{};
  double start = 0;
  // The first reads make the connection, and are not timed.
  for (size_t posted = 0, done = 0, total = mebibytes + kInFlight; rank == 0 && done < total;) {
    const size_t slot = posted % kInFlight;
    if (posted < total && posted - done < kInFlight &&
        fi_read(self.endpoint.get(), &memory[slot * kMiB], kMiB,
                fi_mr_desc(self.registration.get()), peer, region[0] + (slot * kMiB), region[1],
                &contexts.at(slot)) == 0) {
      ++posted;
    }
    const ssize_t completed = fi_cq_read(self.completions.get(), &completion, 1);
    if (completed == -FI_EAVAIL) throw std::runtime_error("an RMA read failed");
    if (completed == 1 && ++done == kInFlight) start = MPI_Wtime();
  }
  const double seconds = MPI_Wtime() - start;

  MPI_Request finished = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &finished);
  for (int over = 0; over == 0; MPI_Test(&finished, &over, MPI_STATUS_IGNORE))
    fi_cq_read(self.completions.get(), &completion, 1);
  return seconds;
}
