/* Lists of axes, as the shape ops take them. */
#pragma once

#include "kernels/core/shape.h"

/* Turns each axis in [-rank, rank) into [0, rank), in place, and refuses one that repeats. Sets
 * `listed`, by axis, unless it is NULL. */
Status axes_resolve(int64_t *axes, int count, int rank, const char *field, bool *listed,
                    Error *error);

/* An axis of one request's tensor, as an axis of the batch. */
static inline int64_t axis_in_batch(int64_t axis) {
    return axis < 0 ? axis : axis + 1;
}

/* An axis that `infer` has accepted, counted from the front. */
static inline int axis_from_front(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}
