/* A ScatterAdd as its kernels see it: output[r, o, indices[r, i], c] += updates[r, o, i, c]. */
#pragma once

#include "kernels/core/dtype.h"

typedef struct ScatterLayout {
    int64_t requests, outer, index_count, inner;
    int64_t axis_size; /* indices lie in [-axis_size, axis_size) */
    DType dtype, index_type;
} ScatterLayout;
