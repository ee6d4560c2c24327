/* Softmax and LogSoftmax. */
#include "kernels/ops/fused/afresh.h"
#include "kernels/ops/reduce/axes.h"

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Axes axes;
    TRY(axes_from_attribute(node, &axes, error));
    return op_infer_same(node, outputs, error);
}

static const Value *widened(Builder *builder, const Value *value) {
    return build_cast(builder, value, dtype_widened(value->dtype));
}

typedef struct Rows {
    Axes axes;
    const Value *top;     /* each row's maximum */
    const Value *shifted; /* the widened input less that, so that no exponential overflows */
    const Value *powers;
    const Value *sum;
} Rows;

static Rows exponentiate(Builder *builder, const Node *node) {
    const Value *x = widened(builder, node->inputs[0]);
    Rows rows = {axes_of_attribute(node)};
    rows.top = axes_reduce(builder, x, "max", &rows.axes);
    rows.shifted = BUILD(builder, "Sub", x, rows.top);
    rows.powers = BUILD(builder, "Exp", rows.shifted);
    rows.sum = axes_reduce(builder, rows.powers, "sum", &rows.axes);
    return rows;
}

static bool expand_softmax(Builder *builder, const Node *node, const Value **results) {
    Rows rows = exponentiate(builder, node);
    /* One division for a row, not one for each element. */
    const Value *share = BUILD(builder, "Div", build_scalar(builder, rows.sum->dtype, 1), rows.sum);
    const Value *y = BUILD(builder, "Mul", rows.powers, share);
    results[0] = build_cast(builder, y, node->inputs[0]->dtype);
    return true;
}

static bool expand_log_softmax(Builder *builder, const Node *node, const Value **results) {
    Rows rows = exponentiate(builder, node);
    const Value *y = BUILD(builder, "Sub", rows.shifted, BUILD(builder, "Log", rows.sum));
    results[0] = build_cast(builder, y, node->inputs[0]->dtype);
    return true;
}

/* It comes from the result, so the input need not be kept. */
static void gradient_softmax(Builder *builder, const Node *node, const Backward *backward) {
    Axes axes = axes_of_attribute(node);
    const Value *y = widened(builder, node->outputs[0]);
    const Value *dy = widened(builder, backward->output_grads[0]);
    const Value *mean = axes_reduce(builder, BUILD(builder, "Mul", dy, y), "sum", &axes);
    const Value *dx = BUILD(builder, "Mul", y, BUILD(builder, "Sub", dy, mean));
    backward->input_grads[0] = build_cast(builder, dx, node->inputs[0]->dtype);
}

/* It comes from the input, since Exp would magnify the rounding of a 16-bit result. */
static void gradient_log_softmax(Builder *builder, const Node *node, const Backward *backward) {
    Rows rows = exponentiate(builder, node);
    const Value *dy = widened(builder, backward->output_grads[0]);
    const Value *share =
        BUILD(builder, "Div", axes_reduce(builder, dy, "sum", &rows.axes), rows.sum);
    const Value *x = widened(builder, build_afresh(builder, node->inputs[0], 0));
    const Value *powers = BUILD(builder, "Exp", BUILD(builder, "Sub", x, rows.top));
    const Value *dx = BUILD(builder, "Sub", dy, BUILD(builder, "Mul", powers, share));
    backward->input_grads[0] = build_cast(builder, dx, node->inputs[0]->dtype);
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
    .gradient = gradient_softmax,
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
    .gradient = gradient_log_softmax,
};
OP_REGISTER(log_softmax);
