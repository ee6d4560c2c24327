/* A MatMul by a model's weight becomes a Linear, and Linears of one input become one product. */
#include "kernels/core/device.h"
#include "scheduler/passes/optimise/optimiser.h"
#include "scheduler/passes/origins.h"

/* Splitting a joined result copies it. That costs less than the launches saved only while it has
 * few rows. */
enum { MOST_JOINED = 4, MOST_JOINED_ROWS = 512, MOST_SIBLINGS = 16 };

static bool is_layer(const Optimiser *optimiser, const Node *node) {
    const Value *x = node->inputs[0], *w = node->inputs[1];
    return !node->algorithm && !optimiser->fixed[x->id] && optimiser->weights[w->id] &&
           w->shape.rank == 2 && shape_count(&w->shape) > 0 && dtype_in(w->dtype, TYPES_FLOAT);
}

static const Node *match_layer(const Optimiser *optimiser, const Value *value) {
    const Node *product = match_producer(value, "MatMul");
    return product && is_layer(optimiser, product) ? product : NULL;
}

/* A product takes in a Transpose just before it. A GPU's kernels are better off with a transposed
 * copy, which is made once, so there an Identity stands between. */
static const Value *build_out_by_in(Builder *builder, const Value *w, bool fixed) {
    const Node *transpose = match_producer(w, "Transpose");
    if (transpose)
        return transpose->inputs[0];
    w = build_transpose(builder, w, (const int64_t[]){1, 0});
    return fixed && builder->device->kind == DEVICE_CUDA ? BUILD(builder, "Identity", w) : w;
}

static bool replace_by_linear(Optimiser *optimiser, const Node *node, const Node *product,
                              const Value *bias) {
    Builder *builder = optimiser->builder;
    optimiser_claim(optimiser, node, INPUTS(product->inputs[0]));
    const Value *x = optimiser_value(optimiser, product->inputs[0]);
    const Value *w = build_out_by_in(builder, optimiser_value(optimiser, product->inputs[1]),
                                     optimiser->fixed[product->inputs[1]->id]);
    return optimiser_replace(optimiser, node,
                             BUILD(builder, "Linear", x, w, optimiser_value(optimiser, bias)));
}

bool rule_linear(Optimiser *optimiser, const Node *node) {
    if (match_layer(optimiser, node->outputs[0]))
        return replace_by_linear(optimiser, node, node, NULL);
    for (int side = 0; side < 2 && match_op(node, "Add"); side++) {
        const Value *sums = node->inputs[side], *bias = node->inputs[1 - side];
        const Node *product = match_layer(optimiser, sums);
        if (product && optimiser->reads[sums->id] == 1 && optimiser->weights[bias->id] &&
            shape_equal(&bias->shape, &SHAPE(product->inputs[1]->shape.dims[1])))
            return replace_by_linear(optimiser, node, product, bias);
    }
    return false;
}

/* One that an activation or a residual follows is better off alone, with that as its epilogue. */
static bool can_join(const Optimiser *optimiser, const Node *node, const Node *first) {
    static const char *const heads[] = {"Attention", "Reshape", NULL};
    if (!match_op(node, "Linear") || !is_layer(optimiser, node) ||
        !optimiser->fixed[node->inputs[1]->id])
        return false;
    const Value *bias = node->inputs[2];
    return node->inputs[0] == first->inputs[0] &&
           (bias ? first->inputs[2] && optimiser->fixed[bias->id] : !first->inputs[2]) &&
           match_any_op(optimiser->reader[node->outputs[0]->id], heads) &&
           !optimiser->rewrite.mapped[node->outputs[0]->id];
}

static const Value *join_inputs(Optimiser *optimiser, const Node *const *layers, int count,
                                int input) {
    const Value *parts[MOST_JOINED];
    for (int i = 0; i < count; i++)
        parts[i] = optimiser_value(optimiser, layers[i]->inputs[input]);
    return BUILD_WITH(optimiser->builder, "Concat", ((Inputs){count, parts}), SET_INT("axis", 0));
}

static void join(Optimiser *optimiser, const Node *const *layers, int count) {
    Builder *builder = optimiser->builder;
    origins_unite(builder, &optimiser->claimed, layers, count);
    builder->source = &optimiser->claimed;
    const Value *x = optimiser_value(optimiser, layers[0]->inputs[0]);
    const Value *w = join_inputs(optimiser, layers, count, 1);
    const Value *bias = layers[0]->inputs[2] ? join_inputs(optimiser, layers, count, 2) : NULL;
    const Value *y = BUILD(builder, "Linear", x, w, bias);
    int64_t sizes[MOST_JOINED];
    for (int i = 0; i < count; i++)
        sizes[i] = layers[i]->inputs[1]->shape.dims[0];
    const Value *parts[MOST_JOINED];
    build_many(builder, "Split", INPUTS(y, build_integers(builder, count, sizes)),
               SETTINGS(SET_INT("axis", -1)), count, parts);
    for (int i = 0; i < count; i++)
        optimiser_replace(optimiser, layers[i], parts[i]);
}

bool rule_join_linears(Optimiser *optimiser, const Node *node) {
    if (optimiser->rewrite.mapped[node->outputs[0]->id])
        return true; /* an earlier one took it in */
    if (!can_join(optimiser, node, node))
        return false;
    const Shape *x = &node->inputs[0]->shape;
    if (shape_span(x, 0, x->rank - 1) > MOST_JOINED_ROWS)
        return false;
    const Node *layers[MOST_JOINED] = {node};
    int count = 1;
    const Node *next = optimiser->sibling[node->id];
    for (int seen = 0; next && seen < MOST_SIBLINGS && count < MOST_JOINED; seen++) {
        if (can_join(optimiser, next, node))
            layers[count++] = next;
        next = optimiser->sibling[next->id];
    }
    if (count > 1)
        join(optimiser, layers, count);
    return count > 1;
}
