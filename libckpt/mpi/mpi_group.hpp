// Implements Group with an MPI communicator.
#pragma once

#include <mpi.h>

#include <memory>

#include "libckpt/base/group.hpp"

namespace cistern::ckpt {

/// Collective. The group has its own duplicate of the communicator.
Result<std::unique_ptr<Group>> make_mpi_group(MPI_Comm communicator);

/// Fails with EINVAL before MPI_Init and after MPI_Finalize.
Status check_mpi_is_running();

}  // namespace cistern::ckpt
