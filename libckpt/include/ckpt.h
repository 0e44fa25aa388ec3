/* libckpt: checkpoints for MPI programs, at the speed of a memory copy.
 *
 * Register memory with ckpt_protect or ckpt_protect_array, try ckpt_restore, and call ckpt_save now
 * and then. A save returns once the memory has been copied. In a job that has a buffer it is then
 * stored and drained to backing storage whether or not the program lives; without one, a thread
 * writes it there.
 *
 * Calls return CKPT_OK or a negative errno value, and ckpt_error says why in words. Those marked
 * "local" involve one rank. All others are collective, and every rank gets the same result. A
 * handle is for one thread at a time, and the library's own threads never call MPI.
 */
#ifndef CKPT_H
#define CKPT_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */

#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CKPT_API __attribute__((visibility("default")))

#define CKPT_OK 0
/* From a restore or a query: there has never been a version. */
#define CKPT_NONE 1

/* In place of a version: the newest. */
#define CKPT_LATEST ((int64_t)-1)

#define CKPT_MAX_DIMS 16

typedef struct ckpt ckpt_t;
typedef struct ckpt_transfer ckpt_transfer_t;

typedef enum {
  CKPT_BYTES, /* From ckpt_query only: a region of ckpt_protect. */
  CKPT_INT8,
  CKPT_INT16,
  CKPT_INT32,
  CKPT_INT64,
  CKPT_UINT8,
  CKPT_UINT16,
  CKPT_UINT32,
  CKPT_UINT64,
  CKPT_FLOAT32,
  CKPT_FLOAT64,
  CKPT_FLOAT16,
  CKPT_COMPLEX64, /* Two of CKPT_FLOAT32, the real part first. */
  CKPT_COMPLEX128,
  CKPT_BOOL /* One byte. */
} ckpt_type_t;

typedef enum {
  CKPT_CAPTURED = 1, /* Copied out of the program's memory. */
  CKPT_PROTECTED,    /* Every rank's part is stored, protected and committed. */
  CKPT_DRAINED       /* On backing storage. Without a buffer, CKPT_PROTECTED means this too. */
} ckpt_level_t;

/* A saved region. `bytes`, `offset` and `count` tell what the rank with the caller's number saved,
 * and are 0 if there was no such rank. */
typedef struct {
  int64_t version;
  size_t bytes;
  ckpt_type_t type;
  int ndims; /* 0 for CKPT_BYTES. */
  int ranks; /* How many saved it. */
  int64_t global[CKPT_MAX_DIMS];
  int64_t offset[CKPT_MAX_DIMS];
  int64_t count[CKPT_MAX_DIMS];
} ckpt_region_t;

/* Opening and closing */

/* Opens the checkpoint `name`, whose versions go to DESTINATION/name/. The destination comes from
 * the job's "#BB checkpoint" directive, or else from $CISTERN_CKPT_DIR. It waits for a job that has
 * ended and is still draining there, and fails with -EBUSY if a running job has it open. */
CKPT_API int ckpt_open(MPI_Comm comm, const char* name, ckpt_t** ckpt);

/* Likewise, with options such as "destination=DIR keep=3 arena=512MiB", which override the
 * directive. The manual lists them. */
CKPT_API int ckpt_open_with(MPI_Comm comm, const char* name, const char* options, ckpt_t** ckpt);

/* Waits for CKPT_PROTECTED, and frees the handle whatever it returns. Call it before MPI_Finalize.
 */
CKPT_API int ckpt_close(ckpt_t* ckpt);

/* Local. Frees the handle without the other ranks, for a rank that is about to abort. It first lets
 * this rank's part of a save be captured and stored. */
CKPT_API void ckpt_abandon(ckpt_t* ckpt);

/* Local. This thread's last failure, in words. It lasts until the next one. */
CKPT_API const char* ckpt_error(void);

/* Registering memory. These are local, and all ranks register the same names. After one has failed,
 * saves and restores fail too until the name is registered again or unprotected. */

/* Registers bytes that are this rank's own. Only the address is recorded. Registering a name again
 * replaces it, cheaply: do so when buffers are swapped or resized. `data` may be NULL when empty.
 */
CKPT_API int ckpt_protect(ckpt_t* ckpt, const char* name, void* data, size_t bytes);

/* Registers this rank's block of a row-major global array: `count` elements from `offset` in each
 * of `ndims` dimensions. Where ranks cover the same elements, the lowest rank's are saved. */
CKPT_API int ckpt_protect_array(ckpt_t* ckpt, const char* name, void* data, ckpt_type_t type,
                                int ndims, const int64_t* global, const int64_t* offset,
                                const int64_t* count);

