/* A flash attention problem as its kernels see it. For C and CUDA C++. No size is 0. */
#pragma once

#include "kernels/core/dtype.h"

/* In elements; those of a row are adjacent. An axis that broadcasts has the stride 0. */
typedef struct HeadStrides {
    int64_t item, head, row;
} HeadStrides;

typedef struct Flash {
    DType dtype;
    DType bias_dtype; /* `dtype` or its widening; DTYPE_NONE with no bias */
    int64_t batch, heads, key_heads, queries, keys, head_size, value_size;
    int64_t bias_items, bias_heads, bias_rows; /* each is 1 where the bias broadcasts */
    HeadStrides q, k, v, y, bias;              /* a gradient lies as its tensor does */
    int64_t diagonal;                          /* query i sees the keys up to i + diagonal */
    double scale;
    double softcap; /* 0 for none */
} Flash;

/* `lse` is each row's log-sum-exp, [batch, heads, queries] in the widened type. A row that sees no
 * key has plus infinity there, which makes each of its weights exp(score - lse) zero. */
typedef struct FlashTensors {
    const void *q, *k, *v, *bias;
    /* With FP8 operands only: FP32 on the device, by which the scores are multiplied too. */
    const float *factor;
    void *y, *lse; /* the backward pass only reads them */
    const void *dy;
    void *dq, *dk, *dv, *dbias; /* NULL where not wanted */
} FlashTensors;
