/* GroupNormalization, and InstanceNormalization, which has a group for each channel. The arithmetic
 * is never narrower than FP32 or than X, whatever `stash_type` says. */
#include "kernels/core/util.h"
#include "kernels/ops/norm/norm.h"

static int64_t channel_count(const Node *node) {
    const Shape *x = &node->inputs[NORM_X]->shape;
    return x->dims[node_int(node, "channels_last") ? x->rank - 1 : 1];
}

static bool has_groups(const Node *node) {
    return op_attribute_index(node->op, "num_groups") >= 0;
}

static int64_t group_count(const Node *node) {
    return has_groups(node) ? node_int(node, "num_groups") : max_i64(channel_count(node), 1);
}

static Status check_rank(const Node *node, Error *error) {
    const Shape *x = &node->inputs[NORM_X]->shape;
    if (x->rank >= (has_groups(node) ? 2 : 3))
        return STATUS_OK;
    const char *name = node->op->inputs[NORM_X].name;
    error_format(error, STATUS_INVALID_ARGUMENT, "%s has shape %s, but %s needs a batch%s", name,
                 shape_text(x).text, node->op->name,
                 has_groups(node) ? " and channels" : ", channels and at least one spatial axis");
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    TRY(check_rank(node, error));
    TRY(norm_check_epsilon(node, error));
    int64_t channels = channel_count(node);
    int64_t groups = group_count(node);
    if (groups < 1 || channels % groups != 0)
        return INVALID(
            error, "attributes.num_groups",
            "num_groups is %lld; it must be positive and divide the %lld channels of X %s",
            (long long)groups, (long long)channels, shape_text(&node->inputs[NORM_X]->shape).text);
    TRY(norm_check_channels(node, NORM_SCALE, channels, error));
    TRY(norm_check_channels(node, NORM_BIAS, channels, error));
    return op_infer_same(node, outputs, error);
}

/* X becomes [images, groups, depth, positions], or has its positions second. */
static Norm describe(Builder *builder, const Node *node) {
    const Value *x = node->inputs[NORM_X];
    bool last = node_int(node, "channels_last");
    int64_t groups = channel_count(node) == 0 ? 1 : group_count(node);
    int position_axis = last ? 1 : 3;
    Shape channels = SHAPE(1, groups, channel_count(node) / groups);
    shape_insert(&channels, position_axis, 1);
    Shape whole = channels;
    whole.dims[0] = x->shape.dims[0];
    whole.dims[position_axis] = shape_span(&x->shape, 2 - last, x->shape.rank - last);

    Norm norm = {node, build_reshape(builder, x, whole)};
    norm.scale = norm_reshape_input(builder, node, NORM_SCALE, channels);
    norm.bias = norm_reshape_input(builder, node, NORM_BIAS, channels);
    norm.shared = axes_range(position_axis, position_axis + 1);
    norm.axes = has_groups(node) ? (Axes){2, {last ? 1 : 2, 3}} : norm.shared;
    norm.moments = moments_build_in_one_pass(builder, norm.x, dtype_widened(x->dtype), &norm.axes);
    return norm;
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    Norm norm = describe(builder, node);
    results[0] = norm_result(builder, &norm, norm_inverse_deviation(builder, &norm));
    return true;
}

static void gradient(Builder *builder, const Node *node, const Backward *backward) {
    Norm norm = describe(builder, node);
    norm_gradient(builder, &norm, (MomentGrads){0}, backward);
}

static const Op group_norm = {
    .name = "GroupNormalization",
    .summary = "Standardises each group of channels in each image, then scales and shifts each "
               "channel.",
    .example = "{\"inputs\": {\"X\": [[[1, 2, 3], [4, 6, 9], [0, 1, 5], [2, 7, 3]]], "
               "\"scale\": [1, 2, 1, 2], \"bias\": [0, 1, 0, 1]}, "
               "\"attributes\": {\"num_groups\": 2}}",
    .inputs = PORTS({"X", NULL, TYPES_FLOAT, 1}, {"scale", "weight", TYPES_FLOAT, 1, PORT_OPTIONAL},
                    {"bias", NULL, TYPES_FLOAT, 1, PORT_OPTIONAL}),
    .outputs = PORTS({"Y", NULL, TYPES_FLOAT, 1}),
    .attributes =
        ATTRIBUTES({"num_groups", "groups", ATTRIBUTE_INT, .required = true}, NORM_EPSILON,
                   {"stash_type", NULL, ATTRIBUTE_DTYPE, .integer = DTYPE_FP32},
                   {"channels_last", NULL, ATTRIBUTE_FLAG}),
    .infer = infer,
    .expand = expand,
    .gradient = gradient,
};
OP_REGISTER(group_norm);

static const Op instance_norm = {
    .name = "InstanceNormalization",
    .summary = "Standardises each channel of each image, then scales and shifts.",
    .example = "{\"inputs\": {\"input\": [[[1, 2, 4], [4, 6, 9]]], \"scale\": [1, 2], "
               "\"B\": [0, 1]}}",
    .inputs =
        PORTS({"input", NULL, TYPES_FLOAT, 1}, {"scale", "weight", TYPES_FLOAT, 1, PORT_OPTIONAL},
              {"B", "bias", TYPES_FLOAT, 1, PORT_OPTIONAL}),
    .outputs = PORTS({"output", NULL, TYPES_FLOAT, 1}),
    .attributes = ATTRIBUTES(NORM_EPSILON, {"channels_last", NULL, ATTRIBUTE_FLAG}),
    .infer = infer,
    .expand = expand,
    .gradient = gradient,
};
OP_REGISTER(instance_norm);
