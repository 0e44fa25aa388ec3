/* libckpt: checkpoints for MPI programs, at the speed of a memory copy.
 *
 * Open a checkpoint, register memory with ckpt_protect or ckpt_protect_array, try ckpt_restore, and
 * call ckpt_save now and then. A registered piece of memory is a "region". One save of all regions
 * on all ranks is a "version", and one rank's share of it is a "part". The "buffer" is the
 * node-local storage that a job gets with "#BB buffer". A version "drains" when it is copied from
 * there to the "destination", a directory on backing storage (the shared file system or S3).
 *
 * WHEN IS A CHECKPOINT SAFE? In a job with a buffer, a version passes three levels, and ckpt_wait
 * waits for any of them:
 *
 * - CKPT_CAPTURED: safe from the death of the program, even by SIGKILL. ckpt_save returns at this
 *   level. With no further call, that version or a newer one is stored and drains, at the latest
 *   when the job ends, provided that it fits in the buffer.
 * - CKPT_PROTECTED: also safe from the death of Cistern's own processes and from a reboot. If the
 *   job has two or more nodes, and unless protection=none, it is safe from the loss of one too.
 * - CKPT_DRAINED: at the destination, and so safe from the loss of all nodes.
 *
 * Without a buffer, a thread in each rank writes to the destination. A captured version then
 * survives exit(), but NOT a kill or a crash, and CKPT_PROTECTED is the same as CKPT_DRAINED.
 *
 * Calls return CKPT_OK or a negative errno value, and ckpt_error says why in words. Those marked
 * "local" involve one rank. All others are collective: every rank must make the call, and every
 * rank gets the same result. A handle is for one thread at a time, and the library's own threads
 * never call MPI. */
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
/* Returned by a restore or a query if no version has ever been saved. It is not an error. */
#define CKPT_NONE 1

/* Pass this in place of a version number to mean the newest version. */
#define CKPT_LATEST ((int64_t)-1)

#define CKPT_MAX_DIMS 16

/* An open checkpoint. */
typedef struct ckpt ckpt_t;
/* A stage-in or stage-out that has been started. */
typedef struct ckpt_transfer ckpt_transfer_t;

/* The type of an array's elements. */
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

/* How far a save has got. The top of this file says what each level is safe from. */
typedef enum {
  CKPT_CAPTURED = 1, /* Copied out of the program's memory. */
  CKPT_PROTECTED,    /* Every rank's part is stored, protected and committed. */
  CKPT_DRAINED       /* On backing storage. Without a buffer, CKPT_PROTECTED means this too. */
} ckpt_level_t;

/* A saved region, as ckpt_query describes it. `global` is an array's whole shape. `bytes`, `offset`
 * and `count` describe what the rank with the caller's number saved, and are 0 if there was no such
 * rank. */
typedef struct {
  int64_t version;
  size_t bytes;
  ckpt_type_t type;
  int ndims; /* 0 for CKPT_BYTES. */
  int ranks; /* How many ranks saved the version. */
  int64_t global[CKPT_MAX_DIMS];
  int64_t offset[CKPT_MAX_DIMS];
  int64_t count[CKPT_MAX_DIMS];
} ckpt_region_t;

/* Opening and closing */

/* Opens the checkpoint `name`, whose versions go to DESTINATION/name/, and sets `*ckpt`, to NULL on
 * failure. The destination comes from the job's "#BB checkpoint" directive, or else from
 * $CISTERN_CKPT_DIR. Only one job at a time may use that directory: the call waits for a job that
 * has ended and is still draining there, and fails with -EBUSY after 5 s if a running job has it
 * open. */
CKPT_API int ckpt_open(MPI_Comm comm, const char* name, ckpt_t** ckpt);

/* Like ckpt_open, with options such as "destination=DIR keep=3 arena=512MiB", which override the
 * directive. docs/libckpt.md lists them. */
CKPT_API int ckpt_open_with(MPI_Comm comm, const char* name, const char* options, ckpt_t** ckpt);

/* Waits until the newest save is CKPT_PROTECTED, and frees the handle whatever it returns. It does
 * not wait for the drain, but does return the error if the last drain to end has failed. Call it
 * before MPI_Finalize. */
