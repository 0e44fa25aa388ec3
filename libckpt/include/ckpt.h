/* libckpt: checkpoints for MPI programs, at the speed of a memory copy.
 *
 * Register memory with ckpt_protect or ckpt_protect_array, try ckpt_restore, and call ckpt_save now
 * and then. A save returns once the memory has been copied; from then on it is stored and drained
 * to backing storage whether or not the program lives.
 *
 * Calls return CKPT_OK or a negative errno value, and ckpt_error says why in words. Open, restore,
 * save, wait and close are collective, and every rank gets the same result. A handle is for one
 * thread at a time.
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
/* From ckpt_restore: there has never been a version. */
#define CKPT_NONE 1

#define CKPT_MAX_DIMS 16

typedef struct ckpt ckpt_t;

typedef enum {
  CKPT_INT8 = 1,
  CKPT_INT16,
  CKPT_INT32,
  CKPT_INT64,
  CKPT_UINT8,
  CKPT_UINT16,
  CKPT_UINT32,
  CKPT_UINT64,
  CKPT_FLOAT32,
  CKPT_FLOAT64
} ckpt_type_t;

typedef enum {
  CKPT_CAPTURED = 1, /* Copied out of the program's memory. */
  CKPT_PROTECTED,    /* Every rank's part is on the buffer's devices, and committed. */
  CKPT_DRAINED       /* On backing storage. */
} ckpt_level_t;

/* Opens the checkpoint `name`, whose versions go to DESTINATION/name/. The destination comes from
 * the job's "#BB checkpoint" directive, or else from $CISTERN_CKPT_DIR. */
CKPT_API int ckpt_open(MPI_Comm comm, const char* name, ckpt_t** ckpt);

/* Likewise, with options such as "destination=DIR keep=3 fresh=yes", which override the directive.
 * fresh=yes lets a program that restored nothing save at or below an existing version. */
CKPT_API int ckpt_open_with(MPI_Comm comm, const char* name, const char* options, ckpt_t** ckpt);

/* Registers bytes that are this rank's own. Only the address is recorded. Registering a name again
 * replaces it, cheaply: do so when buffers are swapped or resized. `data` may be NULL when empty.
 * All ranks register the same names. */
CKPT_API int ckpt_protect(ckpt_t* ckpt, const char* name, void* data, size_t bytes);

/* Registers this rank's block of a row-major global array: `count` elements from `offset` in each
 * of `ndims` dimensions. Where ranks cover the same elements, the lowest rank's are saved. */
CKPT_API int ckpt_protect_array(ckpt_t* ckpt, const char* name, void* data, ckpt_type_t type,
                                int ndims, const int64_t* global, const int64_t* offset,
                                const int64_t* count);

CKPT_API int ckpt_unprotect(ckpt_t* ckpt, const char* name);

/* Fills the registered memory from the newest intact version, and stores its number in `*version`
 * unless that is NULL. CKPT_NONE changes neither. A size, shape or type that differs from the saved
 * one is an error before any memory changes. If versions exist but none is intact, that is an
 * error too, after which the registered memory holds nothing useful. */
CKPT_API int ckpt_restore(ckpt_t* ckpt, int64_t* version);

/* Captures the registered memory as `version`, which is not negative. It first waits for the save
 * before it to be stored, and returns that one's error if it could not be. */
CKPT_API int ckpt_save(ckpt_t* ckpt, int64_t version);

/* Waits until the newest save has reached `level`. */
CKPT_API int ckpt_wait(ckpt_t* ckpt, ckpt_level_t level);

/* Waits for CKPT_PROTECTED but not for the drain, and frees the handle whatever it returns. Call it
 * before MPI_Finalize. */
CKPT_API int ckpt_close(ckpt_t* ckpt);

/* This thread's last failure, in words. It lasts until the next one. */
CKPT_API const char* ckpt_error(void);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
