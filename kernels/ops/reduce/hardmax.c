/* Hardmax: ArgMax's answer as a mask. */
#include "kernels/ops/index/positions.h"
#include "kernels/ops/reduce/axes.h"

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
    const Value *positions = build_positions_along(builder, &x->shape, (int)axes.list[0], 1);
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
