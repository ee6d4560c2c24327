/* Layer norm and RMS norm from their pieces, and batch norm folded into the convolution before it.
 */
#include <math.h>

#include "scheduler/passes/optimise/optimiser.h"

typedef struct Pieces {
    const Value *x, *scale, *bias;
    int axis; /* the first of the normalised axes */
    double epsilon;
    bool centred;
} Pieces;

/* If it is a mean over the last axes, which it keeps: of what, and from which axis on. */
static const Value *match_mean(const Value *value, int *axis) {
    const Node *mean = match_producer(value, "ReduceMean");
    if (!mean || mean->inputs[0]->shape.rank != value->shape.rank)
        return NULL;
    const Shape *from = &mean->inputs[0]->shape;
    *axis = 0;
    while (*axis < from->rank && from->dims[*axis] == value->shape.dims[*axis])
        ++*axis;
    bool trailing = *axis < from->rank && shape_span(&value->shape, *axis, from->rank) == 1;
    return trailing ? mean->inputs[0] : NULL;
}

static const Value *match_power(const Value *value, double exponent) {
    const Node *power = match_producer(value, "Pow");
    return power && match_exactly(power->inputs[1], exponent) ? power->inputs[0] : NULL;
}

static const Value *match_square(const Value *value) {
    const Node *product = match_producer(value, "Mul");
    if (product && product->inputs[0] == product->inputs[1])
        return product->inputs[0];
    return match_power(value, 2);
}

static const Value *match_root(const Value *value) {
    return match_producer(value, "Sqrt") ? value->producer->inputs[0] : match_power(value, 0.5);
}

static const Value *match_inverse_root(const Value *value) {
    const Node *node = value->producer;
    if (match_op(node, "Rsqrt"))
        return node->inputs[0];
    if (match_op(node, "Reciprocal"))
        return match_root(node->inputs[0]);
    if (match_op(node, "Div") && match_exactly(node->inputs[0], 1))
        return match_root(node->inputs[1]);
    return match_power(value, -0.5);
}

/* Whether `radicand` is the mean square of `x`, plus epsilon. */
static bool match_radicand(const Value *radicand, const Value *x, Pieces *pieces) {
    const Node *sum = match_producer(radicand, "Add");
    for (int side = 0; sum && side < 2; side++) {
        const Value *squares = match_mean(sum->inputs[side], &pieces->axis);
        if (squares && match_square(squares) == x && shape_equal(&squares->shape, &x->shape) &&
            match_number(sum->inputs[1 - side], &pieces->epsilon) && isfinite(pieces->epsilon) &&
            pieces->epsilon >= 0) {
            pieces->x = x;
            return true;
        }
    }
    return false;
}

static void look_for_centring(Pieces *pieces) {
    const Node *difference = match_producer(pieces->x, "Sub");
    int axis;
    pieces->centred = difference &&
                      match_mean(difference->inputs[1], &axis) == difference->inputs[0] &&
                      axis == pieces->axis;
    if (pieces->centred)
        pieces->x = difference->inputs[0];
}

static bool match_normalised(const Value *value, Pieces *pieces) {
    const Node *node = value->producer;
    bool found = match_op(node, "Div") &&
                 match_radicand(match_root(node->inputs[1]), node->inputs[0], pieces);
    for (int side = 0; side < 2 && !found && match_op(node, "Mul"); side++)
        found =
            match_radicand(match_inverse_root(node->inputs[1 - side]), node->inputs[side], pieces);
    if (found)
        look_for_centring(pieces);
    return found;
}

/* Whether it has a number for each element of a row. */
static bool is_parameter(const Value *value, const Pieces *pieces) {
    const Shape *x = &pieces->x->shape;
    return value->shape.rank <= x->rank - pieces->axis && shape_broadcasts_to(&value->shape, x);
}

static bool match_with_scale(const Value *value, Pieces *pieces) {
    const Node *product = match_producer(value, "Mul");
    for (int side = 0; product && side < 2; side++) {
        pieces->scale = product->inputs[1 - side];
        if (match_normalised(product->inputs[side], pieces) && is_parameter(pieces->scale, pieces))
            return true;
    }
    pieces->scale = NULL;
    return match_normalised(value, pieces);
}

