// Tells Cistern's mounts from other file systems, wherever they are mounted.
#pragma once

#include <stdbool.h>
#include <stdint.h>

/// True if the file system with the device number 0:`minor` is a buffer or a dataset. The answer is
/// remembered, so it may be wrong for a number that has been reused. That costs only speed, or an
/// ioctl that the other file system refuses.
bool is_cistern(uint32_t minor);
