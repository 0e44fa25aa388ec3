/* The C API of VELOC 1.8, over Cistern's libckpt. docs/migration.md says what differs. To "drain" a
 * version is to copy it from the job's buffer to the persistent directory, which VELOC calls a
 * flush.
 *
 * Calls are collective unless marked "local". A call that fails says why on standard error, and
 * returns VELOC_FAILURE. */
#ifndef VELOC_H
#define VELOC_H

/* NOLINTBEGIN(modernize-*): this is C. */

#include <mpi.h>
#include <string.h>

#include "veloc/defs.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Starts the library with the settings in `cfg_file`, which may be "" for none. A variable such as
 * VELOC_PERSISTENT overrides the file. */
int VELOC_Init(MPI_Comm comm, const char* cfg_file);
/* Like VELOC_Init, for a process that checkpoints by itself under `id`. It needs no MPI_Init. */
int VELOC_Init_single(unsigned int id, const char* cfg_file);
/* Stops the library. If `drain` is not 0, it first waits until the newest versions are in the
 * persistent directory, unless persistent_interval is -1. */
int VELOC_Finalize(int drain);

/* Local. These register `count` elements of `base_size` bytes as the region `id`, remove one
 * region, and remove all. Each rank chooses its own ids. Protecting an id again replaces its
 * region. */
int VELOC_Mem_protect(int id, void* ptr, size_t count, size_t base_size);
int VELOC_Mem_unprotect(int id);
int VELOC_Mem_clear(void);

/* Local. Like the three calls above, but for the checkpoint `name` alone. A checkpoint that has
 * such regions leaves out those of VELOC_Mem_protect. */
int VELOC_Region_protect(int id, void* ptr, size_t count, size_t base_size, const char* name);
int VELOC_Region_unprotect(int id, const char* name);
int VELOC_Region_clear(const char* name);

/* Local. Writes into `routed` the path at which to open this rank's one file, in the checkpoint or
 * restart that has begun. Once the version has drained, the file is also at `original`. */
int VELOC_Route_file(const char* original, char* routed);

/* These begin and end a version, which holds either memory or files. If any rank passes 0 for
 * `success`, it is thrown away. Once the end has succeeded, the version is safe from the death of
 * the program. The exception is memory in a job without a buffer, which is safe once
 * VELOC_Checkpoint_wait has returned on every rank. */
int VELOC_Checkpoint_begin(const char* name, int version);
int VELOC_Checkpoint_end(int success);
/* These copy all protected regions, or a selection, into the version that has begun. A rank that
 * has none to save may go straight to VELOC_Checkpoint_end. */
int VELOC_Checkpoint_mem(void);
int VELOC_Checkpoint_selective(int mode, int* ids, int id_count);
/* Calls VELOC_Checkpoint_begin, VELOC_Checkpoint_mem and VELOC_Checkpoint_end. */
int VELOC_Checkpoint(const char* name, int version);

/* Local. Waits until the newest version of each name is stored with its protection and, if it is
 * due to drain by persistent_interval, has drained. */
int VELOC_Checkpoint_wait(void);
/* Local. Returns VELOC_SUCCESS if VELOC_Checkpoint_wait has nothing left to wait for. It waits only
 * until this rank's own data is stored. */
int VELOC_Checkpoint_finished(void);
/* Local. Like VELOC_Checkpoint_wait, for one name. It removes nothing, since the buffer removes its
 * own old versions. */
int VELOC_Cleanup(const char* name);

/* Returns the highest version that passes its checksums and whose restart has not failed in this
 * run, or VELOC_FAILURE if there is none. Unless `version` is 0, higher ones than it are
 * ignored. */
int VELOC_Restart_test(const char* name, int version);

/* These begin and end a restart from `version`. If any rank passes 0 for `success`, the end fails
 * on all. */
int VELOC_Restart_begin(const char* name, int version);
int VELOC_Restart_end(int success);
/* Local. Returns how many bytes this rank saved under `id`, or -1 if it saved no such region or the
 * size does not fit in an int. */
int VELOC_Recover_size(int id);
/* Local. These read all saved regions, or a selection, back into memory. Each of those must be
 * protected, with at least its saved size. */
int VELOC_Recover_mem(void);
int VELOC_Recover_selective(int mode, int* ids, int id_count);
/* Calls VELOC_Restart_begin, VELOC_Recover_mem and VELOC_Restart_end. */
int VELOC_Restart(const char* name, int version);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*) */

#endif
