/* BatchNormalization, with given statistics or, in training mode, the batch's own. */
#include "kernels/ops/norm/norm.h"

enum { INPUT_MEAN = NORM_BIAS + 1, INPUT_VARIANCE, INPUT_COUNT };
enum { OUTPUT_Y, OUTPUT_MEAN, OUTPUT_VARIANCE };

/* Every axis but the channels'. An X of rank 1 is one channel. */
static Axes sample_axes(const Node *node) {
    int rank = node->inputs[NORM_X]->shape.rank;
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
    return axes_reduced_shape(&axes, node->inputs[NORM_X]->shape, true);
}

static Status infer(const Node *node, ValueType *outputs, Error *error) {
    if (node->inputs[NORM_X]->shape.rank == 0)
        return INVALID(error, "inputs.X", "X is a single number; it must be [N, C, ...] or [N]");
    TRY(norm_check_epsilon(node, error));
    Shape spread = channel_shape(node);
    Shape channels = SHAPE(shape_count(&spread));
    for (int input = NORM_SCALE; input < INPUT_COUNT; input++)
        TRY(norm_check_channels(node, input, channels.dims[0], error));

    outputs[OUTPUT_Y].shape = node->inputs[NORM_X]->shape;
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

static Norm describe(Builder *builder, const Node *node) {
    Norm norm = {node, node->inputs[NORM_X]};
    norm.scale = norm_reshape_input(builder, node, NORM_SCALE, channel_shape(node));
    norm.bias = norm_reshape_input(builder, node, NORM_BIAS, channel_shape(node));
    norm.axes = norm.shared = sample_axes(node);
    if (node_int(node, "training_mode")) {
        norm.moments = moments_build_in_one_pass(builder, norm.x, working_type(node), &norm.axes);
        return norm;
    }
    if (node->outputs[OUTPUT_MEAN] || node->outputs[OUTPUT_VARIANCE])
        builder_fail(builder, STATUS_INVALID_ARGUMENT, "attributes.training_mode",
                     "running_mean and running_var exist only with training_mode 1; set it, or "
                     "ask for Y alone");
    norm.moments.mean = by_channel(builder, node, INPUT_MEAN);
    norm.moments.variance = by_channel(builder, node, INPUT_VARIANCE);
    norm.moments.centred = moments_centre(builder, &norm.moments, norm.x);
    return norm;
}

/* Moves the running statistic in `input` towards the batch's. */
static const Value *update_running(Builder *builder, const Node *node, int input,
                                   const Value *current) {
    double momentum = node_real(node, "momentum");
    const Value *kept = norm_times(builder, by_channel(builder, node, input), momentum);
    const Value *updated = BUILD(builder, "Add", kept, norm_times(builder, current, 1 - momentum));
    const Value *model = node->inputs[input];
    return build_reshape(builder, build_cast(builder, updated, model->dtype), model->shape);
}

static bool expand(Builder *builder, const Node *node, const Value **results) {
    Norm norm = describe(builder, node);
    const Moments *moments = &norm.moments;
    results[OUTPUT_Y] = norm_result(builder, &norm, norm_inverse_deviation(builder, &norm));
    if (node->outputs[OUTPUT_MEAN])
        results[OUTPUT_MEAN] =
            update_running(builder, node, INPUT_MEAN, moments_mean(builder, moments));
    if (node->outputs[OUTPUT_VARIANCE])
        results[OUTPUT_VARIANCE] = update_running(builder, node, INPUT_VARIANCE, moments->variance);
    return true;
}

/* `share` of the gradients at the running statistics. */
static MomentGrads running_grads(Builder *builder, const Node *node, const Backward *backward,
                                 double share) {
    const Value *grads[] = {backward->output_grads[OUTPUT_MEAN],
                            backward->output_grads[OUTPUT_VARIANCE]};
    for (int i = 0; i < 2; i++) {
        if (!grads[i])
            continue;
        const Value *spread = build_reshape(builder, grads[i], channel_shape(node));
        grads[i] = norm_times(builder, build_cast(builder, spread, working_type(node)), share);
    }
    return (MomentGrads){grads[0], grads[1]};
}

static void gradient(Builder *builder, const Node *node, const Backward *backward) {
    Norm norm = describe(builder, node);
    if (builder->status != STATUS_OK)
        return;
    MomentGrads given;
    if (node_int(node, "training_mode")) {
        double momentum = node_real(node, "momentum");
        norm_gradient(builder, &norm, running_grads(builder, node, backward, 1 - momentum),
                      backward);
        given = running_grads(builder, node, backward, momentum);
    } else {
        given = norm_gradient_given(builder, &norm, backward);
    }
    norm_set_gradient(builder, node, backward, INPUT_MEAN, given.mean);
    norm_set_gradient(builder, node, backward, INPUT_VARIANCE, given.variance);
}

static const Op batch_norm = {
    .name = "BatchNormalization",
    .summary = "Standardises each channel by a given mean and variance, or in training mode by "
               "the batch's own, then scales and shifts. Unlike PyTorch's, `momentum` is the share "
               "of a running statistic that is kept, and the running variance is biased.",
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
    .attributes = ATTRIBUTES(NORM_EPSILON, {"momentum", NULL, ATTRIBUTE_REAL, .real = 0.9},
                             {"training_mode", NULL, ATTRIBUTE_FLAG},
                             {"channels_last", NULL, ATTRIBUTE_FLAG}),
    .infer = infer,
    .expand = expand,
    .gradient = gradient,
};
OP_REGISTER(batch_norm);
