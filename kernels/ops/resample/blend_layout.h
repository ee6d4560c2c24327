/* Blend as its kernels see it: y[o, m, i] = the sum over t of weights[m, t] * x[o, sources[m, t],
 * i]. The weights, and the sums, have x's widened type. */
#pragma once

#include "kernels/ops/index/rows_layout.h"

typedef struct BlendLayout {
    int64_t outer, size, inner; /* of x */
    int64_t results, taps;
    DType from, to;
} BlendLayout;

typedef struct BlendPlace {
    int64_t line; /* in x, of x[o, 0, i] */
    int64_t taps; /* in the tables, of row m */
} BlendPlace;

/* `row` is o * results + m, and `block` is o. */
static inline BOTH_BACK_ENDS BlendPlace blend_place(const BlendLayout *layout, int64_t element,
                                                    int64_t row, int64_t block) {
    BlendPlace place = {(block * layout->size - row) * layout->inner + element,
                        (row - block * layout->results) * layout->taps};
    return place;
}
