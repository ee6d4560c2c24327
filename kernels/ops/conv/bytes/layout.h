/* ConvolveBytes (bytes.h) as its kernels see it. CUDA C++ also includes this. */
#pragma once

#include "kernels/ops/epilogue_layout.h"
#include "kernels/ops/window/geometry.h"

enum { BYTES_X, BYTES_W, BYTES_BIAS, BYTES_RESIDUAL, BYTES_SCALES, BYTES_SUMS };

/* Channels and filters come in multiples of this. */
enum { BYTES_RUN = 16 };

/* How a tensor holds numbers: floats as they are, and bytes as (byte - zero_point) * scale. */
typedef struct Coding {
    DType dtype; /* DTYPE_NONE for a tensor that is left out */
    float scale;
    int zero_point;
} Coding;

typedef struct ByteConv {
    Window window;
    int64_t filters;
    Coding x, residual, y; /* X's scale is part of the filters' */
    Activation activation;
} ByteConv;

/* The result is a matrix of pixels by filters, each a sum of so many terms. */
WINDOW_INLINE int64_t byte_conv_pixels(const ByteConv *conv) {
    return conv->window.batch * window_outputs(&conv->window);
}

WINDOW_INLINE int64_t byte_conv_terms(const ByteConv *conv) {
    return conv->window.channels * window_taps(&conv->window);
}

/* UnfoldRows (unfold.c): for each of a row's `windows`, the `width` bytes from its first tap on. */
typedef struct Unfolding {
    int64_t rows, row_bytes;
    int64_t windows, width;
    int64_t step, before; /* in bytes: from a window to the next, and of padding at a row's start */
    int64_t zero_point;   /* what lies beyond a row's ends */
} Unfolding;

WINDOW_INLINE uint8_t unfolding_byte(const Unfolding *unfolding, const uint8_t *row, int at) {
    return (unsigned)at < (unsigned)unfolding->row_bytes ? row[at] : (uint8_t)unfolding->zero_point;
}