CKPT_API int ckpt_close(ckpt_t* ckpt);

/* Local. Frees the handle without the other ranks, for a rank that is about to abort. It first
 * waits until this rank's part of a save in progress is captured and stored. */
CKPT_API void ckpt_abandon(ckpt_t* ckpt);

/* Local. Returns the message of the last call that failed in this thread. The string is valid until
 * another call fails in this thread. */
CKPT_API const char* ckpt_error(void);

/* Registering memory. These calls are local, but all ranks must register the same names. If a
 * registration fails, saves and restores fail too, until that name is registered again or
 * unprotected. */

/* Registers bytes that belong to this rank alone, so a restore needs the same number of ranks.
 * Nothing is copied yet: only the address is recorded, and it must stay valid while it is
 * registered. Registering a name again replaces the region, cheaply: do so when memory is swapped
 * or resized. `data` may be NULL if `bytes` is 0. */
CKPT_API int ckpt_protect(ckpt_t* ckpt, const char* name, void* data, size_t bytes);

/* Registers this rank's block of a row-major global array, which can be restored on any number of
 * ranks. In each of `ndims` dimensions, the array has `global` elements, and the block has `count`
 * of them from `offset`. Where ranks cover the same elements, a restore gives the lowest rank's. */
CKPT_API int ckpt_protect_array(ckpt_t* ckpt, const char* name, void* data, ckpt_type_t type,
                                int ndims, const int64_t* global, const int64_t* offset,
                                const int64_t* count);

/* Describes a registered array whose memory is larger than its block: `data` has `extent` elements
 * in each dimension, and the block starts at `start` in it. The rest, such as ghost cells, is
 * neither saved nor restored. The layout is kept if the name is registered again with the same
 * type, shape and block. Pass NULL for both `extent` and `start` to undo it. */
CKPT_API int ckpt_set_layout(ckpt_t* ckpt, const char* name, const int64_t* extent,
                             const int64_t* start);

/* Leaves a region out of later saves and restores. -ENOENT if it is not registered. */
CKPT_API int ckpt_unprotect(ckpt_t* ckpt, const char* name);

/* Restoring */

/* Fills the registered memory from the newest intact version, and stores its number in `*version`
 * unless that is NULL. The newest is the one that was committed last, and intact means that every
 * byte read passes its checksum. A damaged version is passed over, with a warning. It returns:
 *
 * - CKPT_NONE if there has never been a version. Neither the memory nor `*version` changes.
 * - -EINVAL if a size, shape or type differs from the saved one. That is checked before a version
 *   is read into memory.
 * - -EIO if versions exist but none is intact. The registered memory then holds nothing useful.
 * - -ETIMEDOUT, rather than an older version, if a node of the buffer does not answer. */
CKPT_API int ckpt_restore(ckpt_t* ckpt, int64_t* version);

/* Like ckpt_restore, but restores `version` and never falls back to another. -ENOENT if there is no
 * such version, and -EIO if it is damaged. */
CKPT_API int ckpt_restore_version(ckpt_t* ckpt, int64_t version);

/* Local. Describes the saved region `name`, so that memory can be allocated for it. CKPT_LATEST
 * means the version that ckpt_restore would try first, and gives CKPT_NONE if there has never been
 * one. -ENOENT if there is no such version or region. */
CKPT_API int ckpt_query(ckpt_t* ckpt, int64_t version, const char* name, ckpt_region_t* region);

/* Saving */

/* Copies the registered memory as `version`, which must not be negative, and returns once that is
 * CKPT_CAPTURED. The program may then change the memory.
 *
 * The version is stored in the background, so a failure to store it is returned by a later call.
 * Each save first waits for the previous one to be stored. If that one failed, it returns that
 * error and saves nothing.
 *
 * -EEXIST if this run has restored nothing and an earlier run saved `version` or a higher one,
 * unless the checkpoint was opened with fresh=yes. -ENOSPC if there is no room for the version. */
CKPT_API int ckpt_save(ckpt_t* ckpt, int64_t version);