static bool match_with_bias(const Value *value, Pieces *pieces) {
    const Node *sum = match_producer(value, "Add");
    for (int side = 0; sum && side < 2; side++) {
        pieces->bias = sum->inputs[1 - side];
        if (match_with_scale(sum->inputs[side], pieces) && pieces->centred &&
            is_parameter(pieces->bias, pieces))
            return true;
    }
    pieces->bias = NULL;
    return match_with_scale(value, pieces);
}

bool rule_norm(Optimiser *optimiser, const Node *node) {
    Pieces pieces = {0};
    if (!match_with_bias(node->outputs[0], &pieces) ||
        !shape_equal(&pieces.x->shape, &node->outputs[0]->shape))
        return false;
    optimiser_claim(optimiser, node, INPUTS(pieces.x, pieces.scale, pieces.bias));
    const Value *inputs[] = {optimiser_value(optimiser, pieces.x),
                             optimiser_value(optimiser, pieces.scale),
                             optimiser_value(optimiser, pieces.bias)};
    const Value *y =
        BUILD_WITH(optimiser->builder, pieces.centred ? "LayerNormalization" : "RMSNormalization",
                   ((Inputs){pieces.centred ? 3 : 2, inputs}), SET_INT("axis", pieces.axis),
                   SET_REAL("epsilon", pieces.epsilon));
    return optimiser_replace(optimiser, node, y);
}

static bool has_fixed_parameters(const Optimiser *optimiser, const Node *node) {
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i] && !optimiser->fixed[node->inputs[i]->id])
            return false;
    return true;
}

/* The new graph's counterpart in `dtype`, or `absent` for an input that is left out. */
static const Value *parameter(Optimiser *optimiser, const Value *old, DType dtype, double absent) {
    Builder *builder = optimiser->builder;
    return old ? build_cast(builder, optimiser_value(optimiser, old), dtype)
               : build_scalar(builder, dtype, absent);
}

static const Value *build_folded(Optimiser *optimiser, const Node *conv, const Node *norm) {
    enum { SCALE = 1, SHIFT, MEAN, VARIANCE };
    Builder *builder = optimiser->builder;
    DType dtype = conv->inputs[1]->dtype, wide = dtype_widened(dtype);
    const Value *variance = parameter(optimiser, norm->inputs[VARIANCE], wide, 1);
    variance =
        BUILD(builder, "Add", variance, build_scalar(builder, wide, node_real(norm, "epsilon")));
    const Value *factor = parameter(optimiser, norm->inputs[SCALE], wide, 1);
    factor = BUILD(builder, "Div", factor, BUILD(builder, "Sqrt", variance));

    const Value *bias = parameter(optimiser, conv->inputs[2], wide, 0);
    bias = BUILD(builder, "Sub", bias, parameter(optimiser, norm->inputs[MEAN], wide, 0));
    bias = BUILD(builder, "Mul", bias, factor);
    bias = BUILD(builder, "Add", bias, parameter(optimiser, norm->inputs[SHIFT], wide, 0));
    bias = build_cast(builder, bias, dtype);

    Shape each_filter = conv->inputs[1]->shape;
    for (int axis = 1; axis < each_filter.rank; axis++)
        each_filter.dims[axis] = 1;
    const Value *w = parameter(optimiser, conv->inputs[1], wide, 0);
    w = BUILD(builder, "Mul", w, build_reshape(builder, factor, each_filter));
    w = build_cast(builder, w, dtype);

    const Value *y;
    build_like(builder, conv, INPUTS(optimiser_value(optimiser, conv->inputs[0]), w, bias), NULL,
               &y);
    return y;
}

bool rule_batch_norm(Optimiser *optimiser, const Node *node) {
    if (!match_op(node, "BatchNormalization") || node_int(node, "training_mode") ||
        node->outputs[1] || node->outputs[2])
        return false;
    const Node *conv = match_producer(node->inputs[0], "Conv");
    if (!conv || optimiser->reads[node->inputs[0]->id] > 1 ||
        node_int(conv, "channels_last") != node_int(node, "channels_last") ||
        !has_fixed_parameters(optimiser, conv) || !has_fixed_parameters(optimiser, node))
        return false;
    optimiser_claim(optimiser, node, INPUTS(conv->inputs[0]));
    optimiser->claimed.algorithm = conv->algorithm;
    const Value *y = build_folded(optimiser, conv, node);
    optimiser->claimed.algorithm = NULL;
    return optimiser_replace(optimiser, node, y);
}
