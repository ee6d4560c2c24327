/* What the norms share: a mean and a variance that stay accurate far from zero, and epsilon. */
#pragma once

#include "kernels/ops/reduce/axes.h"

typedef struct Moments {
    const Value *centred; /* the input less its mean */
    const Value *mean;
    const Value *variance; /* of the population */
} Moments;

/* The moments of x over `axes`, which they keep with size 1, worked out in `dtype`. */
Moments moments_build(Builder *builder, const Value *x, DType dtype, const Axes *axes);

/* The AttributeSpec that the two functions below read. */
#define MOMENTS_EPSILON \
    { "epsilon", "eps", ATTRIBUTE_REAL, .real = 1e-5 }

Status moments_check_epsilon(const Node *node, Error *error);

/* 1 / sqrt(variance + epsilon). */
const Value *moments_inverse_deviation(Builder *builder, const Node *node, const Value *variance);
