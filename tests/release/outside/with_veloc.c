/* Saves a number through veloc.h, or prints the one that an earlier run has saved. */
#include <mpi.h>
#include <stdio.h>
#include <veloc.h>

static int save_or_restore(void) {
  static int number;
  if (VELOC_Mem_protect(0, &number, 1, sizeof number) != VELOC_SUCCESS) return 0;
  if (VELOC_Restart_test("number", 0) != 1) {
    number = 42;
    return VELOC_Checkpoint("number", 1) == VELOC_SUCCESS;
  }
  return VELOC_Restart("number", 1) == VELOC_SUCCESS && printf("restored %d\n", number) > 0;
}

int main(void) {
  MPI_Init(NULL, NULL);
  const int done = VELOC_Init(MPI_COMM_WORLD, "veloc.cfg") == VELOC_SUCCESS && save_or_restore() &&
                   VELOC_Finalize(1) == VELOC_SUCCESS;
  MPI_Finalize();
  return !done;
}
