// Sends the reads and writes of C's streams through try_transfer().
//
// glibc's streams make their system calls by internal names, which a preloaded library cannot
// replace. But they reach those through tables of functions, which glibc exports. Changing two
// entries there leaves every FILE as it is, with its buffering, its locks and its descriptor.
#pragma once

/// Call it once, when the library is loaded. If the tables cannot be changed, streams go on using
/// the kernel.
void intercept_streams(void);
