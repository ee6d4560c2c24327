/* CachedAttention as the kernels of both back ends see it. */
#pragma once

#include "kernels/core/dtype.h"

enum { CACHED_ATTENTION_MAX_HEAD_SIZE = 256 };

/* Where an item's heads lie, one after another, in the tensor that holds them. In elements. */
typedef struct HeadsPlace {
    int64_t stride, offset;
} HeadsPlace;

typedef struct CachedAttention {
    DType dtype;
    int batch, heads, key_heads, head_size, capacity;
    HeadsPlace q, k, v;
    int64_t bias_item_stride, bias_head_stride; /* 0 where it broadcasts */
    float scale;
    float unseeing; /* the result of a query that sees no key: 0 or NaN */
} CachedAttention;

typedef struct CachedTensors {
    const void *q, *k, *v;
    const float *bias; /* may be NULL */
    void *keys, *values;
    const int64_t *length;
    void *y;
} CachedTensors;
