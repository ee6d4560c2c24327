/* A pool's problem as both back ends see it. CUDA C++ also includes this. */
#pragma once

#include "kernels/core/dtype.h"
#include "kernels/ops/window/geometry.h"

typedef enum PoolKind {
    POOL_MAX,
    POOL_AVERAGE,        /* divides by the taps on the input */
    POOL_AVERAGE_PADDED, /* divides by the taps on the input or its padding */
} PoolKind;

/* The window always has channels last: with channels first, each is an image of one channel.
 * A window that holds only padding has an average of 0, the type's lowest value as its maximum,
 * and index -1. */
typedef struct Pooling {
    Window window;
    PoolKind kind;
    DType dtype;
    bool column_major; /* indices count the first spatial axis fastest */
    /* Window i of n, on an axis of size m, is from floor(i m / n) up to ceil((i + 1) m / n). */
    bool adaptive;
    int64_t request_inputs; /* backward, indices start again after this many elements of X */
} Pooling;

static inline int64_t pooling_inputs(const Pooling *pooling) {
    return pooling->window.batch * window_inputs(&pooling->window) * pooling->window.channels;
}

static inline int64_t pooling_outputs(const Pooling *pooling) {
    return pooling->window.batch * window_outputs(&pooling->window) * pooling->window.channels;
}
