/* A decoder's step is a chain of kernels that are too short to fill a GPU, so each that goes is
 * time saved. Attention reads its heads where the product left them, a layer takes in the norm
 * before it, and gives FP32 where that is wanted. This rule follows rule_narrow. */
#include "kernels/core/device.h"
#include "kernels/ops/decode/decode.h"
#include "kernels/ops/precision.h"
#include "kernels/ops/shape/axes.h"
#include "scheduler/passes/optimise/optimiser.h"

/* Also sees through casts to FP32 and back to 16 bits, which change nothing. */
static const Value *behind_moves(const Value *value) {
    for (;;) {
        value = match_behind_reshapes(value);
        const Node *back = match_producer(value, "Cast");
        const Node *forth =
            back ? match_producer(match_behind_reshapes(back->inputs[0]), "Cast") : NULL;
        if (!forth || forth->inputs[0]->dtype != value->dtype ||
            forth->outputs[0]->dtype != dtype_widened(value->dtype))
            return value;
        value = forth->inputs[0];
    }
}

static const Value *as_rows(Optimiser *optimiser, const Value *value, int64_t rows) {
    return build_reshape(optimiser->builder, optimiser_value(optimiser, value),
                         SHAPE(rows, shape_count(&value->shape) / rows));
}

/* The tensor of which `heads` is a part of each row, and where in the row. */
static const Value *find_whole(const Value *heads, int64_t *offset) {
    const Value *part = behind_moves(heads);
    const Node *split = part->producer;
    if (!match_op(split, "Split"))
        return part;
    int axis = axis_from_front(node_int(split, "axis"), part->shape.rank);
    if (shape_span(&part->shape, 0, axis) != heads->shape.dims[0])
        return part;
    for (int i = 0; split->outputs[i] != part; i++)
        if (!split->outputs[i])
            return part;
    for (int i = 0; split->outputs[i] != part; i++)
        *offset += shape_span(&split->outputs[i]->shape, axis, part->shape.rank);
    return split->inputs[0];
}

static bool read_in_place(Optimiser *optimiser, const Node *node) {
    const Value *inputs[CACHED_LENGTH + 1], *y;
    int64_t offsets[CACHED_V + 1];
    for (int i = 0; i <= CACHED_LENGTH; i++)
        inputs[i] = optimiser_value(optimiser, node->inputs[i]);
    for (int i = CACHED_Q; i <= CACHED_V; i++) {
        offsets[i] = node_attribute(node, "offsets")->integers[i];
        const Value *whole = find_whole(node->inputs[i], &offsets[i]);
        inputs[i] = as_rows(optimiser, whole, node->inputs[i]->shape.dims[0]);
    }
    build_like(optimiser->builder, node, (Inputs){CACHED_LENGTH + 1, inputs},
               SETTINGS(SET_INTS("offsets", CACHED_V + 1, offsets)), &y);
    return optimiser_replace(optimiser, node, y);
}

static bool is_affine_part(const Optimiser *optimiser, const Node *norm, int input) {
    const Value *part = input < norm->input_count ? norm->inputs[input] : NULL;
    const Shape *x = &norm->inputs[0]->shape;
    return !part || (optimiser->fixed[part->id] && part->dtype != DTYPE_FP64 &&
                     shape_equal(&part->shape, &SHAPE(x->dims[x->rank - 1])));
}

/* The norm whose rows are those of `x`, if the thin kernel can do it. */
static const Node *find_norm(const Optimiser *optimiser, const Value *x) {
    int64_t inputs = x->shape.dims[x->shape.rank - 1];
    const Value *value = behind_moves(x);
    if (match_producer(value, "Cast") && value->producer->inputs[0]->dtype == DTYPE_FP32)
        value = match_behind_reshapes(value->producer->inputs[0]);
    const Node *norm = match_producer(value, "LayerNormalization");
    norm = norm ? norm : match_producer(value, "RMSNormalization");
    if (!norm || inputs > THIN_MAX_NORMED_INPUTS)
        return NULL;
    int last = value->shape.rank - 1;
    DType from = norm->inputs[0]->dtype;
    bool fits = axis_from_front(node_int(norm, "axis"), last + 1) == last &&
                value->shape.dims[last] == inputs && (from == x->dtype || from == DTYPE_FP32) &&
                is_affine_part(optimiser, norm, 1) && is_affine_part(optimiser, norm, 2);
    return fits ? norm : NULL;
}

