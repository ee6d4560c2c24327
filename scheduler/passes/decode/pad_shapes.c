/* The rules for ops that make, move, join and sum padded axes. */
#include "kernels/ops/elementwise/elementwise.h"
#include "kernels/ops/index/positions.h"
#include "kernels/ops/shape/axes.h"
#include "scheduler/passes/decode/padding.h"

enum { IN_Q, IN_K, IN_V, IN_MASK, IN_PAST_KEY, IN_PAST_VALUE, IN_KEY_COUNTS };
enum { OUT_Y, OUT_PRESENT_KEY, OUT_PRESENT_VALUE, OUT_SCORES };

static const int64_t swap_heads[] = {0, 2, 1, 3};

/* The tokens' runs of elements must stay whole, since the padding comes between them. */
static bool pad_view(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    const Padded *from = &padder->values[node->inputs[0]->id];
    Padded *to = &padder->values[node->outputs[0]->id];
    if (to->stretch.axis != NO_AXIS &&
        (to->inner == 0 || from->inner == 0 || from->inner % to->inner != 0 ||
         to->stretch.factor % (from->inner / to->inner) != 0))
        return false;
    to->inner = from->inner;
    results[0] =
        build_reshape(padder->builder, fresh->inputs[0], padding_shape(padder, node->outputs[0]));
    return true;
}

/* With one token, most transposes only move axes of size 1. */
static bool pad_transpose(Padder *padder, const Node *node, const Node *fresh,
                          const Value **results) {
    const Shape *shape = &fresh->inputs[0]->shape;
    int64_t permutation[SHAPE_MAX_RANK], last = -1;
    match_permutation(fresh, permutation);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[permutation[axis]] == 1)
            continue;
        if (permutation[axis] < last)
            return padding_copy(padder, node, fresh, results);
        last = permutation[axis];
    }
    return pad_view(padder, node, fresh, results);
}

static bool pad_expand(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    results[0] =
        build_broadcast(padder->builder, fresh->inputs[0], padding_shape(padder, node->outputs[0]));
    return true;
}

static bool pad_constant(Padder *padder, const Node *node, const Node *fresh,
                         const Value **results) {
    Shape shape = padding_shape(padder, node->outputs[0]);
    const Value *sizes = build_integers(padder->builder, shape.rank, shape.dims);
    build_like(padder->builder, fresh, INPUTS(sizes), NULL, results);
    return true;
}

static bool pad_range(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    Builder *builder = padder->builder;
    DType dtype = fresh->inputs[0]->dtype;
    DType wide = dtype_in(dtype, TYPES_FLOAT) ? DTYPE_FP64 : DTYPE_INT64;
    const Value *numbers[3];
    for (int i = 0; i < 3; i++)
        numbers[i] =
            build_cast(builder, build_reshape(builder, fresh->inputs[i], (Shape){0}), wide);
    const Value *y = build_positions(builder, padding_shape(padder, node->outputs[0]).dims[0], 1);
    y = BUILD(builder, "Mul", build_cast(builder, y, wide), numbers[2]);
    results[0] = build_cast(builder, BUILD(builder, "Add", y, numbers[0]), dtype);
    return true;
}

static bool pad_concat(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    Builder *builder = padder->builder;
    const Value *joined = fresh->inputs[0];
    const Stretch *first = &padder->values[node->inputs[0]->id].stretch;
    int axis = axis_from_front(node_int(node, "axis"), joined->shape.rank);
    if (axis != padding_axis(padder, node->outputs[0]))
        return padding_copy(padder, node, fresh, results);
    if (first->axis != axis)
        return false;
    if (padder->past_of[node->outputs[0]->id] != NOT_FED) {
        results[0] = BUILD(builder, "CacheAppend", joined, fresh->inputs[1]);
        return true;
    }
    const Value *places = build_positions_along(builder, &joined->shape, axis, 1);
    int64_t offset = first->offset;
    for (int i = 1; i < node->input_count; i++) {
        int64_t size = fresh->inputs[i]->shape.dims[axis];
        if (size > SLACK)
            return false;
        for (int64_t at = 0; at < size; at++) {
            const Value *here = BUILD(builder, "Equal", places, padding_line(padder, offset++, 1));
            const Value *entry = build_slice(builder, fresh->inputs[i], axis, at, at + 1, 1);
            joined = BUILD(builder, "Where", here, entry, joined);
        }
    }
    results[0] = joined;
    return true;
}

/* Padding must not be divided by. */
static bool pad_elementwise(Padder *padder, const Node *node, const Node *fresh,
                            const Value **results) {
    if ((match_op(node, "Div") || match_op(node, "Mod")) &&
        dtype_in(fresh->inputs[1]->dtype, TYPES_INTEGER) &&
        padding_axis(padder, node->inputs[1]) != NO_AXIS)
        return false;
    return padding_copy(padder, node, fresh, results);
}