/* Says that an array's `data` has `extent` elements in each dimension, and that the block starts at
 * `start` in it. The rest, such as ghost cells, is neither saved nor restored. This lasts while the
 * name is registered again with the same type and block; NULL for both undoes it. */
CKPT_API int ckpt_set_layout(ckpt_t* ckpt, const char* name, const int64_t* extent,
                             const int64_t* start);

CKPT_API int ckpt_unprotect(ckpt_t* ckpt, const char* name);

/* Restoring */

/* Fills the registered memory from the newest intact version, and stores its number in `*version`
 * unless that is NULL. CKPT_NONE changes neither. A size, shape or type that differs from the saved
 * one is an error before any memory changes. If versions exist but none is intact, that is an
 * error too, after which the registered memory holds nothing useful. */
CKPT_API int ckpt_restore(ckpt_t* ckpt, int64_t* version);

/* Restores that version and no other; -ENOENT if there is none. */
CKPT_API int ckpt_restore_version(ckpt_t* ckpt, int64_t version);

/* Local. Describes a saved region, so that memory can be allocated for it. CKPT_LATEST is the
 * version that ckpt_restore would try first. -ENOENT if there is no such version or region. */
CKPT_API int ckpt_query(ckpt_t* ckpt, int64_t version, const char* name, ckpt_region_t* region);

/* Saving */

/* Captures the registered memory as `version`, which is not negative. It first waits for the save
 * before it to be stored, and returns that one's error instead if it could not be. */
CKPT_API int ckpt_save(ckpt_t* ckpt, int64_t version);

/* Likewise, but returns at once while a thread copies. The registered memory may be read, but must
 * not be changed or freed until ckpt_wait(CKPT_CAPTURED) has returned. */
CKPT_API int ckpt_save_deferred(ckpt_t* ckpt, int64_t version);

/* Waits until the newest save has reached `level`. It also returns a drain's failure, once. */
CKPT_API int ckpt_wait(ckpt_t* ckpt, ckpt_level_t level);

/* Whether it is time to save, by the interval= or mtbf= setting. */
CKPT_API int ckpt_should_save(ckpt_t* ckpt, int* yes);

/* Whether to save and exit: a rank has had SIGTERM or SIGUSR1, or the job's time limit could come
 * before the next call and a save are over. From the first call, those signals no longer end the
 * process. Once the answer is yes, it stays so. */
CKPT_API int ckpt_should_stop(ckpt_t* ckpt, int* yes);

/* File mode, for programs that write their own checkpoint files */

/* Begins a version, whose files the ranks then write at the paths that ckpt_path gives. */
CKPT_API int ckpt_begin_save(ckpt_t* ckpt, int64_t version);

/* Finds the newest version whose files all pass their checksums, as ckpt_restore does. After
 * CKPT_OK the ranks read them at the paths that ckpt_path gives. */
CKPT_API int ckpt_begin_restore(ckpt_t* ckpt, int64_t* version);

/* Local. Where the relative path `file` is in the version that was begun. It is the same on all
 * ranks, so they may share a file. Directories are made as needed; "." is the version's own. */
CKPT_API int ckpt_path(ckpt_t* ckpt, const char* file, char* path, size_t size);

/* Ends what was begun. The files must be closed. If any rank says 0 for `valid`, all get
 * -ECANCELED: a save is then thrown away, and the next ckpt_begin_restore offers the version
 * before. */
CKPT_API int ckpt_end(ckpt_t* ckpt, int valid);

/* Staging. These are local, and a transfer may outlive its ckpt_t. */

/* Starts to copy a file, or a directory's contents, as the directives of the same names do. A path
 * in the buffer is one under $BB_JOB, or relative to it. Without a buffer both are ordinary paths.
 */
CKPT_API int ckpt_stage_in(ckpt_t* ckpt, const char* source, const char* destination,
                           ckpt_transfer_t** transfer);
CKPT_API int ckpt_stage_out(ckpt_t* ckpt, const char* source, const char* destination,
                            ckpt_transfer_t** transfer);

/* Sets `*done` if the transfer has ended, and then returns its result. */
CKPT_API int ckpt_transfer_test(ckpt_transfer_t* transfer, int* done);

/* Waits for the transfer's result, and frees it. */
CKPT_API int ckpt_transfer_wait(ckpt_transfer_t* transfer);

/* For the Fortran module alone: ckpt_open_with on its communicator, and a protect that has failed.
 */
CKPT_API int ckpt_refuse_fortran(ckpt_t* ckpt, const char* name, const char* why);
CKPT_API int ckpt_open_fortran(MPI_Fint comm, const char* name, const char* options, ckpt_t** ckpt);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
