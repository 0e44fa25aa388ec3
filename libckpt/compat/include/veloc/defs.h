/* The constants of veloc.h. */
#ifndef VELOC_DEFS_H
#define VELOC_DEFS_H

/* NOLINTBEGIN(modernize-*): this is C. */

#define VELOC_SUCCESS (0)
#define VELOC_FAILURE (-1)

/* The size in bytes of the array that VELOC_Route_file needs for its answer. */
#define VELOC_MAX_NAME (1024)

/* Which regions a selective call takes: all, those that it lists, or the others. */
#define VELOC_CKPT_ALL (0)
#define VELOC_CKPT_SOME (1)
#define VELOC_CKPT_REST (2)
#define VELOC_RECOVER_ALL (0)
#define VELOC_RECOVER_SOME (1)
#define VELOC_RECOVER_REST (2)

/* Defined for compatibility. No call of the C API takes it. */
#define VELOC_OBSERVE_CKPT_END (0)

/* NOLINTEND(modernize-*) */

#endif
