/* Drops nodes that change nothing, and joins runs of views and of transposes, so that the patterns
 * meet one spelling. This rule looks back in the new graph, where the joining is already done. */
#include <string.h>

#include "kernels/ops/dropout/dropout.h"
#include "scheduler/passes/optimise/optimiser.h"

static bool only_reshapes(const Node *node) {
    static const char *const views[] = {"Identity", "Reshape",   "Flatten",
                                        "Squeeze",  "Unsqueeze", NULL};
    if (match_any_op(node, views))
        return true;
    if (match_op(node, "Dropout"))
        return !node->outputs[1] && dropout_ratio(node) == 0;
    if (match_op(node, "Cast"))
        return node->inputs[0]->dtype == node->outputs[0]->dtype;
    return (match_op(node, "Expand") || (match_op(node, "Concat") && node->input_count == 1)) &&
           shape_count(&node->inputs[0]->shape) == shape_count(&node->outputs[0]->shape);
}

static const Value *before_reshape(const Value *value) {
    return match_producer(value, "Reshape") ? value->producer->inputs[0] : value;
}

static const Value *transpose(Builder *builder, const Value *value, int64_t *permutation) {
    const Node *earlier = match_producer(value, "Transpose");
    if (!earlier)
        return build_transpose(builder, value, permutation);
    int64_t first[SHAPE_MAX_RANK];
    match_permutation(earlier, first);
    for (int axis = 0; axis < value->shape.rank; axis++)
        permutation[axis] = first[permutation[axis]];
    return build_transpose(builder, earlier->inputs[0], permutation);
}

static int64_t size_from_end(const Shape *shape, int place) {
    return shape->dims[shape->rank - place];
}

/* Sets the permutation that swaps the last two axes. */
static void swap_last(int rank, int64_t *permutation) {
    for (int axis = 0; axis < rank; axis++)
        permutation[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
}

/* If `value` transposes the matrices of a stack whose leading axes were merged, and `shape` parts
 * them again: the stack. Else NULL. */
static const Value *stack_behind(Builder *builder, const Value *value, const Shape *shape) {
    const Node *node = match_producer(value, "Transpose");
    int rank = value->shape.rank;
    if (!node || rank < 2 || shape->rank < 2)
        return NULL;
    int64_t permutation[SHAPE_MAX_RANK], swap[SHAPE_MAX_RANK];
    match_permutation(node, permutation);
    swap_last(rank, swap);
    const Value *stack = before_reshape(node->inputs[0]);
    Shape swapped = *shape;
    swapped.dims[shape->rank - 1] = size_from_end(shape, 2);
    swapped.dims[shape->rank - 2] = size_from_end(shape, 1);
    bool fits = memcmp(permutation, swap, (size_t)rank * sizeof *swap) == 0 &&
                (stack != node->inputs[0] || shape_equal(&stack->shape, &swapped)) &&
                size_from_end(&value->shape, 1) == size_from_end(shape, 1) &&
                size_from_end(&value->shape, 2) == size_from_end(shape, 2);
    return fits ? build_reshape(builder, stack, swapped) : NULL;
}

static const Value *reshape(Builder *builder, const Value *value, Shape shape) {
    value = before_reshape(value);
    const Value *stack = stack_behind(builder, value, &shape);
    if (!stack)
        return build_reshape(builder, value, shape);
    int64_t swap[SHAPE_MAX_RANK];
    swap_last(shape.rank, swap);
    return transpose(builder, stack, swap);
}

/* An export with no mask may still make one that hides nothing, too large to be folded. */
static bool settle_where(Optimiser *optimiser, const Node *node) {
    double condition;
    if (!match_number(optimiser_value(optimiser, node->inputs[0]), &condition))
        return false;
    const Value *chosen = optimiser_value(optimiser, node->inputs[condition != 0 ? 1 : 2]);
    return optimiser_replace(optimiser, node,
                             build_broadcast(optimiser->builder, chosen, node->outputs[0]->shape));
}

bool rule_simplify(Optimiser *optimiser, const Node *node) {
    if (match_op(node, "Where"))
        return settle_where(optimiser, node);
    bool transposes = match_op(node, "Transpose");
    if (!transposes && !only_reshapes(node))
        return false;
    Builder *builder = optimiser->builder;
    const Value *input = optimiser_value(optimiser, node->inputs[0]);
    if (!transposes)
        return optimiser_replace(optimiser, node, reshape(builder, input, node->outputs[0]->shape));
    int64_t permutation[SHAPE_MAX_RANK];
    match_permutation(node, permutation);
    return optimiser_replace(optimiser, node, transpose(builder, input, permutation));
}
