/* A program that uses SCR. A dataset NAME has the files NAME/rankN, or DIR/rankN after "in=DIR". */
#include <scr.h>

#include "steps.h"

static const char* directory = "";

static int route(const char* dataset, char* path) {
  char name[2 * SCR_MAX_FILENAME];
  snprintf(name, sizeof name, "%s/rank%d", *directory != '\0' ? directory : dataset, rank);
  return SCR_Route_file(name, path) == SCR_SUCCESS;
}

static int write_dataset(const char* name, int flags) {
  char path[SCR_MAX_FILENAME];
  SCR_Start_output(name, flags);
  return SCR_Complete_output(route(name, path) && write_marked(path, name)) == SCR_SUCCESS;
}

/* Rank 1 cannot read the checkpoint `refused`. */
static void restart(const char* refused) {
  char name[SCR_MAX_FILENAME];
  char path[SCR_MAX_FILENAME];
  int found = 0;
  while (SCR_Have_restart(&found, name) == SCR_SUCCESS && found) {
    CHECK(SCR_Start_restart(path) == SCR_SUCCESS && strcmp(name, path) == 0);
    CHECK(route(name, path) && is_marked(path, name));
    if (SCR_Complete_restart(rank != 1 || strcmp(name, refused) != 0) != SCR_SUCCESS) continue;
    SAY("restarted from %s\n", name);
    return;
  }
  SAY("nothing to restart from\n");
}

static void ask(const char* question, int (*call)(int*), const char* times) {
  SAY("%s:", question);
  for (long left = strtol(times, NULL, 10); left > 0; --left) {
    int yes = -1;
    CHECK(call(&yes) == SCR_SUCCESS);
    SAY(" %d", yes);
  }
  SAY("\n");
}

static void check_answer(const char* question, const char* wanted) {
  const char* answer = SCR_Config(question);
  CHECK(wanted == NULL ? answer == NULL : answer != NULL && strcmp(answer, wanted) == 0);
  free((void*)answer);
}

static void check_config(void) {
  CHECK(strcmp(SCR_Get_version(), SCR_VERSION) == 0);
  CHECK(strcmp(SCR_VERSION, "v" SCR_MAJOR_VERSION "." SCR_MINOR_VERSION "." SCR_PATCH_VERSION) ==
        0);
  check_answer(NULL, NULL);
  check_answer("SCR_FLUSH", NULL);
  CHECK(SCR_Configf("SCR_FLUSH = %d", 3) == NULL);
  check_answer("SCR_FLUSH", "3");
  SCR_Config("SCR_FLUSH=");
  check_answer("SCR_FLUSH", NULL);
  setenv("PLACE", "here", 1);
  SCR_Config("SCR_CACHE_BASE==${PLACE}=/$PLACE/${PLACE");
  check_answer("SCR_CACHE_BASE", "=here=/here/${PLACE");
  SCR_Config("CKPT=0 TYPE=XOR SET_SIZE=16");
  SCR_Config("CKPT=1 TYPE=RS");
  SCR_Config("CKPT=0 TYPE=SINGLE");
  check_answer("CKPT=0 TYPE", "SINGLE");
  check_answer("CKPT= 0 SET_SIZE", "16");
  check_answer("CKPT", NULL);
  check_answer("no such form", NULL);
}

