/* A mean and a variance that stay accurate far from zero. */
#pragma once

#include "kernels/ops/reduce/axes.h"

/* A rounded mean can be off by as much as the spread, so `drift` holds what it misses. */
typedef struct Moments {
    const Value *centred;  /* the input less its mean */
    const Value *mean;     /* NULL for moments about zero */
    const Value *drift;    /* NULL where the mean needs none */
    const Value *variance; /* of the population */
} Moments;

/* The moments of x over `axes`, which they keep with size 1, worked out in `dtype`. They are parts
 * that fuse, so a row that fits a GPU's registers is read once, and any other once for each sum. */
Moments moments_build(Builder *builder, const Value *x, DType dtype, const Axes *axes);

/* The same, but by a Statistics step where that saves passes over memory. */
Moments moments_build_in_one_pass(Builder *builder, const Value *x, DType dtype, const Axes *axes);

/* The same with the mean taken as zero. */
Moments moments_about_zero(Builder *builder, const Value *x, DType dtype, const Axes *axes);

/* x, in the moments' type, less the mean. */
const Value *moments_centre(Builder *builder, const Moments *moments, const Value *x);

/* The mean with its drift. */
const Value *moments_mean(Builder *builder, const Moments *moments);
