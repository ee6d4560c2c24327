/* A Gather as its kernels see it: output[r, o, i] = data[r, o, indices[r, i]], each a run of bytes.
 * Every request r has indices of its own, and either data of its own or the same as the others. */
#pragma once

#include "kernels/core/dtype.h"

typedef struct GatherLayout {
    int64_t requests, outer, index_count;
    int64_t axis_size; /* indices lie in [-axis_size, axis_size) */
    int64_t run_bytes;
    bool shared_data;
    DType index_type;
} GatherLayout;
