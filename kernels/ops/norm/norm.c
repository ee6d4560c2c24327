/* The checks and the forward arithmetic that the norms share. */
#include "kernels/ops/norm/norm.h"

Status norm_check_epsilon(const Node *node, Error *error) {
    double epsilon = node_real(node, "epsilon");
    if (epsilon >= 0)
        return STATUS_OK;
    return INVALID(error, "attributes.epsilon",
                   "epsilon is %g; it must be 0 or more, and is usually 1e-5", epsilon);
}

Status norm_check_channels(const Node *node, int input, int64_t channels, Error *error) {
    const Value *value = node->inputs[input];
    if (!value || shape_equal(&value->shape, &SHAPE(channels)))
        return STATUS_OK;
    const char *name = node->op->inputs[input].name;
    error_format(error, STATUS_INVALID_ARGUMENT,
                 "%s has shape %s, but must be [%lld]: one number for each channel of %s %s, whose "
                 "channels are %s",
                 name, shape_text(&value->shape).text, (long long)channels,
                 node->op->inputs[NORM_X].name, shape_text(&node->inputs[NORM_X]->shape).text,
                 node_int(node, "channels_last") ? "last"
                                                 : "on axis 1 unless channels_last is set");
    error_locate(error, "inputs.%s", name);
    return STATUS_INVALID_ARGUMENT;
}

const Value *norm_reshape_input(Builder *builder, const Node *node, int input, Shape shape) {
    return node->inputs[input] ? build_reshape(builder, node->inputs[input], shape) : NULL;
}

const Value *norm_inverse_deviation(Builder *builder, const Norm *norm) {
    const Value *variance = norm->moments.variance;
    const Value *epsilon = build_scalar(builder, variance->dtype, node_real(norm->node, "epsilon"));
    return BUILD(builder, "Rsqrt", BUILD(builder, "Add", variance, epsilon));
}

/* The mean is subtracted from x, not folded into the bias, where it would cancel far from zero. */
const Value *norm_result(Builder *builder, const Norm *norm, const Value *inverse) {
    const Value *scale = norm->scale ? build_cast(builder, norm->scale, inverse->dtype) : NULL;
    bool one_factor = scale && norm->shared.count == norm->axes.count;
    const Value *factor = one_factor ? BUILD(builder, "Mul", inverse, scale) : inverse;
    const Value *y = BUILD(builder, "Mul", norm->moments.centred, factor);
    if (scale && !one_factor)
        y = BUILD(builder, "Mul", y, scale);
    if (norm->bias)
        y = BUILD(builder, "Add", y, build_cast(builder, norm->bias, y->dtype));

    const Value *model = norm->node->outputs[0] ? norm->node->outputs[0] : norm->node->inputs[0];
    return build_reshape(builder, build_cast(builder, y, model->dtype), model->shape);
}