/* For sums, along any axes and in either direction. */
static bool pad_sum(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    const Value *zero = build_scalar(padder->builder, fresh->inputs[0]->dtype, 0);
    fresh->inputs[0] = padding_fill(padder, node->inputs[0], fresh->inputs[0], zero);
    return padding_copy(padder, node, fresh, results);
}

/* These would read the padding, so they pass only on the way from a cache. If attention does not
 * take them in, the CacheAppend behind them is left over, and the graph is refused for that. */
static bool pad_scores(Padder *padder, const Node *node, const Node *fresh, const Value **results) {
    bool keyed = false, grows = false;
    for (int i = 0; i < node->input_count; i++) {
        keyed |= padder->values[node->inputs[i]->id].is_keyed;
        grows |= padding_axis(padder, node->inputs[i]) != NO_AXIS;
    }
    return (keyed || !grows) && padding_copy(padder, node, fresh, results);
}

/* Q, K or V as [batch, heads, tokens, size]. */
static const Value *unpack(Builder *builder, const Node *fresh, int input) {
    const Value *value = fresh->inputs[input];
    const int64_t *sizes = value->shape.dims;
    if (value->shape.rank == 4)
        return value;
    int64_t heads = node_int(fresh, input == IN_Q ? "q_num_heads" : "kv_num_heads");
    value = build_reshape(builder, value, SHAPE(sizes[0], sizes[1], heads, sizes[2] / heads));
    return build_transpose(builder, value, swap_heads);
}

static bool append_pasts(Padder *padder, const Node *node, const Node *fresh,
                         const Value **results) {
    for (int i = 0; i < 2; i++) {
        const Value *present = node->outputs[OUT_PRESENT_KEY + i];
        if (!present || padder->past_of[present->id] == NOT_FED)
            return false;
        const Value *token = unpack(padder->builder, fresh, IN_K + i);
        results[OUT_PRESENT_KEY + i] =
            BUILD(padder->builder, "CacheAppend", fresh->inputs[IN_PAST_KEY + i], token);
    }
    return true;
}

/* Leaves an Attention with no past, whose keys come from CacheAppend. One token after its past sees
 * every key, causal or not. */
static bool pad_attention(Padder *padder, const Node *node, const Node *fresh,
                          const Value **results) {
    Builder *builder = padder->builder;
    const Value *mask = node->inputs[IN_MASK];
    bool has_past = node->inputs[IN_PAST_KEY] != NULL;
    if (!has_past && padding_axis(padder, node->inputs[IN_K]) == NO_AXIS)
        return padding_axis(padder, node->inputs[IN_Q]) == NO_AXIS &&
               padding_copy(padder, node, fresh, results);
    if ((mask && (padder->values[mask->id].stretch.offset != 1 ||
                  padding_axis(padder, mask) != fresh->inputs[IN_MASK]->shape.rank - 1)) ||
        !node->outputs[OUT_Y] || node->outputs[OUT_SCORES] || node->inputs[IN_KEY_COUNTS] ||
        node_real(node, "softcap") > 0)
        return false;
    if (!has_past)
        return padder->values[node->inputs[IN_K]->id].is_keyed && !node_int(node, "is_causal") &&
               padding_copy(padder, node, fresh, results);
    if (!append_pasts(padder, node, fresh, results))
        return false;
    const Value *q = unpack(builder, fresh, IN_Q);
    const Attribute *scale = node_attribute(node, "scale");
    const Value *y = build_one(
        builder, "Attention",
        INPUTS(q, results[OUT_PRESENT_KEY], results[OUT_PRESENT_VALUE], fresh->inputs[IN_MASK]),
        scale->given ? SETTINGS(SET_REAL("scale", scale->real)) : NULL);
    results[OUT_Y] = build_reshape(builder, y, padding_shape(padder, node->outputs[OUT_Y]));
    return true;
}

PadRule padding_shape_rule(const Node *node) {
    static const struct {
        const char *op;
        PadRule rule;
    } rules[] = {
        {"Transpose", pad_transpose},
        {"Expand", pad_expand},
        {"ConstantOfShape", pad_constant},
        {"Range", pad_range},
        {"Concat", pad_concat},
        {"ReduceSum", pad_sum},
        {"CumSum", pad_sum},
        {"Trilu", padding_copy},
        {"MatMul", pad_scores},
        {"Softmax", pad_scores},
        {"Attention", pad_attention},
    };
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (match_op(node, rules[i].op))
            return rules[i].rule;
    if (node->op->flags & OP_VIEW)
        return pad_view;
    static const char *const others[] = {"Cast", "CastLike", "Dropout", NULL};
    return node->op->infer == elementwise_infer || match_any_op(node, others) ? pad_elementwise
                                                                              : NULL;
}