/* Like ckpt_save, but returns without waiting for the copy, which a thread makes. Until
 * ckpt_wait(CKPT_CAPTURED) has returned, the version is not safe from a kill, and the registered
 * memory may be read but must not be changed or freed. */
CKPT_API int ckpt_save_deferred(ckpt_t* ckpt, int64_t version);

/* Waits until the newest save has reached `level`, or returns why it cannot. A wait for
 * CKPT_DRAINED has the version drained even if drain_every= would skip it. A wait for a lower level
 * also returns the error of a drain that has failed, once. */
CKPT_API int ckpt_wait(ckpt_t* ckpt, ckpt_level_t level);

/* Sets `*yes` to 1 if it is time to save, by the interval= or mtbf= setting, and otherwise to 0. */
CKPT_API int ckpt_should_save(ckpt_t* ckpt, int* yes);

/* Sets `*yes` to 1 if the program should save and exit, and otherwise to 0. It should if a rank has
 * had SIGTERM or SIGUSR1 (see signal=), or if the job's time limit could come before the next call
 * and a save are over. From the first call, those signals no longer end the process. Once the
 * answer is yes, it stays so. */
CKPT_API int ckpt_should_stop(ckpt_t* ckpt, int* yes);

/* File mode, for programs that write their own checkpoint files */

/* Begins a version, whose files the ranks then write at the paths that ckpt_path gives. Nothing is
 * saved until ckpt_end. */
CKPT_API int ckpt_begin_save(ckpt_t* ckpt, int64_t version);

/* Finds the newest version whose files all pass their checksums. It sets `*version`, or returns
 * CKPT_NONE, as ckpt_restore does. After CKPT_OK the ranks read the files at the paths that
 * ckpt_path gives, and then call ckpt_end. */
CKPT_API int ckpt_begin_restore(ckpt_t* ckpt, int64_t* version);

/* Local. Writes into `path`, which has room for `size` bytes, where to open the relative path
 * `file` in the version that was begun. The answer is the same on all ranks, so they may share a
 * file. "." names the version's own directory. In a save, parent directories are made as needed. In
 * a restore, -ENOENT if the version has no such file. -ERANGE if `size` is too small. */
CKPT_API int ckpt_path(ckpt_t* ckpt, const char* file, char* path, size_t size);

/* Ends the save or restore that was begun. Close the files first, and do not change them
 * afterwards. A saved version is then CKPT_CAPTURED. If any rank passes 0 for `valid`, all get
 * -ECANCELED: a save is thrown away or, after a restore, the next ckpt_begin_restore finds the
 * version before. */
CKPT_API int ckpt_end(ckpt_t* ckpt, int valid);

/* Staging. These calls are local, and a transfer may outlive its ckpt_t. */

/* These start to copy a file, or a directory's contents, into or out of the buffer, as the
 * directives of the same names do. Pass `*transfer` to ckpt_transfer_wait in the end. A path in the
 * buffer is one under $BB_JOB, or relative to it. Without a buffer both are ordinary paths. */
CKPT_API int ckpt_stage_in(ckpt_t* ckpt, const char* source, const char* destination,
                           ckpt_transfer_t** transfer);
CKPT_API int ckpt_stage_out(ckpt_t* ckpt, const char* source, const char* destination,
                            ckpt_transfer_t** transfer);

/* Checks a transfer without waiting for it or freeing it. While it runs, sets `*done` to 0 and
 * returns CKPT_OK. Once it has ended, sets `*done` to 1 and returns its result. */
CKPT_API int ckpt_transfer_test(ckpt_transfer_t* transfer, int* done);

/* Waits for the transfer to end, frees it, and returns its result. */
CKPT_API int ckpt_transfer_wait(ckpt_transfer_t* transfer);

/* Only the Fortran module calls these two. The first records that registering `name` has failed.
 * The second is ckpt_open_with for a Fortran communicator. */
CKPT_API int ckpt_refuse_fortran(ckpt_t* ckpt, const char* name, const char* why);
CKPT_API int ckpt_open_fortran(MPI_Fint comm, const char* name, const char* options, ckpt_t** ckpt);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
