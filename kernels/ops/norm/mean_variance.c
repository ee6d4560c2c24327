/* MeanVarianceNormalization. */
#include <string.h>

#include "kernels/ops/norm/moments.h"
#include "kernels/ops/shape/axes.h"
#include "kernels/ops/single.h"

static const double EPSILON = 1e-9; /* ONNX adds it to the deviation, not to the variance */

/* As in ReduceMean, an empty list means every axis. */
static Status read_axes(const Node *node, Axes *axes, Error *error) {
    const Attribute *given = node_attribute(node, "axes");
    int rank = node->inputs[0]->shape.rank;
    if (given->count > rank)
        return INVALID(error, "attributes.axes", "axes has %d entries, but X has only %d axes",
                       given->count, rank);
    Axes listed = {3, {0, 2, 3}};
    if (given->given)
        listed.count = given->count;
    if (given->count > 0)
        memcpy(listed.list, given->integers, (size_t)given->count * sizeof *listed.list);
    bool chosen[SHAPE_MAX_RANK] = {0};
    TRY(axes_resolve(listed.list, listed.count, rank, "attributes.axes", chosen, error));
    *axes = (Axes){0};
    for (int axis = 0; axis < rank; axis++)
        if (chosen[axis] || listed.count == 0)
            axes->list[axes->count++] = axis;
    return STATUS_OK;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Axes axes;
    TRY(read_axes(node, &axes, error));
    return op_infer_same(node, outputs, error);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[0];
    Axes axes = {0};
    Error unused;
    read_axes(node, &axes, &unused);
    Moments moments = moments_build(builder, x, dtype_widened(x->dtype), &axes);
    const Value *deviation =
        single_apply(builder, "Add", BUILD(builder, "NormRoot", moments.variance), EPSILON);
    results[0] = build_cast(builder, BUILD(builder, "Div", moments.centred, deviation), x->dtype);
    return true;
}

static const Op mean_variance_op = {
    .name = "MeanVarianceNormalization",
    .summary = "Subtracts the mean over some axes, and divides by the standard deviation.",
    .example = "{\"inputs\": {\"X\": [[1, 2, 6], [4, 0, 5]]}, \"attributes\": {\"axes\": [1]}}",
    .inputs = PORTS({"X", .types = TYPES_FLOAT, .group = 1}),
    .outputs = PORTS({"Y", .types = TYPES_FLOAT, .group = 1}),
    .attributes = ATTRIBUTES({"axes", "dim", ATTRIBUTE_INTS}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(mean_variance_op);
