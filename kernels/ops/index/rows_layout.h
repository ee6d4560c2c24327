/* CheckIndex and LastWriter as the kernels of both back ends see them. */
#pragma once

#include "kernels/core/dtype.h"

#ifdef __CUDACC__
#define BOTH_BACK_ENDS __host__ __device__
#else
#define BOTH_BACK_ENDS
#endif

/* Indices lie in [lowest, size); a negative one counts from `size`. */
typedef struct IndexCheck {
    int64_t count, lowest, size;
    DType dtype;
} IndexCheck;

/* Reads entry `at`, and says whether it fits. `position` is 0 when it does not. */
static inline BOTH_BACK_ENDS bool index_check_one(const IndexCheck *check, const void *indices,
                                                  int64_t at, int64_t *index, int64_t *position) {
    *index = check->dtype == DTYPE_INT64 ? ((const int64_t *)indices)[at]
                                         : ((const int32_t *)indices)[at];
    bool fits = *index >= check->lowest && *index < check->size;
    *position = fits ? *index + (*index < 0 ? check->size : 0) : 0;
    return fits;
}

/* Each of `lists` lists names the rows, below `size`, that its `writes` writes go to. */
typedef struct WriterLayout {
    int64_t lists, writes, size;
} WriterLayout;
