/* LayerNormalization and RMSNormalization. `stash_type` is the type of Mean and InvStdDev. The
 * arithmetic is never narrower than FP32 or than X, whatever it says. */
#include "kernels/ops/norm/norm.h"

enum { OUTPUT_Y, OUTPUT_MEAN, OUTPUT_INVERSE_DEVIATION };

static Axes normalized_axes(const Node *node) {
    return axes_range((int)axes_of_attribute(node).list[0], node->inputs[NORM_X]->shape.rank);
}

static Status check_broadcast(const Node *node, int input, Error *error) {
    const Shape *x = &node->inputs[NORM_X]->shape;
    const Value *value = node->inputs[input];
    if (!value || shape_broadcasts_to(&value->shape, x))
        return STATUS_OK;

    Axes leading = axes_range(0, (int)normalized_axes(node).list[0]);
    Shape usual = axes_reduced_shape(&leading, *x, false);
    const char *name = node->op->inputs[input].name;
    error_format(error, STATUS_INVALID_ARGUMENT,
                 "%s has shape %s, which does not broadcast to X's %s; the normalised axes are %s",
                 name, shape_text(&value->shape).text, shape_text(x).text, shape_text(&usual).text);
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status check_shared(const Node *node, Error *error) {
    Axes axes;
    TRY(axes_from_attribute(node, &axes, error));
    TRY(norm_check_epsilon(node, error));
    return check_broadcast(node, NORM_SCALE, error);
}

static Status infer_layer(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_shared(node, error));
    TRY(check_broadcast(node, NORM_BIAS, error));
    Axes axes = normalized_axes(node);
    Shape shape = node->inputs[NORM_X]->shape;
    outputs[OUTPUT_Y].shape = shape;
    outputs[OUTPUT_MEAN].shape = axes_reduced_shape(&axes, shape, true);
    outputs[OUTPUT_INVERSE_DEVIATION].shape = outputs[OUTPUT_MEAN].shape;
    return STATUS_OK;
}

static Norm describe_layer(Builder *builder, const Node *node) {
    const Value *x = node->inputs[NORM_X];
    Norm norm = {node, x, node->inputs[NORM_SCALE], node->inputs[NORM_BIAS], normalized_axes(node)};
    norm.moments = moments_build(builder, x, dtype_widened(x->dtype), &norm.axes);
    return norm;
}

static bool expand_layer(Builder *builder, const Node *node, const Value **results) {
    Norm norm = describe_layer(builder, node);
    const Value *inverse = norm_inverse_deviation(builder, &norm);
    DType stash = (DType)node_int(node, "stash_type");
    if (node->outputs[OUTPUT_MEAN])
        results[OUTPUT_MEAN] = build_cast(builder, moments_mean(builder, &norm.moments), stash);
    if (node->outputs[OUTPUT_INVERSE_DEVIATION])
        results[OUTPUT_INVERSE_DEVIATION] = build_cast(builder, inverse, stash);
    results[OUTPUT_Y] = norm_result(builder, &norm, inverse);
    return true;
}

static void gradient_layer(Builder *builder, const Node *node, const Backward *backward) {
    Norm norm = describe_layer(builder, node);
    DType wide = norm.moments.variance->dtype;
    const Value *at_mean = backward->output_grads[OUTPUT_MEAN];
    const Value *at_inverse = backward->output_grads[OUTPUT_INVERSE_DEVIATION];
    MomentGrads extra = {at_mean ? build_cast(builder, at_mean, wide) : NULL};
    if (at_inverse) {
        const Value *inverse = norm_inverse_deviation(builder, &norm);
        const Value *cube = BUILD(builder, "Mul", BUILD(builder, "Mul", inverse, inverse), inverse);
        const Value *slope = norm_times(builder, cube, -0.5);
        extra.variance = BUILD(builder, "Mul", build_cast(builder, at_inverse, wide), slope);
    }
    norm_gradient(builder, &norm, extra, backward);
}

/* As in ONNX, the result has the scale's type. */
static Status infer_rms(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_shared(node, error));
    if (node->inputs[NORM_SCALE])
        outputs[0].dtype = node->inputs[NORM_SCALE]->dtype;
    return op_infer_same(node, outputs, error);
}

static Norm describe_rms(Builder *builder, const Node *node) {
    const Value *x = node->inputs[NORM_X];
    Norm norm = {node, x, node->inputs[NORM_SCALE], NULL, normalized_axes(node)};
    DType wide = node->outputs[0]->dtype == DTYPE_FP64 ? DTYPE_FP64 : dtype_widened(x->dtype);
    norm.moments = moments_about_zero(builder, x, wide, &norm.axes);
    return norm;
}

static bool expand_rms(Builder *builder, const Node *node, const Value **results) {
    Norm norm = describe_rms(builder, node);
    results[0] = norm_result(builder, &norm, norm_inverse_deviation(builder, &norm));
    return true;
}

static void gradient_rms(Builder *builder, const Node *node, const Backward *backward) {
    Norm norm = describe_rms(builder, node);
    norm_gradient(builder, &norm, (MomentGrads){0}, backward);
}

#define AXIS \
    { "axis", NULL, ATTRIBUTE_INT, .integer = -1 }
#define STASH_TYPE \
    { "stash_type", NULL, ATTRIBUTE_DTYPE, .integer = DTYPE_FP32 }
#define STASHED (TYPE(FP32) | TYPE(BF16))

static const Op layer_norm = {
    .name = "LayerNormalization",
    .summary = "Gives the axes from `axis` on a mean of 0 and a variance of 1, then scales and "
               "shifts.",
    .example = "{\"inputs\": {\"X\": [[1, 2, 3], [2, 4, 9]], \"Scale\": [1, 1, 2], "
               "\"B\": [0, 0.5, 0]}}",
    .inputs = PORTS({"X", NULL, TYPES_FLOAT, 1}, {"Scale", "weight", TYPES_FLOAT, 1, PORT_OPTIONAL},
                    {"B", "bias", TYPES_FLOAT, 1, PORT_OPTIONAL}),
    .outputs =
        PORTS({"Y", NULL, TYPES_FLOAT, 1}, {"Mean", NULL, STASHED, 0, PORT_OPTIONAL, "stash_type"},
              {"InvStdDev", NULL, STASHED, 0, PORT_OPTIONAL, "stash_type"}),
    .attributes = ATTRIBUTES(AXIS, NORM_EPSILON, STASH_TYPE),
    .infer = infer_layer,
    .expand = expand_layer,
    .gradient = gradient_layer,
};
OP_REGISTER(layer_norm);

static const Op rms_norm = {
    .name = "RMSNormalization",
    .summary = "Divides the axes from `axis` on by their root mean square, then scales.",
    .example = "{\"inputs\": {\"X\": [[1, 2, 3], [2, 4, 9]], \"scale\": [1, 1, 2]}}",
    .inputs = PORTS({"X", NULL, TYPES_FLOAT, 1},
                    {"scale", "weight", TYPES_FLOAT, 2, PORT_OPTIONAL | PORT_LIKE_FIRST}),
    .outputs = PORTS({"Y", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES(AXIS,
                             {"epsilon", "eps", ATTRIBUTE_REAL, .real = 1e-5,
                              .warning = "epsilon was left out, so it is 1e-5 as in ONNX; "
                                         "PyTorch's default is the machine epsilon"},
                             STASH_TYPE),
    .infer = infer_rms,
    .expand = expand_rms,
    .gradient = gradient_rms,
};
OP_REGISTER(rms_norm);
