/* The C API of SCR 3.1, over Cistern's libckpt. docs/migration.md says what differs. To "drain" a
 * dataset is to copy it from the job's buffer to the prefix directory, which SCR calls a flush.
 *
 * All calls are collective over MPI_COMM_WORLD, except SCR_Route_file and SCR_Get_version. A call
 * that fails says why on standard error, and returns something other than SCR_SUCCESS. */
#ifndef SCR_H
#define SCR_H

/* NOLINTBEGIN(modernize-*): this is C. */

#define SCR_MAJOR_VERSION "3"
#define SCR_MINOR_VERSION "1"
#define SCR_PATCH_VERSION "0"
#define SCR_VERSION "v3.1.0"

#define SCR_SUCCESS (0)

/* The size in bytes of the array that a call needs in order to return a name or a path. */
#define SCR_MAX_FILENAME 1024

#define SCR_FLAG_NONE (0)
#define SCR_FLAG_CHECKPOINT (1) /* The program can restart from it. */
#define SCR_FLAG_OUTPUT (2)     /* It always reaches the prefix directory, and stays there. */

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Call these between MPI_Init and MPI_Finalize. SCR_Finalize waits until the datasets have drained,
 * except for checkpoints with SCR_FLUSH=0. */
int SCR_Init(void);
int SCR_Finalize(void);

/* Sets or reads a parameter. "KEY=VALUE" sets it and "KEY=" unsets it; both must come before
 * SCR_Init, and return NULL. "KEY" returns its value, which the caller frees, or NULL. "CKPT=0
 * TYPE=XOR" and "CKPT=0 TYPE" do the same for a descriptor. */
const char* SCR_Config(const char* config);
const char* SCR_Configf(const char* format, ...);

/* Writes into `file` the path at which to open `name` in the output or restart that has been
 * started. `name` must lie under the prefix directory. If none has been started, the path is `name`
 * itself. */
int SCR_Route_file(const char* name, char* file);

/* SCR_Have_restart finds the newest checkpoint whose files all pass their checksums, and sets
 * `*flag` if there is one. `name` gets its name, and may be NULL. Read its files between
 * SCR_Start_restart and SCR_Complete_restart. If any rank passes 0 for `valid`, the next
 * SCR_Have_restart finds the checkpoint before it. */
int SCR_Have_restart(int* flag, char* name);
int SCR_Start_restart(char* name);
int SCR_Complete_restart(int valid);

/* Write a dataset's files between these two calls. `name` may be NULL. If any rank passes 0 for
 * `valid`, the dataset is thrown away. Once SCR_Complete_output has succeeded, the dataset is safe
 * from the death of the program. In a job with a buffer, its files reach their own names later,
 * when it drains. */
int SCR_Start_output(const char* name, int flags);
int SCR_Complete_output(int valid);

/* Like the two calls above, with SCR_FLAG_CHECKPOINT and a name that SCR chooses. */
int SCR_Start_checkpoint(void);
int SCR_Complete_checkpoint(int valid);

/* Sets `*flag` if it is time to checkpoint, by SCR_CHECKPOINT_INTERVAL, _SECONDS or _OVERHEAD, and
 * whenever the program should exit. */
int SCR_Need_checkpoint(int* flag);
/* Sets `*flag` if at most SCR_HALT_SECONDS of the job are left, or if a rank has had SIGUSR1 since
 * the first call. */
int SCR_Should_exit(int* flag);

/* Makes the checkpoint `name` the one to restart from, so that those made after it are passed
 * over. */
int SCR_Current(const char* name);
/* Forgets the dataset `name`, and leaves its files. */
int SCR_Drop(const char* name);
/* Forgets the dataset `name`, and removes those of its files that are still as it wrote them. */
int SCR_Delete(const char* name);

/* Returns SCR_VERSION, which the caller must not free. */
char* SCR_Get_version(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*) */

#endif
