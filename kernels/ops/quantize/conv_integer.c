/* ConvInteger, and QLinearConv, which rescales it. The INT8 engines know no zero points and give
 * FP32, so the sums are taken in FP64, where they are exact. */
#include <inttypes.h>

#include "kernels/ops/conv/conv_build.h"
#include "kernels/ops/quantize/qlinear.h"

enum { X, W, X_ZERO_POINT, W_ZERO_POINT };
enum { CONV_ATTRIBUTE_COUNT = sizeof((AttributeSpec[]){CONV_ATTRIBUTES}) / sizeof(AttributeSpec) };

/* Those of the node's attributes that were given, for a list that goes on or ends at the result. */
static int copy_settings(const Node *node, Setting *settings) {
    int count = 0;
    for (int i = 0; i < CONV_ATTRIBUTE_COUNT; i++)
        if (node->attributes[i].given)
            settings[count++] = (Setting){node->op->attributes[i].name, node->attributes[i]};
    return count;
}

static Status check_per_filter(const Node *node, int input, int64_t filters, Error *error) {
    const Value *value = node->inputs[input];
    if (!value || shape_count(&value->shape) == 1 || shape_equal(&value->shape, &SHAPE(filters)))
        return STATUS_OK;
    return INVALID_INPUT(error, node, input,
                         "%s is %s, but must be one number, or one for each filter: [%" PRId64 "]",
                         node->op->inputs[input].name, shape_text(&value->shape).text, filters);
}

/* A vector, followed by that many axes of size 1. */
static const Value *as_column(Builder *builder, const Value *value, int ones) {
    Shape shape = SHAPE(shape_count(&value->shape));
    while (shape.rank <= ones)
        shape.dims[shape.rank++] = 1;
    return build_reshape(builder, value, shape);
}

static Status infer_conv(const Node *node, ValueType *outputs, Error *error) {
    Convolution conv;
    TRY(conv_read(node, &conv, error));
    return window_output_shape(&conv.window, conv.filters, &outputs[0].shape, error);
}

static Status infer_integer(const Node *node, ValueType *outputs, Error *error) {
    TRY(infer_conv(node, outputs, error));
    TRY(single_check(node, X_ZERO_POINT, error));
    return check_per_filter(node, W_ZERO_POINT, node->inputs[W]->shape.dims[0], error);
}

static const Value *centre(Builder *builder, const Value *bytes, const Value *zero) {
    const Value *value = build_cast(builder, bytes, DTYPE_FP64);
    if (!zero)
        return value;
    zero = as_column(builder, build_cast(builder, zero, DTYPE_FP64), bytes->shape.rank - 1);
    return BUILD(builder, "Sub", value, zero);
}

/* It builds Convolve, since Conv would follow the `precision` parameter. */
static bool expand_integer(Builder *builder, const Node *node, const Value **results) {
    const Value *x = centre(builder, node->inputs[X], node->inputs[X_ZERO_POINT]);
    const Value *w = centre(builder, node->inputs[W], node->inputs[W_ZERO_POINT]);
    if (node_int(node, "channels_last"))
        w = conv_build_move_channels(builder, w, true);
    Setting settings[CONV_ATTRIBUTE_COUNT + 2] = {0};
    settings[copy_settings(node, settings)] = SET_INT("output_type", DTYPE_FP64);
    const Value *sums = build_one(builder, "Convolve", INPUTS(x, w), settings);
    /* Rounding undoes the error of a transform such as Winograd's. */
    results[0] = quantize_round(builder, sums, NULL, DTYPE_INT32);
    return true;
}

static const Op conv_integer_op = {
    .name = "ConvInteger",
    .summary = "Convolves bytes, less their zero points, with exact sums in INT32.",
    .example = "{\"inputs\": {\"x\": [[[[2, 3, 4], [5, 6, 7], [8, 9, 10]]]], "
               "\"w\": [[[[1, 2], [3, 4]]]], \"x_zero_point\": 1}}",
    .inputs =
        PORTS({"x", .types = TYPES_QUANTIZED_BYTE, .group = 1},
              {"w", "weight", TYPES_QUANTIZED_BYTE, .group = 2},
              {"x_zero_point", .types = TYPES_QUANTIZED_BYTE, .group = 1, .flags = PORT_OPTIONAL},
              {"w_zero_point", .types = TYPES_QUANTIZED_BYTE, .group = 2, .flags = PORT_OPTIONAL}),
    .outputs = PORTS({"y", .types = TYPE(INT32)}),
    .attributes = ATTRIBUTES(CONV_ATTRIBUTES),
    .infer = infer_integer,
    .expand = expand_integer,
};
OP_REGISTER(conv_integer_op);

static Status infer_qlinear(const Node *node, ValueType *outputs, Error *error) {
    const Value *operands[2];
    Node plain = qlinear_plain_node(node, operands);
    TRY(infer_conv(&plain, outputs, error));
    int64_t filters = operands[W]->shape.dims[0];
    for (int offset = QLINEAR_SCALE; offset <= QLINEAR_ZERO_POINT; offset++) {
        TRY(single_check(node, QLINEAR_A + offset, error));
        TRY(check_per_filter(node, QLINEAR_B + offset, filters, error));
    }
    TRY(check_per_filter(node, QLINEAR_BIAS, filters, error));
    return qlinear_check_output(node, error);
}

static bool expand_qlinear(Builder *builder, const Node *node, const Value **results) {
    const Value *const *x = &node->inputs[QLINEAR_A], *const *w = &node->inputs[QLINEAR_B];
    Setting settings[CONV_ATTRIBUTE_COUNT + 1] = {0};
    copy_settings(node, settings);
    const Value *sums =
        build_one(builder, "ConvInteger",
                  INPUTS(x[0], w[0], x[QLINEAR_ZERO_POINT], w[QLINEAR_ZERO_POINT]), settings);
    int ones = node_int(node, "channels_last") ? 0 : x[0]->shape.rank - 2;
    if (node->inputs[QLINEAR_BIAS])
        sums = BUILD(builder, "Add", sums, as_column(builder, node->inputs[QLINEAR_BIAS], ones));
    const Value *x_scale = as_column(builder, x[QLINEAR_SCALE], 0);
    const Value *w_scale = as_column(builder, w[QLINEAR_SCALE], ones);
    results[0] = qlinear_requantize(builder, node, sums, x_scale, w_scale);
    return true;
}

static const Op qlinear_conv_op = {
    .name = "QLinearConv",
    .summary = "Convolves quantised tensors with exact sums, adds a bias and quantises the result.",
    .example = "{\"inputs\": {\"x\": [[[[2, 3, 4], [5, 6, 7], [8, 9, 10]]]], \"x_scale\": 0.5, "
               "\"x_zero_point\": 1, \"w\": [[[[1, 2], [3, 4]]]], \"w_scale\": 0.25, "
               "\"w_zero_point\": 0, \"y_scale\": 1, \"y_zero_point\": 10}}",
    .inputs = PORTS(QLINEAR_INPUTS("x", "w"), {"B", "bias", TYPE(INT32), .flags = PORT_OPTIONAL}),
    .outputs = QLINEAR_OUTPUTS,
    .attributes = ATTRIBUTES(CONV_ATTRIBUTES),
    .infer = infer_qlinear,
    .expand = expand_qlinear,
};
OP_REGISTER(qlinear_conv_op);
