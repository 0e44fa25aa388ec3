/* A program that uses VELOC. Its memory is saved as "memory", and its files as "files". */
#include <veloc.h>

#include "steps.h"

enum { kCells = 300000, kVersionId = -7 };

static const char* file_stem = "";
static int version;
static int cells[kCells + 1024];

#define OK(call) ((call) == VELOC_SUCCESS)

/* Each rank has an id and a size of its own. */
static int cells_id(void) { return 100 + rank; }
static int cell_count(void) { return kCells + rank; }

static void compute(int wanted) {
  version = wanted;
  for (int i = 0; i < cell_count(); ++i) cells[i] = (i * 31) + (version * 7) + rank;
}

static int is_computed(int wanted) {
  for (int i = 0; i < cell_count(); ++i) {
    if (cells[i] != (i * 31) + (wanted * 7) + rank) return 0;
  }
  return version == wanted;
}

static int protect_all(void) {
  return OK(VELOC_Mem_protect(kVersionId, &version, 1, sizeof version)) &&
         OK(VELOC_Mem_protect(cells_id(), cells, (size_t)cell_count(), sizeof *cells));
}

static int save(int wanted) {
  compute(wanted);
  return protect_all() && OK(VELOC_Checkpoint("memory", wanted));
}

static int restart(int bound) {
  const int found = VELOC_Restart_test("memory", bound);
  compute(0);
  if (found != VELOC_FAILURE &&
      !(protect_all() && OK(VELOC_Restart("memory", found)) && is_computed(found))) {
    return 0;
  }
  SAY("memory %d\n", found);
  return 1;
}

/* The file is STEM.RANK, and the stem is the version unless "as=STEM" has given one. */
static int save_file(const char* number) {
  char original[VELOC_MAX_NAME];
  char path[VELOC_MAX_NAME];
  snprintf(original, sizeof original, "%s.%d", *file_stem != '\0' ? file_stem : number, rank);
  return OK(VELOC_Checkpoint_begin("files", (int)strtol(number, NULL, 10))) &&
         OK(VELOC_Checkpoint_end(OK(VELOC_Route_file(original, path)) &&
                                 write_marked(path, number)));
}

static int restart_file(int bound) {
  char path[VELOC_MAX_NAME];
  char number[16];
  const int found = VELOC_Restart_test("files", bound);
  snprintf(number, sizeof number, "%d", found);
  if (found != VELOC_FAILURE) {
    CHECK(OK(VELOC_Restart_begin("files", found)) && OK(VELOC_Route_file("any name", path)));
    CHECK(is_marked(path, number) && OK(VELOC_Restart_end(1)));
  }
  SAY("files %d\n", found);
  return 1;
}

/* Regions 1 and 2 are saved by rank 0 alone, and as they were at the call that selects them. */
static void check_selective_saves(void) {
  int values[] = {11, 22, 33};
  int third = 3;
  for (int id = 1; id <= 3; ++id) CHECK(OK(VELOC_Mem_protect(id, &values[id - 1], 1, sizeof id)));
  CHECK(OK(VELOC_Checkpoint_begin("some", 1)) && !OK(VELOC_Checkpoint_wait()));
  CHECK(rank != 0 || OK(VELOC_Checkpoint_selective(VELOC_CKPT_REST, &third, 1)));
  values[0] = 0;
  CHECK(OK(VELOC_Checkpoint_end(1)));
  CHECK(OK(VELOC_Checkpoint_begin("some", 2)) && OK(VELOC_Checkpoint_mem()));
  CHECK(OK(VELOC_Checkpoint_selective(VELOC_CKPT_SOME, &third, 1)) && OK(VELOC_Checkpoint_end(1)));
  while (rank == 1 && !OK(VELOC_Checkpoint_finished())) usleep(1000);

  CHECK(OK(VELOC_Restart_begin("some", 2)) && VELOC_Recover_size(1) == -1);
  CHECK(VELOC_Recover_size(3) == sizeof(int) && OK(VELOC_Restart_end(1)));
  CHECK(OK(VELOC_Restart("some", 1)) && values[0] == (rank == 0 ? 11 : 0));
  CHECK(OK(VELOC_Mem_unprotect(3)));
  CHECK(!OK(VELOC_Mem_unprotect(3)) && OK(VELOC_Mem_clear()));
  CHECK(!OK(VELOC_Checkpoint("some", 3)) && VELOC_Restart_test("some", 0) == 2);
}

static void check_selective_recovery(void) {
  int id = kVersionId;
  CHECK(save(5) && OK(VELOC_Mem_clear()) && OK(VELOC_Restart_begin("memory", 5)));
  compute(0);
  CHECK(OK(VELOC_Mem_protect(id, &version, 1, sizeof version)));
  CHECK(!OK(VELOC_Recover_mem()) && !OK(VELOC_Recover_selective(9, &id, 1)) && version == 0);
  CHECK(OK(VELOC_Recover_selective(VELOC_RECOVER_SOME, &id, 1)) && version == 5);
  const size_t size = (size_t)VELOC_Recover_size(cells_id());
  CHECK(size == (size_t)cell_count() * sizeof *cells);
  CHECK(OK(VELOC_Mem_protect(cells_id(), cells, size - 1, 1)));
  CHECK(!OK(VELOC_Recover_selective(VELOC_RECOVER_ALL, NULL, 0)));
  CHECK(OK(VELOC_Mem_protect(cells_id(), cells, 1, sizeof cells)));
  CHECK(OK(VELOC_Recover_selective(VELOC_RECOVER_REST, &id, 1)) && is_computed(5));
  CHECK(OK(VELOC_Restart_end(1)) && !OK(VELOC_Recover_mem()));
}

