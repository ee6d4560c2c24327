/* ConvolveBytes (bytes.h) as its kernels see it. CUDA C++ also includes this. */
#pragma once

#include "kernels/ops/epilogue_layout.h"
#include "kernels/ops/window/geometry.h"

enum { BYTES_X, BYTES_W, BYTES_BIAS, BYTES_RESIDUAL, BYTES_SCALES, BYTES_SUMS };

/* The GPU's kernel reads channels in runs of one of these lengths, and writes filters in the
 * longer. */
enum { BYTES_SHORT_RUN = 4, BYTES_RUN = 16 };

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
