/* BatchNormalization, with given statistics or, in training mode, the batch's own. */
#include "kernels/ops/norm/moments.h"

enum { INPUT_X, INPUT_SCALE, INPUT_BIAS, INPUT_MEAN, INPUT_VARIANCE, INPUT_COUNT };
enum { OUTPUT_Y, OUTPUT_MEAN, OUTPUT_VARIANCE };

/* Every axis but the channels'. An X of rank 1 is one channel. */
static Axes sample_axes(const Node *node) {
    int rank = node->inputs[INPUT_X]->shape.rank;
    int channel_axis = rank > 1 && node_int(node, "channels_last") ? rank - 1 : 1;
    Axes axes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (axis != channel_axis)
            axes.list[axes.count++] = axis;
    return axes;
}

/* The shape in which one number for each channel broadcasts against X. */
static Shape channel_shape(const Node *node) {
    Axes axes = sample_axes(node);
    return axes_reduced_shape(&axes, node->inputs[INPUT_X]->shape, true);
}

static Status check_channels(const Node *node, int input, const Shape *wanted, Error *error) {
    const Value *value = node->inputs[input];
    if (!value || shape_equal(&value->shape, wanted))
        return STATUS_OK;
    const char *name = node->op->inputs[input].name;
    error_format(error, STATUS_INVALID_ARGUMENT,
                 "%s has shape %s, but must be %s: one number for each channel of X %s, whose "
                 "channels are %s",
                 name, shape_text(&value->shape).text, shape_text(wanted).text,
                 shape_text(&node->inputs[INPUT_X]->shape).text,
                 node_int(node, "channels_last") ? "last"
                                                 : "on axis 1 unless channels_last is set");
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    if (node->inputs[INPUT_X]->shape.rank == 0)
        return INVALID(error, "inputs.X", "X is a single number; it must be [N, C, ...] or [N]");
    TRY(moments_check_epsilon(node, error));
    Shape spread = channel_shape(node);
    Shape channels = SHAPE(shape_count(&spread));
    for (int input = INPUT_SCALE; input < INPUT_COUNT; input++)
        TRY(check_channels(node, input, &channels, error));

    outputs[OUTPUT_Y].shape = node->inputs[INPUT_X]->shape;
    outputs[OUTPUT_MEAN].shape = channels;
    outputs[OUTPUT_VARIANCE].shape = channels;
    return STATUS_OK;
}

static DType working_type(const Node *node) {
    for (int input = 0; input < INPUT_COUNT; input++)
        if (node->inputs[input] && node->inputs[input]->dtype == DTYPE_FP64)
            return DTYPE_FP64;
    return DTYPE_FP32;
}

/* Reshaped before the cast, so that no view stands between ops that could fuse. */
static const Value *by_channel(Builder *builder, const Node *node, int input) {
    const Value *spread = build_reshape(builder, node->inputs[input], channel_shape(node));
    return build_cast(builder, spread, working_type(node));
}

/* The mean is subtracted from X, not folded into the bias, where it would cancel far from zero. */
static Moments given_moments(Builder *builder, const Node *node) {
    const Value *mean = by_channel(builder, node, INPUT_MEAN);
    const Value *variance = by_channel(builder, node, INPUT_VARIANCE);
    const Value *x = build_cast(builder, node->inputs[INPUT_X], mean->dtype);
    return (Moments){BUILD(builder, "Sub", x, mean), mean, variance};
}

/* Moves the running statistic in `input` towards the batch's. */
static const Value *update_running(Builder *builder, const Node *node, int input,
                                   const Value *current) {
    double momentum = node_real(node, "momentum");
    const Value *old = by_channel(builder, node, input);
    const Value *kept = BUILD(builder, "Mul", old, build_scalar(builder, old->dtype, momentum));
    const Value *rate = build_scalar(builder, old->dtype, 1 - momentum);
    const Value *updated = BUILD(builder, "Add", kept, BUILD(builder, "Mul", current, rate));
    const Value *model = node->inputs[input];
    return build_reshape(builder, build_cast(builder, updated, model->dtype), model->shape);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    const Value *x = node->inputs[INPUT_X];
    bool training = node_int(node, "training_mode");
    if (!training && (node->outputs[OUTPUT_MEAN] || node->outputs[OUTPUT_VARIANCE]))
        builder_fail(builder, STATUS_INVALID_ARGUMENT, "attributes.training_mode",
                     "running_mean and running_var exist only with training_mode 1; set it, or "
                     "ask for Y alone");

    Axes axes = sample_axes(node);
    Moments moments = training ? moments_build(builder, x, working_type(node), &axes)
                               : given_moments(builder, node);
    const Value *factor = moments_inverse_deviation(builder, node, moments.variance);
    if (node->inputs[INPUT_SCALE])
        factor = BUILD(builder, "Mul", factor, by_channel(builder, node, INPUT_SCALE));
    const Value *y = BUILD(builder, "Mul", moments.centred, factor);
    if (node->inputs[INPUT_BIAS])
        y = BUILD(builder, "Add", y, by_channel(builder, node, INPUT_BIAS));

    results[OUTPUT_Y] = build_cast(builder, y, x->dtype);
    if (node->outputs[OUTPUT_MEAN])
        results[OUTPUT_MEAN] = update_running(builder, node, INPUT_MEAN, moments.mean);
    if (node->outputs[OUTPUT_VARIANCE])
        results[OUTPUT_VARIANCE] = update_running(builder, node, INPUT_VARIANCE, moments.variance);
    return true;
}

static const Op batch_norm = {
    .name = "BatchNormalization",
    .summary = "Standardises each channel by a given mean and variance, or in training mode by "
               "the batch's own, then scales and shifts.",
    .example = "{\"inputs\": {\"X\": [[[1, 2, 3], [4, 6, 8]]], \"scale\": [1, 2], \"B\": [0, 1], "
               "\"input_mean\": [2, 6], \"input_var\": [1, 4]}}",
    .inputs = PORTS({"X", NULL, TYPES_FLOAT, 1},
                    {"scale", "weight", TYPES_FLOAT, 2, PORT_OPTIONAL | PORT_LIKE_FIRST},
                    {"B", "bias", TYPES_FLOAT, 2, PORT_OPTIONAL | PORT_LIKE_FIRST},
                    {"input_mean", "running_mean mean", TYPES_FLOAT, 3, PORT_LIKE_FIRST},
                    {"input_var", "running_var var", TYPES_FLOAT, 3, PORT_LIKE_FIRST}),
    .outputs =
        PORTS({"Y", NULL, TYPES_FLOAT, 1}, {"running_mean", NULL, TYPES_FLOAT, 3, PORT_OPTIONAL},
              {"running_var", NULL, TYPES_FLOAT, 3, PORT_OPTIONAL}),
    .attributes = ATTRIBUTES(MOMENTS_EPSILON, {"momentum", NULL, ATTRIBUTE_REAL, .real = 0.9},
                             {"training_mode", NULL, ATTRIBUTE_FLAG},
                             {"channels_last", NULL, ATTRIBUTE_FLAG}),
    .infer = infer,
    .expand = expand,
};
OP_REGISTER(batch_norm);
