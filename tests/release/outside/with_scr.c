/* Checkpoints each rank's number through scr.h, as first/rankN. */
#include <mpi.h>
#include <scr.h>
#include <stdio.h>

static int write_rank(int rank) {
  char name[32];
  char path[SCR_MAX_FILENAME];
  snprintf(name, sizeof name, "first/rank%d", rank);
  FILE* file = SCR_Route_file(name, path) == SCR_SUCCESS ? fopen(path, "w") : NULL;
  if (file == NULL) return 0;
  fprintf(file, "%d\n", rank);
  return fclose(file) == 0;
}

int main(void) {
  int rank = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int saved =
      SCR_Init() == SCR_SUCCESS && SCR_Start_output("first", SCR_FLAG_CHECKPOINT) == SCR_SUCCESS &&
      SCR_Complete_output(write_rank(rank)) == SCR_SUCCESS && SCR_Finalize() == SCR_SUCCESS;
  MPI_Finalize();
  return !saved;
}
