/* Sets of axes, and reductions over them, for ops that expand into the internal `Reduce`. */
#pragma once

#include "kernels/core/builder.h"

/* Ascending, and each at least 0. */
typedef struct Axes {
    int count;
    int64_t list[SHAPE_MAX_RANK];
} Axes;

/* The AttributeSpec that every reducing op shares. */
#define AXES_KEEPDIMS                                                                        \
    {                                                                                        \
        "keepdims", "keepdim", ATTRIBUTE_FLAG,                                               \
            .integer = 1,                                                                    \
            .warning =                                                                       \
                "keepdims defaults to 1, as in ONNX, where PyTorch drops the reduced axes; " \
                "give keepdims to choose"                                                    \
    }

/* The axes in [first, end). */
Axes axes_range(int first, int end);

bool axes_contain(const Axes *axes, int64_t axis);

/* Those of `axes` that are not among `removed`. */
Axes axes_without(const Axes *axes, const Axes *removed);

/* The one axis in a node's `axis` attribute, which counts within its first input. */
Status axes_from_attribute(const Node *node, Axes *axes, Error *error);

/* The same for a node that has passed its `infer`. */
Axes axes_of_attribute(const Node *node);

/* How many elements a reduction of `shape` gathers into each result. */
int64_t axes_span(const Axes *axes, const Shape *shape);

/* What is left of `shape`: the axes shrink to size 1 if `keep`, and else vanish. */
Shape axes_reduced_shape(const Axes *axes, Shape shape, bool keep);

/* Reduces in x's own type, by one of Reduce's kinds, and keeps the axes with size 1. With no axes
 * it returns x. */
const Value *axes_reduce(Builder *builder, const Value *x, const char *kind, const Axes *axes);

/* The same for the mean. An integer mean is truncated. */
const Value *axes_mean(Builder *builder, const Value *x, const Axes *axes);
