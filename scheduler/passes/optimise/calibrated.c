/* Under the precision int8, writes a calibrated convolution as a quantised file would have it, for
 * byte_layer.c to find. A value's twin is its rounded form, and it is marked when such a
 * convolution gives it. */
#include <float.h>
#include <math.h>

#include "kernels/ops/conv/bytes/bytes.h"
#include "kernels/ops/precision.h"
#include "scheduler/passes/optimise/optimiser.h"

enum { MOST_LOOKS = 64 };

bool match_calibrated_conv(const Optimiser *optimiser, const Node *node) {
    return optimiser->builder->options->precision == PRECISION_INT8 && match_op(node, "Conv") &&
           node_range(node) > 0 && node->outputs[0]->dtype == DTYPE_FP32 && byte_conv_fits(node) &&
           !match_producer(node->inputs[1], "DequantizeLinear");
}

/* By what makes it, since samples cannot show that no request will bring a negative number. */
static bool is_never_negative(const Value *value, int *looks) {
    static const char *const rectifiers[] = {"Relu", "Sigmoid", "Abs", NULL};
    static const char *const carriers[] = {"MaxPool",   "AveragePool", "GlobalAveragePool",
                                           "Transpose", "Reshape",     "Slice",
                                           "Split",     NULL};
    const Node *node = value->producer;
    double least;
    if (!node || ++*looks > MOST_LOOKS)
        return false;
    if (match_any_op(node, rectifiers))
        return true;
    if (match_op(node, "Clip"))
        return match_number(node->inputs[1], &least) && least >= 0;
    if (match_any_op(node, carriers))
        return is_never_negative(node->inputs[0], looks);
    bool joins = match_op(node, "Concat") || match_op(node, "Add");
    for (int i = 0; joins && i < node->input_count; i++)
        joins = is_never_negative(node->inputs[i], looks);
    return joins;
}

/* With no sign to keep, all 255 steps cover the range, which halves the error. */
static const Value *round_activation(Optimiser *optimiser, const Value *old, double range) {
    Builder *builder = optimiser->builder;
    bool is_unsigned = is_never_negative(old, &(int){0});
    double step = fmax(range / (is_unsigned ? UINT8_MAX : INT8_MAX), FLT_MIN);
    const Value *scale = build_scalar(builder, DTYPE_FP32, step);
    const Value *zero = build_scalar(builder, is_unsigned ? DTYPE_UINT8 : DTYPE_INT8, 0);
    const Node *conv = builder->source;
    builder->source = old->producer ? old->producer : conv; /* whose step it will join */
    const Value *bytes =
        BUILD(builder, "QuantizeLinear", optimiser_value(optimiser, old), scale, zero);
    builder->source = &(const Node){0}; /* it joins the step of each reader */
    optimiser->twins[old->id] = BUILD(builder, "DequantizeLinear", bytes, scale);
    builder->source = conv;
    return optimiser->twins[old->id];
}

static const Value *round_filters(Builder *builder, const Value *w) {
    Shape each = w->shape;
    for (int axis = 1; axis < each.rank; axis++)
        each.dims[axis] = 1;
    Quantized filters = precision_quantize(builder, w, DTYPE_INT8, &each);
    const Value *scales = build_reshape(builder, filters.scale, SHAPE(each.dims[0]));
    return BUILD_WITH(builder, "DequantizeLinear", INPUTS(filters.value, scales),
                      SET_INT("axis", 0));
}

static bool round_conv(Optimiser *optimiser, const Node *node) {
    Builder *builder = optimiser->builder;
    const Value *x = round_activation(optimiser, node->inputs[0], node_range(node));
    const Value *w = round_filters(builder, optimiser_value(optimiser, node->inputs[1]));
    const Value *y;
    build_like(builder, node, INPUTS(x, w, optimiser_value(optimiser, node->inputs[2])), NULL, &y);
    optimiser->marks[node->outputs[0]->id] = true;
    return optimiser_replace(optimiser, node, y);
}

/* A residual is read as the bytes that a convolution reads anyway. One that a convolution makes
 * has no range, and passes as BF16. */
static bool round_residual(Optimiser *optimiser, const Node *add) {
    Builder *builder = optimiser->builder;
    int side = optimiser->marks[add->inputs[0]->id] ? 0 : 1;
    const Value *result = add->inputs[side], *residual = add->inputs[1 - side];
    if (!optimiser->marks[result->id] || !shape_equal(&result->shape, &residual->shape))
        return false;
    const Value *rounded = optimiser->twins[residual->id];
    if (!rounded && optimiser->marks[residual->id]) {
        builder->source = residual->producer;
        rounded = build_cast(builder, optimiser_value(optimiser, residual), DTYPE_BF16);
        builder->source = add;
        rounded = build_cast(builder, rounded, DTYPE_FP32);
    }
    return rounded &&
           optimiser_replace(optimiser, add,
                             BUILD(builder, "Add", optimiser_value(optimiser, result), rounded));
}

bool rule_calibrated(Optimiser *optimiser, const Node *node) {
    if (match_calibrated_conv(optimiser, node))
        return round_conv(optimiser, node);
    return match_op(node, "Add") && round_residual(optimiser, node);
}
