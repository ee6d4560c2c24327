/* Sets of axes, and reductions over them. */
#include "kernels/ops/reduce/axes.h"

Axes axes_range(int first, int end) {
    Axes axes = {0};
    for (int axis = first; axis < end; axis++)
        axes.list[axes.count++] = axis;
    return axes;
}

bool axes_contain(const Axes *axes, int64_t axis) {
    for (int i = 0; i < axes->count; i++)
        if (axes->list[i] == axis)
            return true;
    return false;
}

Axes axes_without(const Axes *axes, const Axes *removed) {
    Axes rest = {0};
    for (int i = 0; i < axes->count; i++)
        if (!axes_contain(removed, axes->list[i]))
            rest.list[rest.count++] = axes->list[i];
    return rest;
}

Status axes_from_attribute(const Node *node, Axes *axes, Error *error) {
    int rank = node->inputs[0]->shape.rank;
    int axis = 0;
    TRY(shape_axis(node_int(node, "axis"), rank, "attributes.axis", &axis, error));
    *axes = axes_range(axis, axis + 1);
    return STATUS_OK;
}

Axes axes_of_attribute(const Node *node) {
    Axes axes = {0};
    Error unused;
    axes_from_attribute(node, &axes, &unused);
    return axes;
}

int64_t axes_span(const Axes *axes, const Shape *shape) {
    int64_t span = 1;
    for (int i = 0; i < axes->count; i++)
        span *= shape->dims[axes->list[i]];
    return span;
}

Shape axes_reduced_shape(const Axes *axes, Shape shape, bool keep) {
    for (int i = axes->count - 1; i >= 0; i--) {
        if (keep)
            shape.dims[axes->list[i]] = 1;
        else
            shape_remove(&shape, (int)axes->list[i]);
    }
    return shape;
}

const Value *axes_reduce(Builder *builder, const Value *x, const char *kind, const Axes *axes) {
    if (axes->count == 0)
        return x;
    return BUILD_WITH(builder, "Reduce", INPUTS(x), SET_CHOICE("kind", kind),
                      SET_INTS("axes", axes->count, axes->list));
}

const Value *axes_mean(Builder *builder, const Value *x, const Axes *axes) {
    const Value *sum = axes_reduce(builder, x, "sum", axes);
    int64_t span = axes_span(axes, &x->shape);
    /* The mean of nothing is NaN, or 0 in a type that has no NaN. */
    if (span == 0 && dtype_in(x->dtype, TYPES_INTEGER))
        return sum;
    /* Dividing, unlike multiplying by a rounded reciprocal, leaves an exact mean exact. */
    return BUILD(builder, "Div", sum, build_scalar(builder, x->dtype, (double)span));
}
