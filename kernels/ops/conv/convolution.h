/* A convolution's problem as every candidate sees it. CUDA C++ also includes this. */
#pragma once

#include "kernels/core/dtype.h"
#include "kernels/ops/epilogue_layout.h"
#include "kernels/ops/window/geometry.h"

/* Which of the three tensors is computed. Going backward, Y stands for the gradient at it. */
typedef enum ConvDirection { CONV_FORWARD, CONV_BACKWARD_DATA, CONV_BACKWARD_FILTER } ConvDirection;

/* X, W and Y have one layout: with channels last, W is [filters, kernel, channels]. */
typedef struct Convolution {
    Window window;
    DType dtype; /* of X and W: a floating type, or INT8 or FP8E4M3 when they are quantised */
    DType output_dtype; /* of Y: `dtype`, or FP32 where that is narrower; never a quantised type */
    bool tf32;          /* FP32 operands are rounded to TF32 */
    int64_t groups;
    int64_t filters;        /* Y's channels */
    int64_t group_channels; /* of X, that one filter reads */
    int64_t group_filters;
    Layout x, w, y;
    Epilogue epilogue; /* which every candidate must apply */
    ConvDirection direction;
} Convolution;

static inline int64_t convolution_outputs(const Convolution *conv) {
    return conv->window.batch * conv->y.item;
}