static bool is_thin(const Optimiser *optimiser, const Node *node) {
    const Builder *builder = optimiser->builder;
    const Candidate *candidates[CANDIDATES_MAX];
    if (!match_op(node, "Linear") || node->algorithm || !optimiser->fixed[node->inputs[1]->id])
        return false;
    const Shape *x = &node->inputs[0]->shape, *w = &node->inputs[1]->shape;
    DType dtype = node->inputs[1]->dtype;
    Precision asked = builder->options->precision;
    return (asked == PRECISION_NATIVE || asked == precision_of(dtype)) &&
           thin_fits(dtype, shape_span(x, 0, x->rank - 1), w->dims[1], w->dims[0]) &&
           candidate_list(&thin_linear_op, builder->device->kind, candidates) > 0;
}

static const Value *cast_part(Optimiser *optimiser, const Node *node, int input, DType dtype) {
    if (!node || input >= node->input_count || !node->inputs[input])
        return NULL;
    return build_cast(optimiser->builder, optimiser_value(optimiser, node->inputs[input]), dtype);
}

/* Makes `root`'s result, which is the layer's but for its type and shape. */
static bool replace_layer(Optimiser *optimiser, const Node *root, const Node *layer) {
    Builder *builder = optimiser->builder;
    const Value *x = layer->inputs[0], *y = root->outputs[0];
    int64_t rows = shape_span(&x->shape, 0, x->shape.rank - 1);
    const Node *norm = find_norm(optimiser, x);
    const Value *source = behind_moves(norm ? norm->inputs[0] : x);
    if (norm && match_producer(source, "Cast") && source->producer->inputs[0]->dtype == x->dtype)
        source = source->producer->inputs[0];
    const Value *inputs[THIN_SHIFT + 1] = {[THIN_W] = optimiser_value(optimiser, layer->inputs[1])};
    inputs[THIN_X] = as_rows(optimiser, source, rows);
    inputs[THIN_BIAS] = cast_part(optimiser, layer, 2, y->dtype);
    inputs[THIN_SCALE] = cast_part(optimiser, norm, 1, DTYPE_FP32);
    inputs[THIN_SHIFT] = cast_part(optimiser, norm, 2, DTYPE_FP32);
    ThinNorm kind = match_op(norm, "LayerNormalization") ? THIN_NORM_LAYER : THIN_NORM_RMS;
    optimiser_claim(optimiser, root, INPUTS(source));
    const Value *result = BUILD_WITH(builder, "ThinLinear", ((Inputs){THIN_SHIFT + 1, inputs}),
                                     SET_INT("norm", norm ? kind : THIN_NORM_NONE),
                                     SET_REAL("epsilon", norm ? node_real(norm, "epsilon") : 0),
                                     SET_INT("to", y->dtype));
    return optimiser_replace(optimiser, root, build_reshape(builder, result, y->shape));
}

static bool replace_cast(Optimiser *optimiser, const Node *node) {
    const Value *y = node->outputs[0], *value = behind_moves(y);
    if (value != y)
        return optimiser_replace(
            optimiser, node,
            build_reshape(optimiser->builder, optimiser_value(optimiser, value), y->shape));
    value = node->inputs[0];
    while (optimiser->reads[value->id] == 1 && match_producer(value, "Reshape"))
        value = value->producer->inputs[0];
    return y->dtype == DTYPE_FP32 && optimiser->reads[value->id] == 1 &&
           is_thin(optimiser, value->producer) && replace_layer(optimiser, node, value->producer);
}

bool rule_token(Optimiser *optimiser, const Node *node) {
    if (optimiser->fixed[node->outputs[0]->id])
        return false;
    if (node->op == &cached_attention_op)
        return read_in_place(optimiser, node);
    if (match_op(node, "Cast"))
        return replace_cast(optimiser, node);
    return is_thin(optimiser, node) && replace_layer(optimiser, node, node);
}

bool token_is_decoded(const Graph *graph) {
    for (int n = 0; n < graph->node_count; n++)
        if (graph->nodes[n]->op == &cached_attention_op)
            return true;
    return false;
}
