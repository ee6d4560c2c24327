/* Softmax and LogSoftmax. */
#include "kernels/ops/reduce/axes.h"

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Axes axes;
    TRY(axes_from_attribute(node, &axes, error));
    return op_infer_same(node, outputs, error);
}

/* The widened input less each row's maximum, so that no exponential overflows. */
static const Value *shift_rows(Builder *builder, const Value *input, const Axes *axes) {
    const Value *x = build_cast(builder, input, dtype_widened(input->dtype));
    return BUILD(builder, "Sub", x, axes_reduce(builder, x, "max", axes));
}

static bool expand_softmax(Builder *builder, const Node *node, const Value **results) {
    Axes axes = axes_of_attribute(node);
    const Value *powers = BUILD(builder, "Exp", shift_rows(builder, node->inputs[0], &axes));
    const Value *sum = axes_reduce(builder, powers, "sum", &axes);
    /* One division for a row, not one for each element. */
    const Value *share = BUILD(builder, "Div", build_scalar(builder, sum->dtype, 1), sum);
    results[0] = build_cast(builder, BUILD(builder, "Mul", powers, share), node->inputs[0]->dtype);
    return true;
}

static bool expand_log_softmax(Builder *builder, const Node *node, const Value **results) {
    Axes axes = axes_of_attribute(node);
    const Value *shifted = shift_rows(builder, node->inputs[0], &axes);
    const Value *sum = axes_reduce(builder, BUILD(builder, "Exp", shifted), "sum", &axes);
    const Value *y = BUILD(builder, "Sub", shifted, BUILD(builder, "Log", sum));
    results[0] = build_cast(builder, y, node->inputs[0]->dtype);
    return true;
}

static const Port inputs[] = {{"input", NULL, TYPES_FLOAT, 1}, {0}};
static const Port outputs[] = {{"output", NULL, TYPES_FLOAT, 1}, {0}};
static const AttributeSpec attributes[] = {{"axis", "dim", ATTRIBUTE_INT, .integer = -1}, {0}};
static const char example[] =
    "{\"inputs\": {\"input\": [[1, 2, 3], [1, 1, 1]]}, \"attributes\": {\"axis\": -1}}";

static const Op softmax = {
    .name = "Softmax",
    .summary = "Exponentials, scaled to sum to 1 along an axis.",
    .example = example,
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .infer = infer,
    .expand = expand_softmax,
};
OP_REGISTER(softmax);

static const Op log_softmax = {
    .name = "LogSoftmax",
    .summary = "The logarithm of Softmax, accurate even where Softmax rounds to 0.",
    .example = example,
    .inputs = inputs,
    .outputs = outputs,
    .attributes = attributes,
    .infer = infer,
    .expand = expand_log_softmax,
};
OP_REGISTER(log_softmax);
