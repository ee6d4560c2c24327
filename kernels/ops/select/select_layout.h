/* Order and Cumulate as the kernels of both back ends see them. */
#pragma once

#include "kernels/ops/index/rows_layout.h"

/* For each of `rows` rows of `length` numbers, the positions of the first `k` in sorted order. */
typedef struct OrderLayout {
    int64_t rows, length, k;
    int bits;          /* of an element */
    bool is_signed;    /* an integer type with a sign */
    uint64_t infinity; /* its bits in a floating type; else 0 */
    bool descending;
} OrderLayout;

static inline BOTH_BACK_ENDS uint64_t order_load(int bits, const void *x, int64_t at) {
    if (bits == 8)
        return ((const uint8_t *)x)[at];
    if (bits == 16)
        return ((const uint16_t *)x)[at];
    return bits == 32 ? ((const uint32_t *)x)[at] : ((const uint64_t *)x)[at];
}

/* A number of layout->bits bits that ascends in the wanted order. The two zeros are equal, and so
 * are all NaNs, which are larger than anything else. */
static inline BOTH_BACK_ENDS uint64_t order_key(const OrderLayout *layout, const void *x,
                                                int64_t at) {
    uint64_t sign = (uint64_t)1 << (layout->bits - 1), all = sign | (sign - 1);
    uint64_t key = order_load(layout->bits, x, at), magnitude = key & (sign - 1);
    if (layout->is_signed)
        key ^= sign;
    else if (layout->infinity && magnitude > layout->infinity)
        key = all;
    else if (layout->infinity)
        key = key & sign ? sign - magnitude : sign + magnitude;
    return layout->descending ? all - key : key;
}

/* Running sums or products along the middle axis of [outer, length, inner]. */
typedef struct CumulateLayout {
    int64_t outer, length, inner;
    DType dtype; /* FP32 and FP64 accumulate in FP64; INT64 and UINT64 wrap */
    bool multiplies, exclusive, reverse;
} CumulateLayout;

/* Where step `step` of a line lies; there are outer * inner lines. */
static inline BOTH_BACK_ENDS int64_t cumulate_place(const CumulateLayout *layout, int64_t line,
                                                    int64_t step) {
    int64_t position = layout->reverse ? layout->length - 1 - step : step;
    return (line / layout->inner * layout->length + position) * layout->inner +
           line % layout->inner;
}
