/* The C API of VELOC 1.8, over Cistern's libckpt. docs/migration.md says what differs.
 *
 * Calls are collective unless marked "local". One that fails says why on standard error, and
 * returns VELOC_FAILURE.
 */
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

/* `cfg_file` may be empty. A variable such as VELOC_PERSISTENT overrides what it says. */
int VELOC_Init(MPI_Comm comm, const char* cfg_file);
/* For a process that checkpoints by itself, under `id`. It needs no MPI_Init. */
int VELOC_Init_single(unsigned int id, const char* cfg_file);
/* With `drain`, it waits until the newest versions are in the persistent directory. */
int VELOC_Finalize(int drain);

/* Local. The ids are each rank's own, and one that is protected again is replaced. */
int VELOC_Mem_protect(int id, void* ptr, size_t count, size_t base_size);
int VELOC_Mem_unprotect(int id);
int VELOC_Mem_clear(void);

/* Local. The same for the checkpoint `name` alone, which then leaves the others out. */
int VELOC_Region_protect(int id, void* ptr, size_t count, size_t base_size, const char* name);
int VELOC_Region_unprotect(int id, const char* name);
int VELOC_Region_clear(const char* name);

/* Local. Where to open this rank's one file, in the checkpoint or restart that has begun. Once
 * drained, it is also at `original`. */
int VELOC_Route_file(const char* original, char* routed);

/* A version holds either memory or files. It is thrown away if any rank ends it with 0. */
int VELOC_Checkpoint_begin(const char* name, int version);
int VELOC_Checkpoint_end(int success);
/* These copy the memory. A rank that has none to save may go straight to the end. */
int VELOC_Checkpoint_mem(void);
int VELOC_Checkpoint_selective(int mode, int* ids, int id_count);
/* Begin, mem and end. */
int VELOC_Checkpoint(const char* name, int version);

/* Local. Waits until the checkpoints are protected and, if their turn has come, drained. */
int VELOC_Checkpoint_wait(void);
/* Local. VELOC_SUCCESS if that wait is over. */
int VELOC_Checkpoint_finished(void);
/* Local. That wait for one name. The buffer removes its own copies. */
int VELOC_Cleanup(const char* name);

/* The highest version up to `version`, or of all if that is 0, that passes its checksums and whose
 * restart has not failed in this run. VELOC_FAILURE if there is none. */
int VELOC_Restart_test(const char* name, int version);

/* The end fails on all ranks if any says 0. */
int VELOC_Restart_begin(const char* name, int version);
int VELOC_Restart_end(int success);
/* Local. How many bytes this rank saved under `id`, or -1. */
int VELOC_Recover_size(int id);
/* Local. Each region that is recovered must be protected, with at least its saved size. */
int VELOC_Recover_mem(void);
int VELOC_Recover_selective(int mode, int* ids, int id_count);
/* Begin, mem and end. */
int VELOC_Restart(const char* name, int version);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*) */

#endif
