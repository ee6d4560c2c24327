/* CausalConvWithState: a depthwise Conv over the last call's tail and the new positions. */
#include <inttypes.h>

#include "kernels/core/builder.h"
#include "kernels/core/util.h"

enum { INPUT, WEIGHT, BIAS, PAST };
enum { OUTPUT, PRESENT };

static Shape state_shape(const Node *node) {
    const int64_t *sizes = node->inputs[INPUT]->shape.dims;
    return SHAPE(sizes[0], sizes[1], node->inputs[WEIGHT]->shape.dims[2] - 1);
}

static Status check_optional(const Node *node, int input, Shape wanted, Error *error) {
    const Value *value = node->inputs[input];
    if (!value || shape_equal(&value->shape, &wanted))
        return STATUS_OK;
    const char *name = node->op->inputs[input].name;
    error_format(error, STATUS_INVALID_ARGUMENT, "%s has shape %s, but must have %s", name,
                 shape_text(&value->shape).text, shape_text(&wanted).text);
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    const Shape *x = &node->inputs[INPUT]->shape;
    const Shape *w = &node->inputs[WEIGHT]->shape;
    if (x->rank != 3)
        return INVALID(error, "inputs.input",
                       "input has shape %s, but must be [batch, channels, length]",
                       shape_text(x).text);
    if (w->rank != 3 || w->dims[0] != x->dims[1] || w->dims[1] != 1 || w->dims[2] < 1)
        return INVALID(error, "inputs.weight",
                       "weight has shape %s, but must be [%" PRId64 ", 1, k] with k at least 1",
                       shape_text(w).text, x->dims[1]);
    outputs[OUTPUT].shape = *x;
    outputs[PRESENT].shape = state_shape(node);
    TRY(shape_check(&outputs[PRESENT].shape, error));
    TRY(check_optional(node, BIAS, SHAPE(x->dims[1]), error));
    return check_optional(node, PAST, outputs[PRESENT].shape, error);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[INPUT];
    const Value *past = node->inputs[PAST];
    Shape state = state_shape(node);
    if (!past)
        past = build_broadcast(builder, build_scalar(builder, x->dtype, 0), state);
    const Value *whole = BUILD_WITH(builder, "Concat", INPUTS(past, x), SET_INT("axis", 2));
    int64_t length = x->shape.dims[2];
    results[PRESENT] = build_slice(builder, whole, 2, length, length + state.dims[2], 1);
    results[OUTPUT] = x;
    if (shape_count(&x->shape) == 0)
        return true;
    const Value *operands[] = {whole, node->inputs[WEIGHT], node->inputs[BIAS]};
    for (int i = 0; i < COUNT_OF(operands) && operands[i]; i++) /* so that it rounds only once */
        operands[i] = build_cast(builder, operands[i], dtype_widened(x->dtype));
    const Value *y = BUILD_WITH(builder, "Conv", ((Inputs){COUNT_OF(operands), operands}),
                                SET_INT("group", x->shape.dims[1]));
    if (!node_chose(node, "activation", "none"))
        y = BUILD(builder, "Silu", y);
    results[OUTPUT] = build_cast(builder, y, x->dtype);
    return true;
}

static const Op causal_conv = {
    .name = "CausalConvWithState",
    .summary = "Convolves each channel over present and past positions, and keeps the last for the "
               "next call.",
    .example = "{\"inputs\": {\"input\": [[[1, 2, 3], [4, 5, 6]]], \"weight\": [[[1, -1]], [[0.5, "
               "2]]], \"bias\": [0, 1], \"past_state\": [[[7], [8]]]}}",
    .inputs = PORTS({"input", NULL, TYPES_FLOAT, 1}, {"weight", NULL, TYPES_FLOAT, 1},
                    {"bias", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL},
                    {"past_state", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL}),
    .outputs = PORTS({"output", NULL, TYPES_FLOAT, 1}, {"present_state", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES(
        {"activation", .kind = ATTRIBUTE_CHOICE, .choices = CHOICES("none", "silu", "swish")}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(causal_conv);
