/* ConvolveBytes: a whole quantised layer in one step, so that only bytes pass between layers.
 *
 *     Y = activation(scales * conv(X - zero_point, W) + bias + residual)
 *
 * X is INT8 or UINT8, W is INT8, and both have their channels last. The sums are exact. The
 * residual and Y are bytes, BF16 or FP32. Only the optimiser makes it. */
#pragma once

#include "kernels/core/builder.h"
#include "kernels/core/candidate.h"
#include "kernels/ops/conv/bytes/layout.h"

extern const Op convolve_bytes_op;

/* Values of the graph being built, laid out as the Conv has them. */
typedef struct ByteLayer {
    const Value *x, *w;
    const Value *scales;          /* FP32: one, or one for each filter */
    const Value *bias, *residual; /* NULL where there is none */
    Coding x_coding, residual_coding, y_coding;
    const char *activation; /* "none", "Relu" or "Silu" */
} ByteLayer;

/* Whether a Conv's geometry is one that it takes. */
bool byte_conv_fits(const Node *conv);

/* Adds it for a Conv that fits, with the layouts and padding that it needs. */
const Value *byte_conv_build(Builder *builder, const Node *node, const ByteLayer *layer);

/* A Candidate's `prepare`, which makes the state a ByteConv at the start of `state_bytes`. */
Status byte_conv_prepare(const Problem *problem, size_t state_bytes, Kernel *kernel, Error *error);

extern const Op unfold_rows_op;
Unfolding unfolding_of(const Node *node);
