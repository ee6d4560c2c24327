/* LayerNormalization. `stash_type` is the type of Mean and InvStdDev. The arithmetic is never
 * narrower than FP32 or than X, whatever it says. */
#include "kernels/ops/norm/moments.h"

enum { INPUT_X, INPUT_SCALE, INPUT_BIAS };
enum { OUTPUT_Y, OUTPUT_MEAN, OUTPUT_INVERSE_DEVIATION };

static Axes normalized_axes(const Node *node) {
    return axes_range((int)axes_of_attribute(node).list[0], node->inputs[INPUT_X]->shape.rank);
}

static Status check_broadcast(const Node *node, int input, Error *error) {
    const Shape *x = &node->inputs[INPUT_X]->shape;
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

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    Axes axes;
    TRY(axes_from_attribute(node, &axes, error));
    TRY(moments_check_epsilon(node, error));
    TRY(check_broadcast(node, INPUT_SCALE, error));
    TRY(check_broadcast(node, INPUT_BIAS, error));

    axes = normalized_axes(node);
    Shape shape = node->inputs[INPUT_X]->shape;
    outputs[OUTPUT_Y].shape = shape;
    outputs[OUTPUT_MEAN].shape = axes_reduced_shape(&axes, shape, true);
    outputs[OUTPUT_INVERSE_DEVIATION].shape = outputs[OUTPUT_MEAN].shape;
    return STATUS_OK;
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[INPUT_X];
    DType wide = dtype_widened(x->dtype);
    Axes axes = normalized_axes(node);
    Moments moments = moments_build(builder, x, wide, &axes);
    const Value *inverse = moments_inverse_deviation(builder, node, moments.variance);

    const Value *y = BUILD(builder, "Mul", moments.centred, inverse);
    if (node->inputs[INPUT_SCALE])
        y = BUILD(builder, "Mul", y, build_cast(builder, node->inputs[INPUT_SCALE], wide));
    if (node->inputs[INPUT_BIAS])
        y = BUILD(builder, "Add", y, build_cast(builder, node->inputs[INPUT_BIAS], wide));

    DType stash = (DType)node_int(node, "stash_type");
    results[OUTPUT_Y] = build_cast(builder, y, x->dtype);
    if (node->outputs[OUTPUT_MEAN])
        results[OUTPUT_MEAN] = build_cast(builder, moments.mean, stash);
    if (node->outputs[OUTPUT_INVERSE_DEVIATION])
        results[OUTPUT_INVERSE_DEVIATION] = build_cast(builder, inverse, stash);
    return true;
}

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
    .attributes = ATTRIBUTES({"axis", NULL, ATTRIBUTE_INT, .integer = -1}, MOMENTS_EPSILON,
                             {"stash_type", NULL, ATTRIBUTE_DTYPE, .integer = DTYPE_FP32}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(layer_norm);
