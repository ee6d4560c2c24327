/* What every norm is: (x - mean) / sqrt(variance + epsilon) * scale + bias, and its gradient. */
#pragma once

#include "kernels/ops/norm/moments.h"

/* The first inputs of every norm. */
enum { NORM_X, NORM_SCALE, NORM_BIAS };

/* The AttributeSpec that norm_check_epsilon and norm_inverse_deviation read. */
#define NORM_EPSILON \
    { "epsilon", "eps", ATTRIBUTE_REAL, .real = 1e-5 }

/* The values are the node's inputs, reshaped so that the others broadcast against x. */
typedef struct Norm {
    const Node *node;
    const Value *x;
    const Value *scale; /* may be NULL, as may the bias */
    const Value *bias;
    Axes axes;   /* that the moments are taken over */
    Axes shared; /* those of them along which neither scale nor bias can change */
    Moments moments;
} Norm;

Status norm_check_epsilon(const Node *node, Error *error);

/* Checks that an input, if it is given, has one number for each channel. */
Status norm_check_channels(const Node *node, int input, int64_t channels, Error *error);

/* NULL for an input that was left out. */
const Value *norm_reshape_input(Builder *builder, const Node *node, int input, Shape shape);

/* 1 / sqrt(variance + epsilon). */
const Value *norm_inverse_deviation(Builder *builder, const Norm *norm);

/* The node's first output. `inverse` is the inverse deviation. */
const Value *norm_result(Builder *builder, const Norm *norm, const Value *inverse);

/* Gradients at a norm's mean and variance, in their type and shape. NULL stands for zero. */
typedef struct MomentGrads {
    const Value *mean;
    const Value *variance;
} MomentGrads;

/* Sets the wanted gradients of X, the scale and the bias, where the moments are X's own. `extra`
 * is what reaches the moments through outputs other than the first. */
void norm_gradient(Builder *builder, const Norm *norm, MomentGrads extra, const Backward *backward);

/* The same where the moments were given and all axes are shared. Returns the moments' gradients. */
MomentGrads norm_gradient_given(Builder *builder, const Norm *norm, const Backward *backward);

/* Sets an input's gradient, if it is wanted, from one that has a wider type or another shape. */
void norm_set_gradient(Builder *builder, const Node *node, const Backward *backward, int input,
                       const Value *gradient);

static inline const Value *norm_times(Builder *builder, const Value *value, double factor) {
    return BUILD(builder, "Mul", value, build_scalar(builder, value->dtype, factor));
}