static void check_misuse(void) {
  char path[SCR_MAX_FILENAME];
  CHECK(SCR_Init() != SCR_SUCCESS);
  SCR_Config("SCR_FLUSH=5");
  check_answer("SCR_FLUSH", NULL);
  CHECK(SCR_Route_file("as/it/is", path) == SCR_SUCCESS && strcmp(path, "as/it/is") == 0);
  CHECK(SCR_Route_file(NULL, path) != SCR_SUCCESS && SCR_Route_file("file", NULL) != SCR_SUCCESS);
  CHECK(SCR_Start_restart(NULL) != SCR_SUCCESS && SCR_Complete_restart(1) != SCR_SUCCESS);
  CHECK(SCR_Complete_output(1) != SCR_SUCCESS && SCR_Need_checkpoint(NULL) != SCR_SUCCESS);
  CHECK(SCR_Current("none") != SCR_SUCCESS && SCR_Delete(NULL) != SCR_SUCCESS);
  CHECK(SCR_Drop("none") == SCR_SUCCESS && SCR_Delete("none") == SCR_SUCCESS);

  /* None of these leaves a dataset. */
  CHECK(!write_dataset(rank == 0 ? "one" : "another", SCR_FLAG_CHECKPOINT));
  CHECK(!write_dataset("flags", 8) && !write_dataset("\xFF", SCR_FLAG_CHECKPOINT));
  CHECK(SCR_Start_output("outside", SCR_FLAG_CHECKPOINT) == SCR_SUCCESS);
  CHECK(SCR_Start_checkpoint() != SCR_SUCCESS);
  CHECK(rank != 1 || (SCR_Route_file("../outside", path) != SCR_SUCCESS && *path == '\0'));
  CHECK(SCR_Complete_output(1) != SCR_SUCCESS);
  CHECK(SCR_Start_output("invalid", SCR_FLAG_OUTPUT) == SCR_SUCCESS);
  CHECK(route("invalid", path) && write_marked(path, "invalid"));
  CHECK(SCR_Complete_output(rank != 1) != SCR_SUCCESS);
  int found = 1;
  CHECK(SCR_Have_restart(&found, NULL) == SCR_SUCCESS && !found);
}

static void check_older_calls(void) {
  char name[SCR_MAX_FILENAME];
  char path[SCR_MAX_FILENAME];
  CHECK(SCR_Start_checkpoint() == SCR_SUCCESS && route("unnamed", path));
  CHECK(write_marked(path, "unnamed") && SCR_Complete_checkpoint(1) == SCR_SUCCESS);
  CHECK(write_dataset("plain", SCR_FLAG_NONE));
  CHECK(SCR_Start_restart(name) == SCR_SUCCESS && strncmp(name, "scr.dataset.", 12) == 0);
  CHECK(SCR_Route_file("unnamed/missing", path) != SCR_SUCCESS);
  snprintf(name, sizeof name, "rank%d", rank);
  CHECK(SCR_Route_file(name, path) == SCR_SUCCESS && is_marked(path, "unnamed"));
  CHECK(SCR_Complete_restart(1) == SCR_SUCCESS);
}

static int take_dataset_step(const char* step) {
  static const char* const kKinds[] = {"checkpoint", "output", "both"};
  for (int flags = SCR_FLAG_CHECKPOINT; flags <= (SCR_FLAG_CHECKPOINT | SCR_FLAG_OUTPUT); ++flags) {
    const char* name = value_of(step, kKinds[flags - 1]);
    if (name != NULL) return write_dataset(name, flags);
  }
  if (value_of(step, "current")) return SCR_Current(value_of(step, "current")) == SCR_SUCCESS;
  if (value_of(step, "drop")) return SCR_Drop(value_of(step, "drop")) == SCR_SUCCESS;
  if (value_of(step, "delete")) return SCR_Delete(value_of(step, "delete")) == SCR_SUCCESS;
  return take_common_step(step);
}

static int take_step(const char* step) {
  if (value_of(step, "init")) return SCR_Init() == SCR_SUCCESS;
  if (value_of(step, "finalize")) return SCR_Finalize() == SCR_SUCCESS;
  if (value_of(step, "config")) return SCR_Config(value_of(step, "config")) == NULL;
  if (value_of(step, "signal")) return rank != 1 || raise(SIGUSR1) == 0;
  if (value_of(step, "in")) {
    directory = value_of(step, "in");
  } else if (value_of(step, "restart")) {
    restart(value_of(step, "restart"));
  } else if (value_of(step, "need")) {
    ask("need", SCR_Need_checkpoint, value_of(step, "need"));
  } else if (value_of(step, "halt")) {
    ask("halt", SCR_Should_exit, "1");
  } else if (value_of(step, "contract")) {
    check_config();
    CHECK(SCR_Start_checkpoint() != SCR_SUCCESS && SCR_Init() == SCR_SUCCESS);
    check_misuse();
    check_older_calls();
  } else {
    return take_dataset_step(step);
  }
  return 1;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 1; i < argc; ++i) check(take_step(argv[i]), argv[i], __LINE__);
  return MPI_Finalize();
}
