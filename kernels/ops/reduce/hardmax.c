/* Hardmax: ArgMax's answer as a mask. */
#include <math.h>
#include <stdlib.h>

#include "kernels/core/util.h"
#include "kernels/ops/reduce/axes.h"

enum { LONGEST_CONSTANT = 1 << 16 };

/* A constant of that shape which counts up from 0 by `step`. */
static const Value *build_steps(Builder *builder, Shape shape, int64_t step) {
    int64_t count = shape_count(&shape);
    int64_t *numbers = calloc((size_t)count, sizeof *numbers);
    for (int64_t i = 0; numbers && i < count; i++)
        numbers[i] = i * step;
    builder_has(builder, numbers);
    const Value *steps = build_constant(builder, DTYPE_INT64, &shape, numbers);
    free(numbers);
    return steps;
}

/* 0, 1, ... as a list. A long one is the sum of a column and a row, so that plans stay small. */
static const Value *build_positions(Builder *builder, int64_t count) {
    if (count <= LONGEST_CONSTANT)
        return build_steps(builder, SHAPE(count), 1);
    int64_t columns = (int64_t)sqrt((double)count), rows = divide_up(count, columns);
    const Value *firsts = build_steps(builder, SHAPE(rows, 1), columns);
    const Value *grid = BUILD(builder, "Add", firsts, build_steps(builder, SHAPE(columns), 1));
    return build_slice(builder, build_reshape(builder, grid, SHAPE(rows * columns)), 0, 0, count,
                       1);
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Axes axes;
    TRY(axes_from_attribute(node, &axes, error));
    return op_infer_same(node, outputs, error);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[0];
    results[0] = x;
    if (shape_count(&x->shape) == 0)
        return true;
    Axes axes = axes_of_attribute(node);
    Shape along = x->shape;
    for (int axis = 0; axis < along.rank; axis++)
        along.dims[axis] = axis == axes.list[0] ? along.dims[axis] : 1;
    const Value *positions =
        build_reshape(builder, build_positions(builder, shape_count(&along)), along);
    const Value *wide = build_cast(builder, x, dtype_widened(x->dtype));
    const Value *first = axes_reduce(builder, wide, "argmax", &axes);
    results[0] = build_cast(builder, BUILD(builder, "Equal", positions, first), x->dtype);
    return true;
}

static const Op hardmax_op = {
    .name = "Hardmax",
    .summary = "1 at the first largest element along an axis, and 0 elsewhere.",
    .example = "{\"inputs\": {\"input\": [[1, 3, 2], [4, 4, 0]]}, \"attributes\": {\"axis\": -1}}",
    .inputs = PORTS({"input", NULL, TYPES_FLOAT, 1}),
    .outputs = PORTS({"output", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES({"axis", "dim", ATTRIBUTE_INT, .integer = -1}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(hardmax_op);
