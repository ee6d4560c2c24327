/* A rotary embedding as its kernels see it. For C and CUDA C++. */
#pragma once

#include "kernels/core/dtype.h"

/* X is `rows` heads, one after another. The caches have `cache_rows` rows of `pairs` numbers. */
typedef struct Rotary {
    DType dtype;
    int64_t rows, head_size, pairs, cache_rows;
    int64_t length, rows_per_item, rows_per_token;
    int64_t item_tokens; /* `length`, or 0 when one item's positions serve the whole batch */
    /* Pair i is the elements i * pair_step and i * pair_step + partner. */
    int64_t pair_step, partner;
    int sign; /* of the angles: -1 turns back */
} Rotary;

#ifdef __CUDACC__
__device__
#endif
    /* A row's index in position_ids, or without them in the caches. */
    static inline int64_t
    rotary_token(const Rotary *rotary, int64_t row) {
    return row / rotary->rows_per_item * rotary->item_tokens +
           row / rotary->rows_per_token % rotary->length;
}
