/* The C API of SCR 3.1, over Cistern's libckpt. docs/migration.md says what differs.
 *
 * All calls are collective over MPI_COMM_WORLD, but for SCR_Route_file and SCR_Get_version. One
 * that fails says why on standard error, and returns something other than SCR_SUCCESS.
 */
#ifndef SCR_H
#define SCR_H

/* NOLINTBEGIN(modernize-*): this is C. */

#define SCR_MAJOR_VERSION "3"
#define SCR_MINOR_VERSION "1"
#define SCR_PATCH_VERSION "0"
#define SCR_VERSION "v3.1.0"

#define SCR_SUCCESS (0)

/* The room that a name or path needs where one is returned. */
#define SCR_MAX_FILENAME 1024

#define SCR_FLAG_NONE (0)
#define SCR_FLAG_CHECKPOINT (1) /* The program can restart from it. */
#define SCR_FLAG_OUTPUT (2)     /* It always reaches the prefix directory, and stays there. */

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Between MPI_Init and MPI_Finalize. SCR_Finalize waits until the datasets have drained. */
int SCR_Init(void);
int SCR_Finalize(void);

/* "KEY=VALUE" sets a parameter and "KEY=" unsets it, before SCR_Init; both return NULL. "KEY"
 * returns its value, which the caller frees, or NULL. "CKPT=0 TYPE=XOR" and "CKPT=0 TYPE" do the
 * same for a descriptor. */
const char* SCR_Config(const char* config);
const char* SCR_Configf(const char* format, ...);

/* Where to open `name`, which lies under the prefix directory, in the dataset that has been
 * started. Outside of one, that is `name` itself. */
int SCR_Route_file(const char* name, char* file);

/* Finds the newest checkpoint whose files all pass their checksums. `name` may be NULL. If any rank
 * completes its restart with 0, the checkpoint before it is offered next. */
int SCR_Have_restart(int* flag, char* name);
int SCR_Start_restart(char* name);
int SCR_Complete_restart(int valid);

/* A dataset is thrown away if any rank completes it with 0. `name` may be NULL. */
int SCR_Start_output(const char* name, int flags);
int SCR_Complete_output(int valid);

/* The same, for a checkpoint that SCR names. */
int SCR_Start_checkpoint(void);
int SCR_Complete_checkpoint(int valid);

/* By SCR_CHECKPOINT_INTERVAL, _SECONDS and _OVERHEAD, and whenever the program should exit. */
int SCR_Need_checkpoint(int* flag);
/* By SCR_HALT_SECONDS and, from the first call, when a rank has had SIGUSR1. */
int SCR_Should_exit(int* flag);

/* Passes over the checkpoints that were made after this one. */
int SCR_Current(const char* name);
/* Forgets a dataset, and leaves its files. */
int SCR_Drop(const char* name);
/* Forgets it, and removes those of its files that are still as it wrote them. */
int SCR_Delete(const char* name);

/* SCR_VERSION, which the caller does not free. */
char* SCR_Get_version(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*) */

#endif
