/* What the two actors share. Each takes steps from its arguments, as WORD or WORD=VALUE. */
#ifndef STEPS_H
#define STEPS_H

/* NOLINTBEGIN(modernize-*): this is C. */

#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define SAY(...) (rank == 0 ? (printf(__VA_ARGS__), fflush(stdout)) : 0)

enum { kPathBytes = 1024, kLines = 1000 };

static int rank;

static void check(int holds, const char* condition, int line) {
  if (holds) return;
  fprintf(stderr, "rank %d, line %d: not so: %s\n", rank, line, condition);
  if (rank != 0)
    sleep(1); /* Rank 0 says why a collective failed, unless this exit kills it first. */
  exit(1);
}

/* The value if `step` is this word, and otherwise NULL. */
static const char* value_of(const char* step, const char* word) {
  const size_t length = strlen(word);
  if (strncmp(step, word, length) != 0) return NULL;
  if (step[length] == '=') return step + length + 1;
  return step[length] == '\0' ? "" : NULL;
}

/* A file holds lines of "MARK RANK". */
static int write_marked(const char* path, const char* mark) {
  FILE* file = fopen(path, "w");
  if (file == NULL) return 0;
  for (int line = 0; line < kLines; ++line) fprintf(file, "%s %d\n", mark, rank);
  return fclose(file) == 0;
}

static int is_marked(const char* path, const char* mark) {
  char wanted[2 * kPathBytes];
  char line[2 * kPathBytes];
  snprintf(wanted, sizeof wanted, "%s %d\n", mark, rank);
  FILE* file = fopen(path, "r");
  if (file == NULL) return 0;
  int lines = 0;
  while (fgets(line, sizeof line, file) != NULL && strcmp(line, wanted) == 0) ++lines;
  fclose(file);
  return lines == kLines;
}

/* Returns 0 if the step is not one of those that both have. */
static int take_common_step(const char* step) {
  const char* command = value_of(step, "sh");
  if (value_of(step, "die") != NULL) raise(SIGKILL);
  if (command == NULL) return 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) CHECK(system(command) == 0); /* NOLINT(bugprone-command-processor) */
  MPI_Barrier(MPI_COMM_WORLD);
  return 1;
}

/* NOLINTEND(modernize-*) */

#endif