static void check_names_and_versions(void) {
  int own = 42;
  CHECK(OK(VELOC_Region_protect(1, &own, 1, sizeof own, "own")) && OK(VELOC_Checkpoint("own", 1)));
  own = 43;
  CHECK(OK(VELOC_Checkpoint("own", 1)) && save(9) && save(7));
  own = 0;
  CHECK(OK(VELOC_Restart("own", 1)) && own == 43 && is_computed(7));
  CHECK(OK(VELOC_Region_unprotect(1, "own")) && OK(VELOC_Region_clear("own")));
  CHECK(!OK(VELOC_Restart("own", 1)) && OK(VELOC_Cleanup("own")));

  CHECK(VELOC_Restart_test("memory", 0) == 9 && VELOC_Restart_test("memory", 8) == 7);
  CHECK(VELOC_Restart_test("memory", 7) == 7 && VELOC_Restart_test("memory", 4) == VELOC_FAILURE);
  CHECK(OK(VELOC_Restart_begin("memory", 9)) && !OK(VELOC_Restart_end(rank != 1)));
  CHECK(VELOC_Restart_test("memory", 0) == 7 && !OK(VELOC_Restart("memory", 8)));
  CHECK(save(9) && VELOC_Restart_test("memory", 0) == 9);
  CHECK(save_file("1") && !OK(VELOC_Restart("files", 1)));
}

/* None of these leaves a version. */
static void check_misuse(void) {
  char path[VELOC_MAX_NAME];
  CHECK(!OK(VELOC_Init(MPI_COMM_WORLD, "")) && !OK(VELOC_Route_file("file", path)));
  CHECK(!OK(VELOC_Checkpoint_mem()) && !OK(VELOC_Checkpoint_end(1)) && !OK(VELOC_Restart_end(1)));
  CHECK(!OK(VELOC_Checkpoint("a/b", 1)) && !OK(VELOC_Checkpoint(NULL, 1)));
  CHECK(!OK(VELOC_Checkpoint("none", -1)) && !OK(VELOC_Checkpoint("none", rank)));
  CHECK(OK(VELOC_Checkpoint_begin("none", 1)) && !OK(VELOC_Checkpoint_begin("none", 2)));
  CHECK(OK(VELOC_Checkpoint_mem()) && !OK(VELOC_Checkpoint_end(rank != 1)));
  CHECK(OK(VELOC_Checkpoint_begin("none", 2)) && OK(VELOC_Route_file("one", path)));
  CHECK(!OK(VELOC_Route_file("another", path)) && !OK(VELOC_Checkpoint_end(1)));
  CHECK(OK(VELOC_Checkpoint_begin("none", 3)) && (rank != 1 || OK(VELOC_Route_file("one", path))));
  CHECK((rank == 1 || !OK(VELOC_Checkpoint_mem())) && !OK(VELOC_Checkpoint_end(1)));
  CHECK(rank != 1 || !OK(VELOC_Mem_protect(1, NULL, 1, 1)));
  CHECK(!OK(VELOC_Checkpoint("none", 4)) && VELOC_Restart_test("none", 0) == VELOC_FAILURE);
}

static int take_step(const char* step) {
  const char* equals = strchr(step, '=');
  const char* value = equals != NULL ? equals + 1 : "";
  const int number = (int)strtol(value, NULL, 10);
  if (value_of(step, "init")) return OK(VELOC_Init(MPI_COMM_WORLD, value));
  if (value_of(step, "single")) return OK(VELOC_Init_single((unsigned)(rank = number), ""));
  if (value_of(step, "finalize")) return OK(VELOC_Finalize(1));
  if (value_of(step, "wait")) return OK(VELOC_Checkpoint_wait());
  if (value_of(step, "save")) return save(number);
  if (value_of(step, "restart")) return restart(number);
  if (value_of(step, "file")) return save_file(value);
  if (value_of(step, "restart-file")) return restart_file(number);
  if (value_of(step, "as")) {
    file_stem = value;
  } else if (value_of(step, "contract")) {
    CHECK(!OK(VELOC_Mem_clear()) && OK(VELOC_Init(MPI_COMM_WORLD, value)));
    check_selective_saves();
    check_selective_recovery();
    check_names_and_versions();
    check_misuse();
  } else {
    return take_common_step(step);
  }
  return 1;
}

int main(int argc, char** argv) {
  const int uses_mpi = argc > 1 && value_of(argv[1], "single") == NULL;
  if (uses_mpi) MPI_Init(&argc, &argv);
  if (uses_mpi) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 1; i < argc; ++i) check(take_step(argv[i]), argv[i], __LINE__);
  return uses_mpi ? MPI_Finalize() : 0;
}
