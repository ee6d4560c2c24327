/* Spreads long work on the host over threads, which live for one call and have stacks of 2 MiB. */
#pragma once

#include <stdint.h>

#include "kernels/core/error.h"

/* `worker` is below the call's `workers`, and belongs to one thread: it can index scratch memory.
 */
typedef Status ParallelWork(void *context, int worker, int64_t item);

/* Does items 0 to count - 1 on up to `workers` threads, the caller's among them, and waits. After
 * a failure no further item is begun, and the first failure's status comes back. */
Status parallel_for(int workers, int64_t count, ParallelWork *work, void *context);
